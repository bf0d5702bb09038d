"""Defines the command `autotune evaluate`."""

from pathlib import Path
from typing import Unpack

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.options.keywords import EvaluateOptions


@click.command()
@click.argument("model_dir", type=flags.PATH)
@click.option(
    "--out", type=flags.PATH, help="The folder for the report. [default: MODEL_DIR/evaluation]"
)
@flags.from_table("eval_records")
@flags.trained_model
def evaluate(
    model_dir: Path, out: Path | None, as_json: bool, **options: Unpack[EvaluateOptions]
) -> None:
    """Score a trained model, and draw its mistakes.

    The scores are given for each class and each object size.
    """
    from autotune.api import evaluate as api
    from autotune.cli.console import ConsoleProgress
    from autotune.inference.evaluate import evaluation_json
    from autotune.report.evaluation import evaluation_lines

    with ConsoleProgress() as progress:
        evaluation = api.evaluate(model_dir, out=out, log=progress, **options)
    print_result(as_json, evaluation_json(evaluation), evaluation_lines(evaluation))
