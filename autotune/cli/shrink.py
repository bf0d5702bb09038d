"""Defines the command `autotune shrink`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from autotune.cli import flags
from autotune.cli.output import print_result
from autotune.core.units import counted, format_size
from autotune.options.keywords import SHRINK_SCALE, SourceOptions

if TYPE_CHECKING:
    from autotune.prepare.shrink import Shrunk

_DROPPED_SHOWN = 20


@click.command()
@click.argument("pipeline", type=flags.PATH)
@click.option(
    "--out", type=flags.PATH, required=True, help="A new folder for the copies and their config."
)
@click.option(
    "--scale",
    type=float,
    default=SHRINK_SCALE,
    show_default=True,
    metavar="X",
    help="The size of the copies, as a multiple of the model's input size: for a 320x320 model, 2 shrinks each image until its shorter side is 640 pixels. No image is enlarged. X must be from 1 to 1000.",
)
@click.option(
    "--drop-bad",
    is_flag=True,
    help="Leave out the boxes and images that `autotune check` rejects, and list them.",
)
@flags.trainer_and_files
@flags.as_json
def shrink(
    pipeline: Path,
    out: Path,
    scale: float,
    drop_bad: bool,
    as_json: bool,
    **options: Unpack[SourceOptions],
) -> None:
    """Write copies of a config's records with smaller images.

    A config that uses the copies is written to the same folder.
    """
    from autotune.api import shrink as api
    from autotune.cli.console import ConsoleProgress

    with ConsoleProgress() as progress:
        shrunk = api.shrink(pipeline, out, scale=scale, drop_bad=drop_bad, log=progress, **options)
        for finding in shrunk.findings:
            progress.finding(finding)
    print_result(as_json, shrunk, _lines(shrunk))


def _lines(shrunk: Shrunk) -> Iterator[str]:
    yield from map(str, shrunk.dropped[:_DROPPED_SHOWN])
    if shrunk.dropped:
        yield f"dropped.txt, beside the config, lists everything that was left out ({len(shrunk.dropped):,})."
    yield f"Wrote {counted(shrunk.records, 'record')}, {shrunk.resized:,} of them resized: {format_size(shrunk.bytes_before)} became {format_size(shrunk.bytes_after)}."
    yield f"The config that uses them is {shrunk.config}"
