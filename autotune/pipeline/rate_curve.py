"""The learning rate at any step, by the formulas of the library's `learning_schedules.py`."""

import math
from typing import Any

from autotune.core.candidate import Optimizer
from autotune.core.generation import Generation
from autotune.pipeline import schedule
from autotune.pipeline.document import Document

# A plateau at a higher rate than this share of the peak often ends as the rate falls.
_DECAYED_SHARE = 0.25
# A schedule that keeps this share of its rate to the end has no decay to wait for.
_FLAT_SHARE = 0.5


class RateCurve:
    def __init__(self, config: Document, generation: Generation) -> None:
        rates = schedule.known_schedule(config)
        self._formula = _FORMULAS[str(rates.path[-1])]
        self._settings = config.get(rates.path)
        self._peak = schedule.peak_rate(config, rates)
        self._warmup_steps = schedule.warmup_steps(config, rates)
        lowered = (
            generation.decay_lowers_rate and schedule.optimizer_of(config) is Optimizer.RMSPROP
        )
        self._decay = config.get((*schedule.optimizer_path(config), "decay")) if lowered else 0.0

    def at(self, step: int) -> float:
        """In effect, which for TF2's RMSProp is less than the library logs."""
        return float(self._formula(self._settings, step) / (1 + self._decay * step))

    def has_settled(self, step: int, last_step: int) -> bool:
        """Whether the rest of the schedule gives no reason to wait for a plateau to end."""
        rate = self.at(step)
        return step >= self._warmup_steps and (
            rate <= _DECAYED_SHARE * self._peak or self.at(last_step) >= _FLAT_SHARE * rate
        )


def _cosine(of: Any, step: int) -> Any:
    if step > of.total_steps:
        return 0.0
    if step < of.warmup_steps:
        rise = of.learning_rate_base - of.warmup_learning_rate
        return of.warmup_learning_rate + rise * step / of.warmup_steps
    start = of.warmup_steps + of.hold_base_rate_steps
    share = max(step - start, 0) / max(of.total_steps - start, 1)
    return of.learning_rate_base * (1 + math.cos(math.pi * share)) / 2


def _exponential(of: Any, step: int) -> Any:
    if step < of.burnin_steps:
        return max(of.burnin_learning_rate or of.initial_learning_rate, of.min_learning_rate)
    periods = (step - of.burnin_steps) / max(of.decay_steps, 1)
    factor = min(of.decay_factor, 1) ** (math.floor(periods) if of.staircase else periods)
    return max(of.initial_learning_rate * factor, of.min_learning_rate)


def _manual(of: Any, step: int) -> Any:
    passed = [entry.learning_rate for entry in of.schedule if entry.step <= step]
    if passed or not (of.warmup and of.schedule):
        return passed[-1] if passed else of.initial_learning_rate
    first = of.schedule[0]
    rise = first.learning_rate - of.initial_learning_rate
    return of.initial_learning_rate + rise * step / first.step


_FORMULAS = {
    "constant_learning_rate": lambda of, _step: of.learning_rate,
    "cosine_decay_learning_rate": _cosine,
    "exponential_decay_learning_rate": _exponential,
    "manual_step_learning_rate": _manual,
}
