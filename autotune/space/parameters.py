"""Translates candidates into Optuna's parameters, and trial results into Optuna's trial states.

The learning rate is given to Optuna as a step size (see step_size.py). A step size means the same
at every epsilon and batch size, so the sampler can learn from trials that differ in either.
"""

from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from autotune.core.candidate import Candidate
from autotune.core.limits import MemoryLimits
from autotune.core.trial import Measurement, Outcome
from autotune.space.space import Space

_STEP_SIZE_SPAN = 1000  # the factor by which the range extends beyond the first guesses
_EPSILON_RANGE = (1e-8, 1.0)


class Parameters:
    """Holds the Optuna distribution of each knob that is searched."""

    def __init__(self, space: Space) -> None:
        self._space = space
        start, step_size = space.start, space.problem.step_size(space.start.optimizer)
        good = start.but(learning_rate=step_size.good_rate(start.epsilon, start.batch_size))
        low, high = sorted(map(step_size.at_any_batch, (start, good)))
        self.choices = {
            knob.name: {knob.label(value): value for value in knob.domain}
            for knob in space.searched
        }
        self.distributions: dict[str, BaseDistribution] = {
            **{
                name: CategoricalDistribution(list(labels)) for name, labels in self.choices.items()
            },
            "step_size": FloatDistribution(low / _STEP_SIZE_SPAN, high * _STEP_SIZE_SPAN, log=True),
        }
        allowed = space.problem.bounds.range("epsilon")
        ends = [allowed.clamp(e) for e in (*_EPSILON_RANGE, start.epsilon or 1, *allowed.named)]
        self.epsilons = min(ends), max(ends)
        self.distributions["epsilon"] = FloatDistribution(*self.epsilons, log=True)

    def of(self, candidate: Candidate) -> dict[str, Any]:
        """Return a candidate's parameters, or {} if it is outside the space (a baseline may be)."""
        space = self._space
        params = {
            **{knob.name: knob.label(candidate[knob.name]) for knob in space.searched},
            "step_size": space.problem.step_size(candidate.optimizer).at_any_batch(candidate),
            **({} if candidate.epsilon is None else {"epsilon": candidate.epsilon}),
        }
        # Decay is not a parameter, so Optuna would confuse trials that differ only in decay.
        base = space.corrected
        decay_agrees = candidate.decay == base.decay or candidate.optimizer is not base.optimizer
        is_inside = all(self._is_inside(name, value) for name, value in params.items())
        return params if decay_agrees and is_inside else {}

    def _is_inside(self, name: str, value: Any) -> bool:
        if isinstance(span := self.distributions[name], FloatDistribution):
            return bool(span.low <= value <= span.high)
        return value in self.choices[name]


def ending(
    measured: Measurement, limits: MemoryLimits
) -> tuple[TrialState, float | None, dict[str, float]]:
    """Return Optuna's state, value and constraints for a trial.

    TPE ignores failed trials. So a trial that ran out of memory or diverged is reported as pruned,
    with a violated constraint, and TPE learns to avoid its parameters.
    """
    outcome, excess = measured.outcome, limits.load(measured) - 1
    constraints = {
        "memory": max(excess, 0.1) if outcome.out_of_memory else excess,
        "diverged": float(outcome is Outcome.DIVERGED),
    }
    if outcome.accidental or outcome is Outcome.INVALID:
        return TrialState.FAIL, None, constraints
    if measured.ok and measured.scores:
        return TrialState.COMPLETE, measured.scores[-1].ap, constraints
    return TrialState.PRUNED, None, constraints
