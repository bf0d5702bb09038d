"""The commands that train a model and use it."""

from collections.abc import Callable
from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import PATH


@click.command()
@click.argument("pipeline", type=PATH)
@click.option(
    "--model-dir", type=PATH, required=True, help="Where checkpoints go. A used folder is resumed."
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help="Train up to this step. [default: num_steps]",
)
@click.option(
    "--eval-every",
    type=click.IntRange(0),
    metavar="STEPS",
    help="Steps between scores on the held-out set; 0 scores only the last. [default: as often as a tenth of the time allows]",
)
@click.option(
    "--patience",
    type=click.IntRange(1),
    metavar="N",
    help="Stop after N scores without a new best. Scores before the rate has decayed do not count.",
)
@click.option(
    "--save-every",
    type=arguments.DURATION,
    default="10m",
    show_default=True,
    help="The longest time between checkpoints.",
)
@click.option(
    "--watch-every",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="Steps between looks at the loss. More can be faster where a step takes milliseconds.",
)
@arguments.memory_options
@arguments.source_options
@arguments.json_option
def train(**options: Any) -> int:
    """Train PIPELINE with the library's own loop, and keep its best checkpoint."""
    from autotune.cli.train import run

    return run(**options)


def _model_options(command: Callable[..., int]) -> Callable[..., int]:
    options = (
        click.option(
            "--checkpoint",
            metavar="PREFIX",
            help="The checkpoint to use, or `latest`. [default: the best, or else the latest]",
        ),
        click.option(
            "--pipeline",
            type=PATH,
            help="The config that trained it, for a folder that holds none.",
        ),
        click.option("--label-map", metavar="PATH", help="Use this label map."),
        click.option(
            "--python",
            metavar="PATH",
            help="An interpreter that has the Object Detection API. [default: as for train]",
        ),
        arguments.memory_options,
        arguments.json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def _records_option(name: str, use: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    return click.option(
        name,
        metavar="PATH",
        multiple=True,
        callback=arguments.unset_if_empty,
        help=f"{use} on these records, not the config's. A pattern, or repeated.",
    )


@click.command()
@click.argument("model_dir", type=PATH)
@click.option("--out", type=PATH, help="Where the report goes. [default: MODEL_DIR/evaluation]")
@_records_option("--eval-records", "Evaluate")
@_model_options
def evaluate(**options: Any) -> int:
    """Score the model in MODEL_DIR by class and size, and draw its mistakes."""
    from autotune.cli.models import run_evaluate

    return run_evaluate(**options)


@click.command("export-model")
@click.argument("model_dir", type=PATH)
@click.option("--out", type=PATH, required=True, help="Where the model and its labels go.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["saved-model", "tflite"]),
    help="[default: saved-model, or tflite with --quantize]",
)
@click.option(
    "--quantize", type=click.Choice(["float16", "int8"]), help="Make a TFLite file smaller."
)
@_records_option("--eval-records", "Score the export")
@_records_option("--train-records", "Calibrate int8")
@_model_options
def export_model(**options: Any) -> int:
    """Export the model in MODEL_DIR, then load the export and score it."""
    from autotune.cli.models import run_export

    return run_export(**options)


@click.command()
@click.argument("model", type=PATH)
@click.argument("images", metavar="IMAGE_OR_FOLDER...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="Where the pictures and detections.json go.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="SCORE",
    help="The least score to keep. [default: the one with the best F1 if known, or else 0.3]",
)
@_model_options
def predict(**options: Any) -> int:
    """Run MODEL, a model folder or an export, on photos."""
    from autotune.cli.models import run_predict

    return run_predict(**options)


COMMANDS = (train, evaluate, export_model, predict)
