"""Defines the command `autotune check`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from autotune.cli import flags
from autotune.cli.exit_codes import ExitCode
from autotune.cli.output import print_result
from autotune.core.finding import Severity
from autotune.core.units import counted, format_size
from autotune.options.keywords import SourceOptions

if TYPE_CHECKING:
    from autotune.prepare.check import Checked, DataSummary

_CLASSES_SHOWN = 20


@click.command()
@click.argument("pipeline", type=flags.PATH)
@click.option(
    "--quick",
    is_flag=True,
    help="Do not start TensorFlow. The model is not built, and remote files are not read.",
)
@click.option(
    "--train-steps",
    type=int,
    metavar="N",
    help="Check for a run of N steps. Give it if you pass --num_train_steps to the training script.",
)
@flags.trainer_and_files
@flags.as_json
def check(
    pipeline: Path,
    quick: bool,
    train_steps: int | None,
    as_json: bool,
    **options: Unpack[SourceOptions],
) -> ExitCode:
    """Find the problems in a config and its files, without training."""
    from autotune.api.check import check_config
    from autotune.cli.console import ConsoleProgress

    shown = 0

    def show_early_findings(early: Checked) -> None:
        nonlocal shown
        with progress.paused():
            print_result(False, early, _lines_before_build(early))
        shown = len(early.findings)

    with ConsoleProgress(log_stages=False) as progress:
        checked = check_config(
            pipeline,
            quick=quick,
            train_steps=train_steps,
            log=progress,
            before_build=None if as_json else show_early_findings,
            **options,
        )
    print_result(as_json, checked, _last_lines(checked, shown, quick))
    return ExitCode.DONE if checked.ok else ExitCode.BAD_INPUT


def _lines_before_build(checked: Checked) -> Iterator[str]:
    if settings := checked.settings:
        values = {**vars(settings), "augmentations": "+".join(settings.augmentations) or "none"}
        yield "Settings: " + ", ".join(
            f"{name} {value}" for name, value in values.items() if value is not None
        )
    for summary in checked.data:
        yield from _summary_lines(summary)
    if checked.settings and checked.findings:
        yield ""
    yield from map(str, checked.findings)


def _last_lines(checked: Checked, shown: int, quick: bool) -> Iterator[str]:
    yield from map(str, checked.findings[shown:])
    severities = [finding.severity for finding in checked.findings]
    yield ""
    if checked.settings and not (checked.ok or checked.built or quick):
        yield "Fix the errors and run this again. It will then build the model, to check its other settings."
    yield ", ".join(counted(severities.count(severity), severity) for severity in Severity) + "."


def _summary_lines(data: DataSummary) -> Iterator[str]:
    from autotune.data.summary import TINY_SIDE_PIXELS

    yield f"{data.reader}: {counted(data.records, 'record')} in {counted(data.files, 'file')}, {format_size(data.mean_record_bytes)} on average and {format_size(data.largest_record_bytes)} at most"
    if data.smallest_image and data.largest_image:
        sizes = dict.fromkeys(
            f"{height}x{width}" for height, width in (data.smallest_image, data.largest_image)
        )
        yield f"  images: {' to '.join(sizes)} (height x width); {data.records_without_objects:,} without objects"
    ranked = sorted(data.boxes_per_class.items(), key=lambda item: -item[1])
    classes = [f"{name} {count:,}" for name, count in ranked[:_CLASSES_SHOWN]]
    if rest := ranked[_CLASSES_SHOWN:]:
        classes.append(f"and {len(rest)} more classes (see --json)")
    yield f"  boxes: {data.boxes:,}, at most {data.most_boxes} in an image: {', '.join(classes)}"
    tiny = (f"{count:,} at {size}" for size, count in data.tiny_boxes.items())
    yield f"  tiny boxes (under {TINY_SIDE_PIXELS}x{TINY_SIDE_PIXELS} pixels): {', '.join(tiny)}"
