"""Converts between a learning rate and a step size, the size of a typical weight update.

The update also depends on the optimizer, its momentum and its epsilon. So two configs that differ
in any of the three can be compared by step size, but not by learning rate.
"""

import math
from dataclasses import dataclass

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.units import significant

SMALL_EPSILON = 1e-6  # an RMSProp epsilon that is too small to damp a typical update

# A typical gradient's size, fitted on BCCD. With it, the best RMSProp learning rates of the recorded
# trainings from scratch (0.0004 at epsilon 1e-6, 0.004 at 0.01 and 0.04 at 1, with batch 8 and
# momentum 0.9) give steps within a factor of two of each other.
_GRADIENT = 0.005
# At batch 4, these step sizes give Adam a learning rate of 0.001, which the recorded trainings
# support. They give the momentum optimizer a learning rate of 0.02, which is a guess.
_GOOD_STEPS = {Optimizer.RMSPROP: 0.7, Optimizer.ADAM: 0.283, Optimizer.MOMENTUM: 0.283}
_REFERENCE_BATCH = 8


@dataclass(frozen=True)
class StepSize:
    """Converts a learning rate to a step size (`of`) and back (`rate`), for one optimizer."""

    optimizer: Optimizer
    momentum: float

    def _rate_per_step(self, epsilon: float | None) -> float:
        """Return the learning rate that gives a step size of 1."""
        if self.optimizer is Optimizer.ADAM:  # Adam's momentum does not enlarge its updates.
            return _GRADIENT + (epsilon or 0)
        damping = max(1 - self.momentum, 0.001)
        if epsilon is None:
            return damping
        # Keras puts RMSProp's epsilon inside the square root only when there is momentum.
        return damping * (
            math.sqrt(_GRADIENT**2 + epsilon) if self.momentum else _GRADIENT + epsilon
        )

    def of(self, rate: float, epsilon: float | None) -> float:
        return rate / self._rate_per_step(epsilon)

    def rate(self, step_size: float, epsilon: float | None) -> float:
        return significant(step_size * self._rate_per_step(epsilon))

    def good_rate(self, epsilon: float | None, batch_size: int) -> float:
        """Return a first guess at a good learning rate."""
        step = _GOOD_STEPS[self.optimizer]
        return self.rate(step * math.sqrt(batch_size / _REFERENCE_BATCH), epsilon)

    def batch_factor(self, batch_size: int) -> float:
        """Return the factor by which a good learning rate grows with the batch size.

        It is linear for momentum (Goyal et al. 2017), else a square root (Malladi et al. 2022).
        """
        ratio = batch_size / _REFERENCE_BATCH
        return ratio if self.optimizer is Optimizer.MOMENTUM else math.sqrt(ratio)

    def rate_for_batch(self, rate: float, old_batch: int, new_batch: int) -> float:
        scaled = significant(rate * self.batch_factor(new_batch) / self.batch_factor(old_batch))
        return rate if old_batch == new_batch else scaled

    def at_any_batch(self, candidate: Candidate) -> float:
        """Return the candidate's step size in a form that can be compared across batch sizes."""
        step = self.of(candidate.learning_rate, candidate.epsilon)
        return step / self.batch_factor(candidate.batch_size)
