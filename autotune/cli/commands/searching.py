"""The commands that make and reopen a search."""

import time
from typing import Any

import click

from autotune.cli import arguments
from autotune.cli.arguments import DURATION, PATH
from autotune.study import values

_STARTED = time.monotonic() - 0.1  # the interpreter's own start counts towards the budget


@click.command()
@click.argument("pipeline", type=PATH, required=False)
@click.option("--budget", type=DURATION, help="Wall-clock time from start to exit. [default: 20m]")
@click.option("--out", type=PATH, help="The run's folder. [default: a new one in results/]")
@click.option("--study", type=PATH, metavar="FILE", help="A study file, which flags override.")
@click.option(
    "--objective",
    type=click.Choice(["accuracy", "throughput"]),
    help="Seek the most accurate config, or the fastest at your resolution and augmentation. [default: accuracy]",
)
@click.option(
    "--seed",
    type=click.IntRange(0, values.MOST_SEED),
    metavar="N",
    help="Seeds the weights and the sampler. [default: 0]",
)
@click.option(
    "--resume",
    is_flag=True,
    help="Spend what is left of the budget of --out, or of the latest run.",
)
@click.option(
    "--history",
    type=PATH,
    metavar="DIR",
    help="Start from the runs in this folder, and keep the latest confirmed config there. [default: results/NAME for a study file]",
)
@click.option(
    "--storage", metavar="URL", help="Share the search with other drivers, through postgresql://..."
)
@arguments.memory_options
@arguments.knob_options
@click.option(
    "--train-steps",
    type=click.IntRange(1, values.MOST_STEPS),
    metavar="N",
    help="The emitted config's length, in steps.",
)
@click.option(
    "--train-time", type=DURATION, help="The emitted config's length, in time on this machine."
)
@click.option(
    "--keep-paths",
    is_flag=True,
    callback=arguments.unset_if_empty,
    help="Emit paths as written, not made absolute.",
)
@arguments.source_options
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
    """Write all of RUN_DIR's result files again, from its storage alone."""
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
