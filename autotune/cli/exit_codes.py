"""The exit codes of every command."""

import signal
from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    FAULT = 1
    BAD_INPUT = 2
    NO_RESULT = 3
    REGRESSION = 4
    INTERRUPTED = 130
    TERMINATED = 143


def of_signal(signal_number: int) -> ExitCode:
    return ExitCode.INTERRUPTED if signal_number == signal.SIGINT else ExitCode.TERMINATED
