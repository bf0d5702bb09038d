"""Detects a diverging training from its losses, as they arrive."""

from __future__ import annotations

import math

_OPENING_LOSSES = 3  # The largest of the first few losses is the run's starting loss.
# Fine-tuning can start with so low a loss that one hard batch is many times higher.
_LOWEST_START = 1.0  # A lower starting loss is raised to this value.
# A first loss that arrives after _LATE_STEP steps or more may already have exploded.
_LATE_STEP = 50
_HIGHEST_LATE_START = 1e3  # The starting loss that such a loss is compared with is capped at this.
# A starting loss above _HIGHEST_LATE_START is taken to mean a model without normalisation. Such a
# model's loss swings widely between batches, so its explosion factor is raised to at least this.
_UNNORMALISED_FACTOR = 1e6
# At batch 4 on crowded photos, single batches of healthy runs reached 300 times the starting loss.
# So the loss must stay high for several steps, unless it is far above the threshold.
_HIGH_IN_A_ROW = 3
_FAR_ABOVE_FACTOR = 1e3


class LossWatch:
    """Compares each loss with the run's starting loss, as models' losses differ up to 1e8-fold."""

    def __init__(self, explosion_factor: float, first_step: int = 0) -> None:
        self._first_step = first_step
        self._explosion_factor = explosion_factor
        self._opening: list[float] = []
        self.high_in_a_row = 0

    def divergence(self, step: int, loss: float) -> str | None:
        """Take the next loss. Returns a description of the divergence, or None if there is none."""
        if not math.isfinite(loss):
            return f"the loss was {loss} at step {step}"
        taken = step - self._first_step
        if self._opening:
            start = max(self._opening)
        else:
            start = loss if taken < _LATE_STEP else min(loss, _HIGHEST_LATE_START)
        factor = self._explosion_factor
        if start > _HIGHEST_LATE_START:
            factor = max(factor, _UNNORMALISED_FACTOR)
        rise = loss / max(start, _LOWEST_START)
        self.high_in_a_row = self.high_in_a_row + 1 if rise > factor else 0
        immediate_factor = max(factor, _FAR_ABOVE_FACTOR * self._explosion_factor)
        if self.high_in_a_row >= _HIGH_IN_A_ROW or rise > immediate_factor:
            before = f" from {start:.3g}" if self._opening else ""
            return f"the loss exploded{before} to {loss:.3g} at step {step}"
        if self.high_in_a_row:
            return None
        if not self._opening or (len(self._opening) < _OPENING_LOSSES and taken <= _OPENING_LOSSES):
            self._opening.append(loss)
        return None
