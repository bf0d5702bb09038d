"""Re-estimates batch-norm statistics, whose moving averages lag far behind a short training."""

from __future__ import annotations

from typing import Callable

import numpy as np

from .warm_model import State, WarmModel

_HUGE_VALUE = 2.0**50  # so large that a batch's own statistics are negligible beside it


class Reestimator:
    """Estimates the statistics by passing training batches through fixed weights.

    From zero, a moving average with decay d holds (1 - d^n) times a weighted mean of its n inputs,
    so dividing by (1 - d^n) removes the lag, as in Adam's bias correction. Each d is the fraction
    of a huge statistic that is left after one step, which works for Keras, slim and shared layers.
    """

    def __init__(self, warm: WarmModel) -> None:
        self._warm = warm
        self._decays: dict[int, float] = {}

    def run(self, weights: State, initial: State, step: Callable[[], object], steps: int) -> None:
        """Set the model to `weights`, with batch-norm statistics from `steps` calls of `step`.

        `step` passes one batch through the model. `initial` is the model's state before training.
        """
        warm, optimizer_state = self._warm, initial[len(weights) :]
        statistics = [
            index
            for index, name in enumerate(warm.weight_names)
            if ("moving_mean" in name or "moving_variance" in name)
            # A layer whose statistics never moved is frozen, so it is left alone.
            and not np.array_equal(weights[index], initial[index])
        ]

        def restore_with(values: dict[int, State]) -> None:
            warm.restore(
                [*(values.get(i, weight) for i, weight in enumerate(weights)), *optimizer_state]
            )

        def statistics_after(count: int, start: float) -> dict[int, State]:
            restore_with({index: np.full_like(weights[index], start) for index in statistics})
            for _ in range(count if statistics else 0):
                step()
            moved = warm.weights()
            return {index: moved[index] for index in statistics}

        if not self._decays.keys() >= set(statistics):
            decayed = statistics_after(1, _HUGE_VALUE)
            self._decays = {i: float(left.flat[0]) / _HUGE_VALUE for i, left in decayed.items()}
        lagging = statistics_after(steps, 0.0)
        restore_with({i: value / (1.0 - self._decays[i] ** steps) for i, value in lagging.items()})
