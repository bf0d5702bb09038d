"""The commands that make and reopen a search."""

import time
from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import PATH

_STARTED = time.monotonic() - 0.1  # the interpreter's own start counts towards the budget


@click.command()
@click.argument("pipeline", type=PATH, required=False)
@click.option("--out", type=PATH, help="The run's folder. [default: a new one in results/]")
@click.option("--study", type=PATH, metavar="FILE", help="A study file, which flags override.")
@click.option(
    "--resume",
    is_flag=True,
    help="Spend what is left of the budget of --out, or of the latest run.",
)
@arguments.search_options
@arguments.json_option
def search(**options: Any) -> int:
    """Tune PIPELINE with short probe trainings, and emit the best config.

    Without PIPELINE it takes ./pipeline.config, or else tunes a built-in demo.
    """
    from autotune.cli.search import run

    return run(started=_STARTED, **options)


@click.command()
@click.argument("run_dir", type=PATH)
@arguments.storage_option
@arguments.json_option
def report(**options: Any) -> int:
    """Write the result files of RUN_DIR, a search's or a training's, again from what it stores."""
    from autotune.cli.report import run

    return run(**options)


@click.command()
@click.argument("run_dir", type=PATH)
@click.argument("trial", type=click.IntRange(0))
@click.option("--out", type=PATH, metavar="FILE", help="A new file. [default: standard output]")
@arguments.storage_option
def export(**options: Any) -> int:
    """Give the config of the candidate in trial number TRIAL."""
    from autotune.cli.export import run

    return run(**options)


COMMANDS = (
    search,
    report,
    export,
)
