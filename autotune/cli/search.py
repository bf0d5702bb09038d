"""Defines the command `autotune search`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from autotune.cli import flags
from autotune.cli.exit_codes import ExitCode, run_interruptibly
from autotune.cli.output import print_result
from autotune.core.units import counted, format_duration
from autotune.options.table import OPTIONS, Options

if TYPE_CHECKING:
    from autotune.api.run import Run

_STARTED = time.monotonic() - 0.1  # Python's own start-up counts towards the budget


@click.command()
@click.argument("pipeline", type=flags.PATH, required=False)
@click.option(
    "--out", type=flags.PATH, help="The folder for the results. [default: a new one in results/]"
)
@click.option(
    "--study",
    type=flags.PATH,
    metavar="FILE",
    help="Read the options from this TOML file. Flags override it.",
)
@click.option(
    "--resume",
    is_flag=True,
    help="Continue the search in --out for the rest of its budget. Without --out, continue the latest search.",
)
@flags.from_table(*(name for name, option in OPTIONS.items() if option.help))
@flags.as_json
def search(
    pipeline: Path | None,
    out: Path | None,
    study: Path | None,
    resume: bool,
    as_json: bool,
    **options: Unpack[Options],
) -> ExitCode:
    """Tune a config with short trainings, and write the winner.

    PIPELINE is the config to tune. The default is ./pipeline.config, or a built-in demo if there is
    no such file.

    A flag such as --batch-size takes one value to hold the setting constant, A,B to list the values
    to try, or LOW:HIGH for a range.
    """
    from autotune.api.search import tune
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        run, interrupted = run_interruptibly(
            lambda: tune(
                pipeline,
                study=study,
                out=out,
                resume=resume,
                log=progress,
                started=_STARTED,
                **options,
            )
        )
    print_result(as_json, run.result, run_lines(run))
    return interrupted or (ExitCode.DONE if run.details.winner else ExitCode.NO_RESULT)


def run_lines(run: "Run") -> Iterator[str]:
    """Yield the summary that is printed at the end of a search."""
    from autotune.report.words import result_lines

    result = run.details
    yield ""
    yield from result_lines(result)
    yield ""
    yield f"Status: {run.status}, after {counted(len(result.trials), 'trial')} in {format_duration(result.elapsed_seconds)}. Results are in {run.folder}"
    yield f"The report is {run.report}"
    if result.next_command:
        model = result.model
        verb = "Train" if not model else "Export" if model.finished else "Finish training"
        yield f"{verb} the winner with:\n  {result.next_command}"
