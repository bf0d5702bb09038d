"""Defines the exit codes of every command."""

import signal
from collections.abc import Callable
from enum import IntEnum
from typing import TypeVar

from autotune.core.interrupts import Interrupted

_T = TypeVar("_T")


class ExitCode(IntEnum):
    DONE = 0
    FAILURE = 1
    BAD_INPUT = 2
    NO_RESULT = 3  # No usable config was found, or the training diverged or ran out of memory.
    REGRESSION = 4  # The new search or model is worse than the previous one.
    INTERRUPTED = 130
    TERMINATED = 143


def of_signal(signal_number: int) -> ExitCode:
    return ExitCode.INTERRUPTED if signal_number == signal.SIGINT else ExitCode.TERMINATED


def run_interruptibly(job: Callable[[], _T]) -> tuple[_T, ExitCode | None]:
    """Return (result, None), or (partial result, exit code) if a signal interrupts the job."""
    try:
        return job(), None
    except Interrupted as interrupt:
        if interrupt.result is None:
            raise
        return interrupt.result, of_signal(interrupt.signal_number)
