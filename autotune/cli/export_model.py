"""Defines the command `autotune export-model`."""

from pathlib import Path
from typing import Literal, TypedDict, Unpack

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.options.keywords import ExportOptions

tflite_flags = flags.combined(
    click.option(
        "--quantize", type=flags.Choices(["float16", "int8"]), help="Make a TFLite file smaller."
    ),
    click.option(
        "--input-type",
        type=flags.Choices(["float32", "uint8"]),
        help="The type of a TFLite file's input. uint8 takes raw pixels. [default: float32]",
    ),
)


class TfliteOptions(TypedDict):
    quantize: Literal["float16", "int8"] | None
    input_type: Literal["float32", "uint8"] | None


class _Options(ExportOptions, TfliteOptions):
    format: Literal["saved-model", "tflite"] | None


@click.command("export-model")
@click.argument("model_dir", type=flags.PATH)
@click.option(
    "--out", type=flags.PATH, required=True, help="The folder for the model and its labels."
)
@click.option(
    "--format",
    type=flags.Choices(["saved-model", "tflite"]),
    help="The kind of file. [default: saved-model, or tflite with --quantize or --input-type]",
)
@tflite_flags
@flags.from_table("eval_records")
@flags.passed_if_given(
    "--train-records",
    metavar="PATH",
    multiple=True,
    help="Calibrate int8 on these records, not the config's. Give a pattern, or repeat the flag.",
)
@flags.trained_model
def export_model(model_dir: Path, out: Path, as_json: bool, **options: Unpack[_Options]) -> None:
    """Export a trained model as a SavedModel or a TFLite file.

    The exported model is then loaded and scored on the validation set.
    """
    from autotune.api import export_model as api
    from autotune.cli.console import ConsoleProgress
    from autotune.report.export import export_lines

    with ConsoleProgress() as progress:
        export = api.export_model(model_dir, out, log=progress, **options)
    print_result(as_json, export, export_lines(export))
