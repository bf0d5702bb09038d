"""Name the way in which a worker failed."""

import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path

from autotune.check.explain import explain
from autotune.check.log_rules import Cause
from autotune.core.files import FULL_DISK
from autotune.core.trial import EXPLOSION_FACTOR, Outcome
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.worker import messages

_OUTCOMES = {
    Cause.HOST_OOM: Outcome.HOST_OOM,
    Cause.GPU_OOM: Outcome.GPU_OOM,
    Cause.DIVERGED: Outcome.DIVERGED,
    Cause.BAD_DATA: Outcome.INVALID,
    Cause.BAD_CONFIG: Outcome.INVALID,
    Cause.BAD_CHECKPOINT: Outcome.INVALID,
    Cause.UNKNOWN: Outcome.CRASHED,
}
_KILLED = (-9, 137)
# From scratch, the loss of Faster R-CNN ResNet101 swung between 1.2 and 2e8 in its first ten steps.
_UNNORMALISED_FACTOR = 1e12


def explosion_factor(config: Document, usual: float = EXPLOSION_FACTOR) -> float:
    """A loss this many times its run's own start is an explosion."""
    return _UNNORMALISED_FACTOR if family.starts_unnormalised(config) else usual


def raise_if_disk_is_full(failed: messages.Failed, folder: Path) -> None:
    """TensorFlow calls that an exhausted resource, as it does memory. No candidate is to blame."""
    for number in FULL_DISK:
        if os.strerror(number) in failed.message:
            raise OSError(number, os.strerror(number), str(folder))


def of_exception(failed: messages.Failed, has_gpu: bool) -> tuple[Outcome, str]:
    lines = [line for line in f"{failed.error_type}: {failed.message}".splitlines() if line.strip()]
    explanation = explain(lines)
    if explanation.cause is Cause.UNKNOWN:
        # AutoGraph and Keras wrap the real message in a traceback of their own.
        said = [line for line in lines if re.match(r"\s*\w*(Error|Exception): ", line)]
        refused = failed.error_type == "ValueError"
        return Outcome.INVALID if refused else Outcome.CRASHED, (said or lines)[-1].strip()[:300]
    outcome = _OUTCOMES[explanation.cause]
    if outcome is Outcome.GPU_OOM and not has_gpu:
        return Outcome.HOST_OOM, f"an allocation failed: {explanation.evidence[0].text}"
    return outcome, f"{explanation.meaning} ({explanation.evidence[0].text})"


def of_death(
    exit_status: int | None, log: Sequence[str], kernel_killed: bool | None
) -> tuple[Outcome, str]:
    """`kernel_killed` is whether the kernel's count of OOM kills rose, or None if it keeps none."""
    if exit_status in _KILLED:
        if kernel_killed is False:
            return (
                Outcome.CRASHED,
                "another program killed the worker with SIGKILL; the kernel's OOM killer did not",
            )
        killer = "the kernel's OOM killer" if kernel_killed else "SIGKILL, most likely for memory,"
        return Outcome.HOST_OOM, f"{killer} ended the worker"
    explanation = explain(log)
    if explanation.cause is not Cause.UNKNOWN:
        return _OUTCOMES[
            explanation.cause
        ], f"{explanation.meaning} ({explanation.evidence[0].text})"
    if exit_status and exit_status < 0:
        return (
            Outcome.CRASHED,
            f"the worker died of signal {-exit_status} ({signal.strsignal(-exit_status)})",
        )
    return Outcome.CRASHED, f"the worker ended with status {exit_status}"
