"""The search as Optuna sees it: its parameters, its constraints, its sampler and its pruner."""

import contextlib
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Outcome, Trial
from autotune.core.units import significant
from autotune.search.exam import Exam
from autotune.search.space import Space
from autotune.store.ledger import Ledger

_STEP_SIZE_SPAN = 1000
# TPE's kernels are wide while it has few trials, and ten times off the best step nothing is learnt.
_PROPOSED_SPAN = 4
_EPSILONS = (1e-8, 1.0)
_CHOICES = ("batch_size", "resolution", "augmentations")


class Proposals:
    """The sampler moves along the ridge: it proposes a step size, from which the rate follows.

    A step size means the same at every batch, so trials at one batch inform the others.
    """

    def __init__(self, ledger: Ledger, space: Space, seed: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            # Its first trials are ours, and not random. With one seed, drivers would propose alike.
            ledger.study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=3, multivariate=True, seed=seed + ledger.driver
            )
        ledger.study.pruner = optuna.pruners.SuccessiveHalvingPruner(
            min_resource=1, reduction_factor=2
        )
        self._ledger = ledger
        self._space = space
        self._unused: set[int] = set()
        self._sizes = {Shape(1, *size).resolution: size for size in space.sizes}
        self._sets = {"+".join(names): names for names in space.augmentation_sets}
        start, ridge = space.start, space.ridge
        good = replace(start, learning_rate=ridge.good_rate(start.epsilon, start.batch_size))
        steps = [ridge.step_at_any_batch(candidate) for candidate in (start, good)]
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
            "step_size": self._space.ridge.step_at_any_batch(candidate),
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
        return self._ledger.ticket(params, self._distributions)

    def recall(self, earlier: Iterable[Trial], exam: Exam) -> None:
        """Tell the sampler what earlier runs found on the same exam."""
        for trial in earlier:
            scores, params = trial.measured.scores, self._params(trial.candidate)
            if params and scores and scores[0].images == exam.rungs[0]:
                ticket = self._ledger.ticket(params, self._distributions)
                ticket.set_user_attr("from_an_earlier_run", True)
                for score in scores:
                    ticket.report(score.ap, score.images // exam.rungs[0])
                self.tell(ticket, trial, memory_load=0.0)

    def propose(self, around: Candidate, every_knob: bool) -> tuple[Candidate, optuna.Trial]:
        """The ticket is then to be told of a trial, or declined."""
        known = {} if every_knob else self._params(around)
        fixed = {name: value for name, value in known.items() if name in _CHOICES}
        ticket = self._ledger.ticket(fixed, self._distributions)
        self._unused.add(ticket.number)
        step = self._space.ridge.step_at_any_batch(around)
        ticket.suggest_float("step_size", step / _PROPOSED_SPAN, step * _PROPOSED_SPAN, log=True)
        for name, distribution in self._distributions.items():
            if isinstance(distribution, CategoricalDistribution):
                ticket.suggest_categorical(name, distribution.choices)
            elif isinstance(distribution, FloatDistribution) and name == "epsilon":
                ticket.suggest_float(name, distribution.low, distribution.high, log=True)
        params, space = ticket.params, self._space
        epsilon = significant(params["epsilon"], 1) if "epsilon" in params else None
        candidate = around
        if every_knob:
            shape = Shape(params["batch_size"], *self._sizes[params["resolution"]])
            candidate = replace(
                space.reshaped(around, shape), augmentations=self._sets[params["augmentations"]]
            )
        step = params["step_size"] * space.ridge.batch_factor(candidate.batch_size)
        return space.with_rate(candidate, space.ridge.rate(step, epsilon), epsilon), ticket

    def tell(self, ticket: optuna.Trial, trial: Trial, memory_load: float) -> None:
        """TPE ignores failed trials, so running out of memory and diverging are constraints."""
        outcome = trial.measured.outcome
        self._unused.discard(ticket.number)
        ticket.set_constraint(
            "memory", max(memory_load - 1, 0.1) if outcome.out_of_memory else memory_load - 1
        )
        ticket.set_constraint("diverged", float(outcome is Outcome.DIVERGED))
        if outcome in (Outcome.CRASHED, Outcome.TIMEOUT, Outcome.INVALID):
            self._ledger.study.tell(ticket, state=TrialState.FAIL)
        elif outcome is Outcome.OK and trial.ap is not None:
            self._ledger.study.tell(ticket, trial.ap)
        else:
            self._ledger.study.tell(ticket, state=TrialState.PRUNED)

    def decline_if_unused(self, ticket: optuna.Trial, too_large: bool) -> None:
        """For a proposal that may never have been run."""
        if ticket.number in self._unused:
            self._unused.remove(ticket.number)
            ticket.set_constraint("memory" if too_large else "declined", 1.0)
            self._ledger.study.tell(ticket, state=TrialState.PRUNED)
