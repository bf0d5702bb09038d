"""Defines the command `autotune predict`."""

from pathlib import Path
from typing import Unpack

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.options.keywords import ModelOptions


@click.command()
@click.argument("model", type=flags.PATH)
@click.argument("images", metavar="IMAGE_OR_FOLDER...", type=flags.PATH, nargs=-1, required=True)
@click.option(
    "--out", type=flags.PATH, required=True, help="The folder for the pictures and detections.json."
)
@click.option(
    "--threshold",
    type=float,
    metavar="SCORE",
    help="Keep detections with at least this score. [default: the threshold with the best F1, if one was measured and saved with the model, or else 0.3]",
)
@flags.trained_model
def predict(
    model: Path,
    images: tuple[Path, ...],
    out: Path,
    threshold: float | None,
    as_json: bool,
    **options: Unpack[ModelOptions],
) -> None:
    """Run a trained model on photos.

    MODEL is a model folder or an exported model.
    """
    from autotune.api import predict as api
    from autotune.cli.console import ConsoleProgress
    from autotune.report.export import prediction_lines

    with ConsoleProgress() as progress:
        prediction = api.predict(model, images, out, threshold=threshold, log=progress, **options)
    print_result(as_json, prediction, prediction_lines(prediction))
