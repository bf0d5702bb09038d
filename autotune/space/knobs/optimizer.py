"""The optimizer and its numbers. They are tuned together, as a step size."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from autotune.check import contradictions
from autotune.core.candidate import Candidate, Optimizer
from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.core.result import Objective
from autotune.core.units import significant
from autotune.pipeline import schedule
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import optimizer_value
from autotune.space.knob import ASKED, Knob, Move, Rebuilds
from autotune.space.step_size import SMALL_EPSILON, StepSize

_DISCOUNT = 0.9
_MOST_COOLING = 3  # of a recipe's rate, for a long run
_ORDER = (Optimizer.ADAM, Optimizer.RMSPROP, Optimizer.MOMENTUM)  # in which they are tried


class OptimizerKind(Knob):
    name, order, activity = "optimizer", 10, "Trying optimizers"

    @staticmethod
    def read(config: Document, generation: Generation) -> Optimizer | None:
        return schedule.optimizer_of(config)

    @staticmethod
    def write(config: Document, value: Optimizer) -> Document:
        """The schedule stays as it is written, and so do the fields that both have."""
        if schedule.optimizer_of(config) is value:
            return config
        path, name = schedule.optimizer_path(config), schedule.OPTIMIZER_FIELDS[value]
        theirs = config.get((*schedule.OPTIMIZER, name)).DESCRIPTOR.fields_by_name
        for field in config.get(path).DESCRIPTOR.fields:
            while field.name not in theirs and config.has((*path, field.name)):
                config = config.remove((*path, field.name))
        return config.rename(path, name)

    @cached_property
    def domain(self) -> tuple[Optimizer, ...]:
        """Bounds on a rate or an epsilon mean those of the config's own optimizer."""
        bounds = self.problem.bounds
        allowed = sorted(
            bounds.optimizers, key=lambda one: (one is not self.users, _ORDER.index(one))
        )
        bounded = (bounds.learning_rate.given or bounds.epsilon.given) and not self.asked
        return tuple(
            allowed[: 1 if bounded or self.problem.objective is Objective.THROUGHPUT else None]
        )

    def moved(self, candidate: Candidate, value: Optimizer) -> Candidate:
        if value is candidate.optimizer:
            return candidate
        problem, epsilon, decay = self.problem, None, 0.0
        if value is Optimizer.RMSPROP:
            epsilon = SMALL_EPSILON
            decay = 0.0 if problem.generation.decay_lowers_rate else _DISCOUNT
        elif value is Optimizer.ADAM:  # whose epsilon the oldest libraries lack
            adam = type(
                problem.config.get((*schedule.OPTIMIZER, schedule.OPTIMIZER_FIELDS[value]))
            )()
            epsilon = significant(adam.epsilon) if hasattr(adam, "epsilon") else None
        epsilon = epsilon and problem.bounds.epsilon.clamp(epsilon)
        rate = problem.step_size(value).good_rate(epsilon, candidate.batch_size)
        return problem.with_rate(candidate.but(optimizer=value, decay=decay), rate, epsilon)

    def start(self, candidate: Candidate) -> Move:
        if self.problem.bounds.epsilon.given and self.domain == (Optimizer.MOMENTUM,):
            raise InputError.of(
                "--epsilon is given, and the momentum optimizer has none. Leave it out, or add --optimizer rmsprop"
            )
        return self.moved(candidate, self.domain[0]), ASKED

    def by_recipe(self, candidate: Candidate, values: Mapping[str, Any]) -> Candidate | None:
        """The step falls by the root of a longer run's length, and never passes the recorded one.

        With Adam on the cards, three times the step did harm, and at four times the length a third did as well.
        """
        kind = Optimizer(values[self.name])
        if kind not in self.domain or candidate.optimizer is not Optimizer.MOMENTUM:
            return None
        moved, step_size = self.moved(candidate, kind), self.problem.step_size(kind)
        recorded = StepSize(kind, values["momentum"]).of(values["learning_rate"], moved.epsilon)
        longer = max(self.problem.config.get(schedule.NUM_STEPS) / values["steps"], 1)
        ours, theirs = map(step_size.batch_factor, (moved.batch_size, values["batch_size"]))
        share = min(ours / theirs / min(math.sqrt(longer), _MOST_COOLING), 1)
        rate = step_size.rate(share * recorded, moved.epsilon)
        return self.problem.with_rate(moved, rate, moved.epsilon)

    def describe(self, value: Optimizer) -> str:
        return "this optimizer and its rate"


class Decay(Knob):
    name, order, rebuilds = "decay", 11, Rebuilds.NOTHING

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return optimizer_value(config, "decay") or 0.0

    @staticmethod
    def write(config: Document, value: float) -> Document:
        has_one = schedule.optimizer_of(config) is Optimizer.RMSPROP
        return config.set((*schedule.optimizer_path(config), "decay"), value) if has_one else config

    def start(self, candidate: Candidate) -> Move:
        """TF1 builds it into the graph, so no probe can weigh it against another."""
        built_in = not self.problem.generation.decay_lowers_rate
        if built_in and candidate.optimizer is Optimizer.RMSPROP:
            candidate = candidate.but(decay=candidate.decay or _DISCOUNT)
        return (
            candidate,
            "in TF1 this is the discount of RMSProp's average, and 0 would average nothing",
        )

    def by_rule(self, candidate: Candidate) -> Move | None:
        if not self.problem.generation.decay_lowers_rate:
            return None
        return (
            candidate.but(decay=0.0),
            "in TF2 RMSProp's decay silently decays the learning rate, as rate / (1 + decay x step); at 0 your schedule holds as written",
        )


class Epsilon(Knob):
    name, order, rebuilds = "epsilon", 12, Rebuilds.NOTHING

    @staticmethod
    def read(config: Document, generation: Generation) -> float | None:
        return optimizer_value(config, "epsilon")

    @staticmethod
    def write(config: Document, value: float | None) -> Document:
        path = (*schedule.optimizer_path(config), "epsilon")
        return config if value is None else config.set(path, value)

    def allows(self, value: float | None) -> bool:
        return value is None or value in self.problem.bounds.epsilon

    def start(self, candidate: Candidate) -> Move:
        return candidate, ASKED  # the batch's start bounds it, with the rate


class LearningRate(Knob):
    name, order, rebuilds = "learning_rate", 13, Rebuilds.NOTHING

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return schedule.peak_rate(config, schedule.known_schedule(config))

    @staticmethod
    def write(config: Document, value: float) -> Document:
        return schedule.with_peak_rate(config, schedule.known_schedule(config), value)

    def allows(self, value: float) -> bool:
        return value in self.problem.bounds.learning_rate

    def start(self, candidate: Candidate) -> Move:
        return candidate, ASKED  # the batch's start bounds it, once it is scaled

    def by_rule(self, candidate: Candidate) -> Move | None:
        found = contradictions.rate_of_a_larger_batch(self.problem.config, self.problem.context)
        if not found or candidate.optimizer is not Optimizer.MOMENTUM:
            return None
        return candidate.but(learning_rate=found.edits[found.place]), found.problem
