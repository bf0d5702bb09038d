"""`autotune train`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autotune.cli.common import print_result
from autotune.cli.console import ConsoleProgress
from autotune.cli.exit_codes import ExitCode, of_signal
from autotune.core.trial import Outcome
from autotune.core.units import format_size
from autotune.study import settings
from autotune.study.settings import memory_of, source_of
from autotune.study.train import Training, TrainRequest, train


def run(
    pipeline: Path,
    model_dir: Path,
    steps: int | None,
    watch_every: int,
    as_json: bool,
    **options: Any,
) -> ExitCode:
    given = settings.checked(options)
    request = TrainRequest(
        source_of(pipeline, given), model_dir, steps, memory_of(given), watch_every
    )
    with ConsoleProgress() as progress:
        training, interrupted_by = train(request, progress)
    print_result(as_json, training, _lines(training))
    if interrupted_by:
        return of_signal(interrupted_by)
    return ExitCode.DONE if training.outcome == Outcome.OK else ExitCode.NO_RESULT


def _lines(training: Training) -> Iterator[str]:
    if training.outcome != Outcome.OK:
        yield f"The training stopped as {training.outcome}" + (
            f": {training.reason}." if training.reason else "."
        )
        yield (
            f"The last good checkpoint is {training.checkpoint}"
            if training.checkpoint
            else "No checkpoint was saved."
        )
        if training.reason:
            yield "`autotune search` finds a config that fits and is stable."
        return
    peak = (
        f", with a peak of {format_size(training.peak_host_bytes)}"
        if training.peak_host_bytes
        else ""
    )
    yield f"Trained to step {training.steps or 0:,}{peak}. The checkpoint is {training.checkpoint}"
    if training.ap is None:
        yield f"There is no held-out AP: {training.reason or 'the config has no usable evaluation input'}."
    else:
        yield f"Held-out AP {training.ap:.3f}, AP50 {training.ap50:.3f}."
