"""Turn Ctrl-C, SIGTERM and SIGHUP into an exception, but never in the middle of a write."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

CTRL_C = int(signal.SIGINT)

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


class _State:
    deferring = 0
    pending: int | None = None


def _handle(signal_number: int, _frame: FrameType | None) -> None:
    if not _State.deferring:
        raise Interrupted(signal_number)
    _State.pending = signal_number


def install_handlers() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _handle)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """A signal that comes during this block is raised at its end."""
    _State.deferring += 1
    try:
        yield
    finally:
        _State.deferring -= 1
    if not _State.deferring and _State.pending is not None:
        signal_number, _State.pending = _State.pending, None
        raise Interrupted(signal_number)
