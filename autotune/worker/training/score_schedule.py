"""Decides when a training pauses to score the validation set."""

from __future__ import annotations

_TIME_SHARE = 0.1
_MAX_SCORES = 20
# Until a scoring has been timed, its time is estimated from the two shares below, with a margin.
# Tracing inference took about half of the start-up, and a forward pass about a third of a step.
_SETUP_SHARE_OF_START = 0.6
_BATCH_SHARE_OF_STEP = 0.5


class ScoreSchedule:
    """Asks for a score once in `every` steps, or never if that is 0.

    If `every` is None, scores are spread evenly, as many as fit in a tenth of the total time.
    """

    def __init__(
        self, every: int | None, first_step: int, last_step: int, validation_batches: float
    ) -> None:
        self._every = every
        self._interval = every or max(1, last_step // _MAX_SCORES)
        self._seen_step = self._scored_step = first_step
        self._first_step, self._last_step = first_step, last_step
        self._validation_batches = validation_batches
        self._spent_seconds = 0.0
        self._score_seconds: float | None = None

    def is_due(self, step: int, start_seconds: float, step_seconds: float) -> bool:
        """Return whether to score this step, given the training's start-up and mean step times."""
        previous_step, self._seen_step = self._seen_step, step
        if self._every == 0 or step >= self._last_step:  # the driver scores the last step itself
            return False
        if step // self._interval == previous_step // self._interval:
            return False
        if self._every:
            return True
        if not step_seconds:
            return False
        training_seconds = start_seconds + step_seconds * (self._last_step - self._first_step)
        allowed_seconds = training_seconds * _TIME_SHARE / (1 - _TIME_SHARE) - self._spent_seconds
        score_seconds = self._score_seconds
        if score_seconds is None:
            allowed_seconds -= _SETUP_SHARE_OF_START * start_seconds
            score_seconds = _BATCH_SHARE_OF_STEP * step_seconds * max(self._validation_batches, 1)
        affordable = allowed_seconds // score_seconds
        steps_left = self._last_step - self._scored_step
        return affordable >= 1 and step - self._scored_step >= steps_left / (affordable + 1)

    def record(self, step: int, seconds: float, setup_seconds: float) -> None:
        """Note what a score cost. `setup_seconds` is the part that later scores will not need."""
        self._scored_step = step
        self._spent_seconds += seconds
        self._score_seconds = max(seconds - setup_seconds, 1e-3)
