"""The commands that look back on logs and runs."""

from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import PATH


@click.command()
@click.argument("log")
@arguments.json_option
def explain(**options: Any) -> int:
    """Say why a training died or learns nothing, from its LOG (plain or gzip; - for standard input)."""
    from autotune.cli.explain import run

    return run(**options)


@click.command()
@click.argument("run_dirs", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    default="results/comparison",
    show_default=True,
    help="Where the table, the plot and the page go.",
)
@arguments.json_option
def compare(**options: Any) -> int:
    """Compare runs, the oldest first, and exit with 4 if the last is worse beyond noise.

    A study's history stands for its runs.
    """
    from autotune.cli.compare import run

    return run(**options)


COMMANDS = (
    explain,
    compare,
)
