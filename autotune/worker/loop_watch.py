"""Follow the losses of one of the library's loops: pass them on, and say when it is to stop."""

from __future__ import annotations

import contextlib
import time
from typing import Callable, Iterator

from . import messages, runtime
from .divergence import LossWatch

_LEAST_SECONDS_BETWEEN_EVENTS = 0.25


class LoopWatch:
    def __init__(
        self, job: messages.Train, first_step: int, emit: Callable[[messages.Event], None]
    ) -> None:
        self.first_step = first_step
        self.finished = first_step >= job.steps
        self.divergence: str | None = None
        self._job = job
        self._emit = emit
        self._losses = LossWatch(job.explosion_factor, first_step=first_step)
        self._last_seen = self._last_sent = time.monotonic()
        self._stop_at = self._last_seen + job.max_seconds
        self._calls = 0
        if first_step:
            emit(messages.Resumed(first_step))

    def see(self, step: int, loss: float) -> None:
        now = time.monotonic()
        seconds, self._last_seen = now - self._last_seen, now
        self._calls += 1
        if self._calls == 1:
            runtime.reset_gpu_peak()  # cuDNN's autotuning borrows whatever is free
            self._stop_at = min(self._stop_at, now + self._job.max_train_seconds)
        self.divergence = self._losses.divergence(step, loss)
        next_call_ends = now + (seconds if self._calls > 1 else 0.0)
        self.finished = (
            bool(self.divergence) or step >= self._job.steps or next_call_ends > self._stop_at
        )
        due = now - self._last_sent >= _LEAST_SECONDS_BETWEEN_EVENTS
        if due or self.finished or self._calls == 1:
            self._emit(messages.Step(step, loss, now - self._last_sent))
            self._last_sent = now

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait of ours, which is no part of a step's time."""
        started = time.monotonic()
        yield
        waited = time.monotonic() - started
        self._last_seen += waited
        self._last_sent += waited
