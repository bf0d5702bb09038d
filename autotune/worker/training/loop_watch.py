"""Watches the losses of an Object Detection API training loop."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator

from .. import messages, runtime
from ..divergence import LossWatch

_MIN_SECONDS_BETWEEN_EVENTS = 0.25


class LoopWatch:
    """Sends a training loop's losses to the driver, and sets `finished` when the loop should stop."""

    def __init__(self, job: messages.Train, first_step: int, emit: messages.Emit) -> None:
        self.first_step = first_step
        self.finished = first_step >= job.steps
        self.divergence: str | None = None
        self.start_seconds = 0.0  # the time until the step function's first call has ended
        self.call_seconds = 0.0  # the duration of the latest call after the first
        self.step_seconds = 0.0  # the mean step time after the first call (of one or more steps)
        self._job = job
        self._emit = emit
        self._losses = LossWatch(job.explosion_factor, first_step=first_step)
        self._last_seen = self._last_sent = time.monotonic()
        self._stop_at = self._last_seen + job.stop_at - time.time()
        self._calls = 0
        self._steady_from = first_step
        self._steady_seconds = 0.0
        self._unsent: tuple[int, float] | None = None
        if first_step:
            emit(messages.Resumed(first_step))

    def see(self, step: int, loss: float) -> None:
        """Take the loss that one call of the loop's step function returned."""
        now = time.monotonic()
        seconds, self._last_seen = now - self._last_seen, now
        self._calls += 1
        if self._calls == 1:
            runtime.reset_gpu_peak()  # cuDNN's autotuning borrows whatever memory is free.
            self._stop_at = min(self._stop_at, now + self._job.max_train_seconds)
            self.start_seconds, self._steady_from = seconds, step
        else:
            self.call_seconds = seconds
            self._steady_seconds += seconds
            self.step_seconds = self._steady_seconds / max(step - self._steady_from, 1)
        self.divergence = self._losses.divergence(step, loss)
        next_call_ends = now + self.call_seconds
        self.finished = (
            bool(self.divergence) or step >= self._job.steps or next_call_ends > self._stop_at
        )
        due = now - self._last_sent >= _MIN_SECONDS_BETWEEN_EVENTS
        self._unsent = step, loss
        if due or self.finished or self._calls == 1:
            self.flush()

    @property
    def loss_is_high(self) -> bool:
        return self._losses.high_in_a_row > 0

    def flush(self) -> None:
        """Send the latest loss to the driver, unless it has been sent."""
        if self._unsent:
            self._emit(messages.Step(*self._unsent, self._last_seen - self._last_sent))
            self._last_sent, self._unsent = self._last_seen, None

    def require_a_loss(self) -> None:
        """Raise an error if the loop has trained without reporting any loss."""
        if not self._calls:
            raise RuntimeError(
                "the training loop reported no total loss, so a divergence would go unseen. "
                "Use an Object Detection API whose training loop is unchanged"
            )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time in this block, such as saving or scoring, out of the steps' times."""
        started = time.monotonic()
        yield
        waited = time.monotonic() - started
        self._last_seen += waited
        self._last_sent += waited
