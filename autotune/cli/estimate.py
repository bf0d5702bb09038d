"""Defines the command `autotune estimate`."""

from pathlib import Path
from typing import Unpack

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.options.keywords import EstimateOptions


@click.command()
@click.argument("pipeline", type=flags.PATH)
@click.option(
    "--batch-size",
    type=int,
    metavar="N",
    help="The batch size to estimate for. [default: the config's]",
)
@flags.passed_if_given(
    "--host-memory",
    metavar="SIZE",
    help="The most RAM that this command may use for its own measurements. It does not cap the estimate. [default: all free]",
)
@click.option(
    "--out",
    type=flags.PATH,
    default="results/estimate",
    show_default=True,
    help="The folder for estimate.png and estimate.json.",
)
@flags.from_table("cpu")
@flags.trainer_and_files
@flags.as_json
def estimate(
    pipeline: Path,
    batch_size: int | None,
    out: Path,
    as_json: bool,
    **options: Unpack[EstimateOptions],
) -> None:
    """Estimate the host and GPU memory that a config needs.

    It also gives the largest batch size that fits on each common GPU.
    """
    from autotune.api.estimate import estimate_memory
    from autotune.cli.console import ConsoleProgress
    from autotune.sizing.report import lines

    with ConsoleProgress() as progress:
        needs = estimate_memory(pipeline, batch_size=batch_size, out=out, log=progress, **options)
    print_result(as_json, needs, lines(needs))
