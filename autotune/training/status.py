"""Shows a training's progress: on a status line that is redrawn, and now and then as a log line."""

import time

from autotune.core.progress import Progress
from autotune.core.training import Training
from autotune.core.units import format_duration, format_size, significant
from autotune.worker import messages

_LINE_EVERY_STEPS = 100
_LINE_EVERY_SECONDS = 30.0
_REFRESH_SECONDS = 0.25
_TRAINING = "Training"


class TrainingStatus:
    """Turns the phases and steps of a training into lines of progress."""

    def __init__(self, progress: Progress, last_step: int) -> None:
        self._progress = progress
        self._last_step = last_step
        self._phase = ""
        self._phase_started = self._logged_at = self._shown_at = time.monotonic()
        self._logged_step = -1  # This causes the first step to be logged.
        self._step: messages.Step | None = None
        self._learning_rate = 0.0
        self._timed_steps, self._timed_seconds = 0, 0.0

    def phase(self, name: str) -> None:
        """Announce a phase, such as training or scoring."""
        self._phase = name
        self._phase_started = self._logged_at = time.monotonic()
        self._progress.stage(name)

    def new_worker(self) -> None:
        """Announce a worker. Its first step includes the start-up, so it is not timed."""
        self._step = None
        self.phase("Starting the training loop")

    def step(self, event: messages.Step, learning_rate: float) -> None:
        if self._step:
            self._timed_steps += event.step - self._step.step
            self._timed_seconds += event.seconds
        if self._phase != _TRAINING:
            self.phase(_TRAINING)
        self._step, self._learning_rate = event, learning_rate

    def refresh(self, training: Training, host_bytes: int) -> None:
        """Update the status line, and log a line every 100 steps or 30 seconds."""
        now = time.monotonic()
        step = self._step if self._phase == _TRAINING else None
        due = now - self._logged_at >= _LINE_EVERY_SECONDS
        if step and step.step != self._logged_step:
            due |= step.step // _LINE_EVERY_STEPS > self._logged_step // _LINE_EVERY_STEPS
            due |= step.step == self._last_step
        if not due and now - self._shown_at < _REFRESH_SECONDS:
            return
        self._shown_at = now
        facts = self._facts(step) if step else [format_duration(now - self._phase_started)]
        if host_bytes:
            facts.append(format_size(host_bytes))
        if training.best_ap is not None:
            facts.append(f"best AP {training.best_ap:.3f}")
        detail, done = ", ".join(facts), training.steps or 0
        place = f"{done:,}/{self._last_step:,}: " if step else ""
        self._progress.advance(done, self._last_step, place + detail)
        if due:
            what = f"Step {step.step:,} of {self._last_step:,}" if step else self._phase
            self._progress.say(f"{what}: {detail}")
            self._logged_at, self._logged_step = now, step.step if step else self._logged_step

    def _facts(self, step: messages.Step) -> list[str]:
        facts = [f"loss {step.loss:.4g}", f"learning rate {self._learning_rate:.2g}"]
        if self._timed_steps:
            seconds = self._timed_seconds / self._timed_steps
            left = format_duration(seconds * (self._last_step - step.step))
            facts += [f"{significant(seconds):g} s/step", f"{left} left"]
        return facts
