"""Defines the command `autotune compare`."""

from pathlib import Path

import click

from autotune.cli import flags
from autotune.cli.exit_codes import ExitCode
from autotune.cli.output import print_result


@click.command()
@click.argument("run_dirs", type=flags.PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=flags.PATH,
    default="results/comparison",
    show_default=True,
    help="The folder for the table, the plot and the page.",
)
@flags.as_json
def compare(run_dirs: tuple[Path, ...], out: Path, as_json: bool) -> ExitCode:
    """Compare several searches, or several trainings.

    Give their folders, oldest first, or one folder of searches (see `search --history`). The exit
    code is 4 if the last search regressed by more than the measurement noise.
    """
    from autotune.api.compare import compare_folders
    from autotune.report.comparison_files import comparison_lines

    comparison = compare_folders(run_dirs, out)
    if isinstance(comparison, tuple):
        print_result(as_json, *comparison)
        return ExitCode.DONE
    print_result(as_json, comparison, comparison_lines(comparison, out))
    return ExitCode.REGRESSION if comparison.regressions else ExitCode.DONE
