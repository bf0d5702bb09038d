"""Defines the command `autotune report`."""

from pathlib import Path

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.cli.search import run_lines


@click.command()
@click.argument("run_dir", type=flags.PATH)
@flags.storage
@flags.as_json
def report(run_dir: Path, storage: str | None, as_json: bool) -> None:
    """Regenerate the report of a search or a training.

    RUN_DIR is the folder of that search or training.
    """
    from autotune.api.report import report_folder
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        reported = report_folder(run_dir, storage, progress)
    if isinstance(reported, tuple):
        print_result(as_json, *reported)
    else:
        print_result(as_json, reported.result, run_lines(reported))
