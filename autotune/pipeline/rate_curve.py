"""Computes learning rates with the formulas in the Object Detection API's learning_schedules.py."""

import math
from typing import Any

from autotune.core.candidate import Optimizer
from autotune.core.generation import Generation
from autotune.pipeline import schedule
from autotune.pipeline.document import Document

# While the learning rate is above this share of its peak, a stalled AP often rises as it falls.
_DECAYED_SHARE = 0.25
# If the final learning rate is at least this share of the current one, no large drop is ahead.
_FLAT_SHARE = 0.5


class RateCurve:
    """Gives a config's learning rate at any step."""

    def __init__(self, config: Document, generation: Generation) -> None:
        rates = schedule.known_schedule(config)
        self._formula = _FORMULAS[str(rates.path[-1])]
        self._settings = config.get(rates.path)
        self._peak = schedule.peak_rate(config, rates)
        self._warmup_steps = schedule.warmup_steps(config, rates)
        self._decay = 0.0  # TF2's RMSProp divides the learning rate by 1 + decay * step.
        if generation.decay_lowers_rate and schedule.optimizer_of(config) is Optimizer.RMSPROP:
            self._decay = config.get((*schedule.optimizer_path(config), "decay"))

    def at(self, step: int) -> float:
        """Return the learning rate in effect. With TF2's RMSProp it is lower than the logged one."""
        return float(self._formula(self._settings, step) / (1 + self._decay * step))

    def has_settled(self, step: int, last_step: int) -> bool:
        """Tell whether the learning rate has no large drop ahead that could lift a stalled AP."""
        rate = self.at(step)
        decayed = rate <= _DECAYED_SHARE * self._peak
        flat = self.at(last_step) >= _FLAT_SHARE * rate
        return step >= self._warmup_steps and (decayed or flat)


def _cosine(fields: Any, step: int) -> Any:
    if step > fields.total_steps:
        return 0.0
    if step < fields.warmup_steps:
        rise = fields.learning_rate_base - fields.warmup_learning_rate
        return fields.warmup_learning_rate + rise * step / fields.warmup_steps
    start = fields.warmup_steps + fields.hold_base_rate_steps
    share = max(step - start, 0) / max(fields.total_steps - start, 1)
    return fields.learning_rate_base * (1 + math.cos(math.pi * share)) / 2


def _exponential(fields: Any, step: int) -> Any:
    if step < fields.burnin_steps:
        burnin = fields.burnin_learning_rate or fields.initial_learning_rate
        return max(burnin, fields.min_learning_rate)
    periods = (step - fields.burnin_steps) / max(fields.decay_steps, 1)
    factor = min(fields.decay_factor, 1) ** (math.floor(periods) if fields.staircase else periods)
    return max(fields.initial_learning_rate * factor, fields.min_learning_rate)


def _manual(fields: Any, step: int) -> Any:
    passed = [entry.learning_rate for entry in fields.schedule if entry.step <= step]
    if passed or not (fields.warmup and fields.schedule):
        return passed[-1] if passed else fields.initial_learning_rate
    first = fields.schedule[0]
    rise = first.learning_rate - fields.initial_learning_rate
    return fields.initial_learning_rate + rise * step / first.step


_FORMULAS = {
    "constant_learning_rate": lambda fields, _step: fields.learning_rate,
    "cosine_decay_learning_rate": _cosine,
    "exponential_decay_learning_rate": _exponential,
    "manual_step_learning_rate": _manual,
}
