"""Defines the command `autotune nightly`."""

from pathlib import Path
from typing import Literal, Unpack

import click

from autotune.cli import flags
from autotune.cli.exit_codes import ExitCode
from autotune.cli.export_model import TfliteOptions, tflite_flags
from autotune.cli.init import project_flags
from autotune.cli.output import print_result
from autotune.options.keywords import NightlyOptions

_EXIT_CODES = {
    "published": ExitCode.DONE,
    "unconfirmed": ExitCode.NO_RESULT,
    "refused": ExitCode.REGRESSION,
}


class _Options(NightlyOptions, TfliteOptions):
    model: str | None
    format: Literal["saved-model", "tflite"]


@click.command()
@project_flags
@flags.passed_if_given(
    "--budget", metavar="DURATION", help="The search's time limit. [default: from nightly.toml]"
)
@click.option(
    "--format", type=flags.Choices(["saved-model", "tflite"]), default="tflite", show_default=True
)
@tflite_flags
@flags.from_table("python")
@flags.memory
@flags.as_json
def nightly(photos: Path, out: Path, as_json: bool, **options: Unpack[_Options]) -> ExitCode:
    """Go from labelled photos to a published model.

    This runs `init`, `search`, `train` and `export-model`. The model in DIR/published is replaced
    only if the new one scores at least as well; otherwise the exit code is 4. The exit code is 3
    if no tuned config passed the search's final test in the Object Detection API's own loop.
    """
    from autotune.api import nightly as api
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        night = api.nightly(photos, out, log=progress, **options)
    print_result(as_json, night, [night.verdict, f"The search is in {night.run}"])
    return _EXIT_CODES[night.outcome]
