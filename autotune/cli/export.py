"""Defines the command `autotune export`."""

import sys
from pathlib import Path

import click

from autotune.cli import flags


@click.command()
@click.argument("run_dir", type=flags.PATH)
@click.argument("trial", type=int)
@click.option(
    "--out", type=flags.PATH, metavar="FILE", help="A new file to write. [default: standard output]"
)
@flags.storage
def export(run_dir: Path, trial: int, out: Path | None, storage: str | None) -> None:
    """Print the config of any trial of a search.

    RUN_DIR is the search's folder, and TRIAL is a trial's number from its report.
    """
    from autotune.api.export import export_config
    from autotune.cli.console import ConsoleProgress

    config = export_config(run_dir, trial, out=out, storage=storage, log=ConsoleProgress())
    if sys.stdout and not out:
        sys.stdout.buffer.write(config.encode())
