"""Averages a training's latest weights, to score it before it has finished.

At a high learning rate the last step's weights are noisy. Their mean over the last fifth of the
steps approximates the weights that the rest of the learning-rate decay would give.
"""

from __future__ import annotations

from typing import Callable

from .warm_model import State

_AVERAGED_FRACTION = 0.2
_SAMPLES = 8


class WeightAverage:
    """The mean weights of a probe that began at `first_step`."""

    def __init__(self, first_step: int) -> None:
        self.mean: State = []
        self._first_step = first_step
        self._samples = 0

    def sample(self, step: int, last_step: int, weights: Callable[[], State]) -> None:
        """Add the weights to the mean if this step is a sampled one. Call this after each step."""
        window = int(last_step * _AVERAGED_FRACTION)
        is_sampled = last_step - step <= window and step % max(1, window // _SAMPLES) == 0
        if is_sampled or step == last_step:
            self._samples += 1
            self._add(weights(), 1 / self._samples)

    def include_earlier(self, mean: Callable[[], State], ended_at: int, last_step: int) -> None:
        """Mix in the `mean` of an earlier probe, or a short probe would average too few steps.

        That mean is weighted by how many steps up to `ended_at` lie in the training's last fifth.
        """
        earlier_steps = ended_at - last_step * (1 - _AVERAGED_FRACTION)
        if earlier_steps > 0:
            self._add(mean(), earlier_steps / (earlier_steps + last_step - self._first_step))

    def _add(self, weights: State, share: float) -> None:
        self.mean = [m + (w - m) * share for m, w in zip(self.mean or weights, weights)]
