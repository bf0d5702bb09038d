"""The search as Optuna sees it: its parameters, its constraints, its sampler and its pruner."""

import contextlib
import warnings
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Outcome, Trial
from autotune.core.units import significant
from autotune.search.space import Space

_STEP_SIZE_SPAN = 1000
# TPE's kernels are wide while it has few trials, and ten times off the best step nothing is learnt.
_PROPOSED_SPAN = 4
_EPSILONS = (1e-8, 1.0)


def sampler(seed: int) -> optuna.samplers.BaseSampler:
    """Its first trials are ours, from the user's values and the ridge, and not random ones."""
    with warnings.catch_warnings(action="ignore"):
        return optuna.samplers.TPESampler(n_startup_trials=3, multivariate=True, seed=seed)


def pruner() -> optuna.pruners.BasePruner:
    return optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)


class Proposals:
    """The sampler moves along the ridge: it proposes a step size, from which the rate follows."""

    def __init__(self, study: optuna.Study, space: Space) -> None:
        self._study = study
        self._space = space
        self._sizes = {Shape(1, *size).resolution: size for size in space.sizes}
        self._sets = {"+".join(names): names for names in space.augmentation_sets}
        start, ridge = space.start, space.ridge
        rates = (start.learning_rate, ridge.good_rate(start.epsilon, start.batch_size))
        steps = [ridge.step_size(rate, start.epsilon) for rate in rates]
        self._distributions: dict[str, BaseDistribution] = {
            "batch_size": CategoricalDistribution(space.batches),
            "resolution": CategoricalDistribution(list(self._sizes)),
            "augmentations": CategoricalDistribution(list(self._sets)),
            "step_size": FloatDistribution(
                min(steps) / _STEP_SIZE_SPAN, max(steps) * _STEP_SIZE_SPAN, log=True
            ),
        }
        if start.epsilon is not None:
            ends = [space.bounds.epsilon.clamp(end) for end in (*_EPSILONS, start.epsilon)]
            self._distributions["epsilon"] = FloatDistribution(min(ends), max(ends), log=True)

    def _params(self, candidate: Candidate) -> dict[str, Any]:
        """Those that lie in the space. The baseline's need not, nor does TF2's `decay`."""
        params = {
            "batch_size": candidate.batch_size,
            "resolution": candidate.shape.resolution,
            "augmentations": "+".join(candidate.augmentations),
            "step_size": self._space.ridge.step_size(candidate.learning_rate, candidate.epsilon),
            "epsilon": candidate.epsilon,
        }
        inside = {}
        for name, distribution in self._distributions.items():
            with contextlib.suppress(ValueError):
                if distribution._contains(distribution.to_internal_repr(params[name])):
                    inside[name] = params[name]
        start = self._space.start
        comparable = (candidate.decay, candidate.optimizer) == (start.decay, start.optimizer)
        return inside if comparable and len(inside) == len(self._distributions) else {}

    def ticket(self, candidate: Candidate, informative: bool) -> optuna.Trial:
        """An Optuna trial for a candidate of ours. Without parameters, the sampler ignores it."""
        params = self._params(candidate) if informative else {}
        if params:
            self._study.enqueue_trial(params)
        return self._study.ask({name: self._distributions[name] for name in params})

    def propose(self, around: Candidate, every_knob: bool) -> tuple[Candidate, optuna.Trial]:
        if not every_knob:
            known = self._params(around)
            self._study.enqueue_trial(
                {k: v for k, v in known.items() if k not in ("step_size", "epsilon")}
            )
        step = self._space.ridge.step_size(around.learning_rate, around.epsilon)
        nearby = FloatDistribution(step / _PROPOSED_SPAN, step * _PROPOSED_SPAN, log=True)
        ticket = self._study.ask({**self._distributions, "step_size": nearby})
        params, space = ticket.params, self._space
        epsilon = significant(params["epsilon"], 1) if "epsilon" in params else None
        candidate = around
        if every_knob:
            shape = Shape(params["batch_size"], *self._sizes[params["resolution"]])
            candidate = replace(
                space.reshaped(around, shape), augmentations=self._sets[params["augmentations"]]
            )
        return space.with_rate(
            candidate, space.ridge.rate(params["step_size"], epsilon), epsilon
        ), ticket

    def tell(self, ticket: optuna.Trial, trial: Trial, memory_load: float) -> None:
        """TPE ignores failed trials, so running out of memory and diverging are constraints."""
        outcome = trial.measured.outcome
        ticket.set_constraint(
            "memory", max(memory_load - 1, 0.1) if outcome.out_of_memory else memory_load - 1
        )
        ticket.set_constraint("diverged", float(outcome is Outcome.DIVERGED))
        if outcome in (Outcome.CRASHED, Outcome.TIMEOUT, Outcome.INVALID):
            self._study.tell(ticket, state=TrialState.FAIL)
        elif outcome is Outcome.OK and trial.ap is not None:
            self._study.tell(ticket, trial.ap)
        else:
            self._study.tell(ticket, state=TrialState.PRUNED)

    def decline(self, ticket: optuna.Trial, too_large: bool) -> None:
        """For a proposal that was never run."""
        ticket.set_constraint("memory" if too_large else "declined", 1.0)
        self._study.tell(ticket, state=TrialState.PRUNED)
