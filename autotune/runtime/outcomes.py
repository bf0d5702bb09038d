"""Turns a worker's exception or death into a trial's outcome and a one-line reason."""

import re
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from autotune.core.trial import EXPLOSION_FACTOR, Outcome
from autotune.diagnosis.explain import explain
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.worker import messages
from autotune.worker.messages import Cause

_OUTCOMES = {
    Cause.HOST_MEMORY: Outcome.HOST_OOM,
    Cause.DEVICE_MEMORY: Outcome.GPU_OOM,
    Cause.NOT_FINITE: Outcome.DIVERGED,
    Cause.REFUSED: Outcome.INVALID,
}
# An aborted worker cannot report its error, so the cause is read from the end of its log.
_ABORT_MESSAGES = {
    Outcome.HOST_OOM: re.compile("bad_alloc|Cannot allocate memory|MemoryError"),
    Outcome.GPU_OOM: re.compile("CUDA_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED"),
}
_LAST_LINES = 20
_EXHAUSTED = re.compile(
    rb"OP_REQUIRES failed at .*(?:RESOURCE_EXHAUSTED|Resource exhausted): (.*)\n"
)
_LOG_INTERVAL_SECONDS = 1.0
_KILLED = (-9, 137)  # SIGKILL, as Python and as a wrapping shell report it
# A model that trains from scratch with frozen batch norm has huge losses that are not a divergence.
# The loss of such a Faster R-CNN ResNet101 swung between 1.2 and 2e8 in its first ten steps.
_UNNORMALISED_FACTOR = 1e12


class ExhaustionWatch:
    """Reads a worker's log to notice that a step has run out of memory, before the step raises.

    TensorFlow lets each pending operation wait 10 s for memory before the step fails. A step of SSD
    FPNLite at batch size 20 had still not raised after 200 s.
    """

    def __init__(self, log_path: Path) -> None:
        self._path, self._read_bytes = log_path, log_path.stat().st_size
        self._due = time.monotonic() + _LOG_INTERVAL_SECONDS

    def failure(self) -> messages.Failed | None:
        """Return the first failed allocation in the log's new lines, which are read once a second."""
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + _LOG_INTERVAL_SECONDS
        try:
            with self._path.open("rb") as log:
                log.seek(self._read_bytes)
                new = log.read()
        except OSError:  # the step's own exception is still to come
            return None
        self._read_bytes += new.rfind(b"\n") + 1
        texts = (text.decode(errors="replace") for text in _EXHAUSTED.findall(new))
        failures = (messages.Failed("ResourceExhaustedError", text) for text in texts)
        return next((failed for failed in failures if failed.allocation_line), None)


def explosion_factor(config: Document, usual: float = EXPLOSION_FACTOR) -> float:
    """Return how many times its starting value a loss must reach to count as exploded."""
    return _UNNORMALISED_FACTOR if family.starts_unnormalised(config) else usual


def of_exception(
    failed: messages.Failed, has_gpu: bool, log: Sequence[str] = ()
) -> tuple[Outcome, str]:
    """Return a failed job's outcome and reason. A GPU error is a crash if `log` shows a bad install."""
    outcome = _OUTCOMES.get(failed.cause or Cause.UNKNOWN, Outcome.CRASHED)
    lines = [line for line in f"{failed.error_type}: {failed.message}".splitlines() if line.strip()]
    explanation = explain(lines)
    # AutoGraph and Keras wrap the real message in a traceback of their own.
    raised = [line for line in lines if re.match(r"\s*\w*(Error|Exception): ", line)]
    known = explanation.cause != "unknown"
    line = explanation.evidence[0].text if known else (raised or lines)[-1].strip()[:300]
    if failed.allocation_line:
        line = f"{failed.error_type}: {failed.allocation_line}"[:300]
    if outcome is Outcome.GPU_OOM and not has_gpu:
        return Outcome.HOST_OOM, f"an allocation failed: {line}"
    # cuDNN's "No algorithm" error means a full GPU, or a cuDNN that does not match TensorFlow.
    may_be_bad_install = (
        outcome is Outcome.GPU_OOM and failed.error_type != "ResourceExhaustedError"
    )
    if may_be_bad_install and (from_log := explain([*log, *lines])).cause == "environment":
        return Outcome.CRASHED, f"{from_log.meaning} ({from_log.evidence[0].text})"
    return outcome, f"{explanation.meaning} ({line})" if known else line


def of_death(
    exit_status: int | None, log: Sequence[str], kernel_killed: bool | None
) -> tuple[Outcome, str]:
    """Return the outcome and reason for a worker that exited without reporting an error.

    `kernel_killed` says whether the OOM killer ran during the job, and is None if that is unknown.
    """
    if exit_status in _KILLED:
        if kernel_killed is False:
            return Outcome.CRASHED, "another program, not the OOM killer, sent the worker SIGKILL"
        killer = "the kernel's OOM killer" if kernel_killed else "SIGKILL, most likely for memory,"
        return Outcome.HOST_OOM, f"{killer} ended the worker"
    for outcome, pattern in _ABORT_MESSAGES.items():
        if line := next(filter(pattern.search, log[-_LAST_LINES:]), None):
            return outcome, f"an allocation failed: {line.strip()[:300]}"
    if exit_status and exit_status < 0:
        name = signal.strsignal(-exit_status)
        return Outcome.CRASHED, f"the worker was ended by signal {-exit_status} ({name})"
    return Outcome.CRASHED, f"the worker ended with status {exit_status}"
