"""The optimizer and its numbers. The rate phase tunes them together, as a step size."""

from autotune.check import contradictions
from autotune.core.candidate import Candidate, Optimizer
from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.pipeline import schedule
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import optimizer_value
from autotune.space.knob import ASKED, Knob, Move, Rebuilds
from autotune.space.step_size import SMALL_EPSILON

_DISCOUNT = 0.9


class OptimizerKind(Knob):
    name, order = "optimizer", 10

    @staticmethod
    def read(config: Document, generation: Generation) -> Optimizer | None:
        return schedule.optimizer_of(config)

    @staticmethod
    def write(config: Document, value: Optimizer) -> Document:
        if schedule.optimizer_of(config) is value:
            return config
        return config.rename(schedule.optimizer_path(config), schedule.OPTIMIZER_FIELDS[value])

    def allows(self, value: Optimizer) -> bool:
        return value is self.problem.step_size.optimizer

    def start(self, candidate: Candidate) -> Move:
        step_size = self.problem.step_size
        if self.problem.bounds.epsilon.given and step_size.optimizer is Optimizer.MOMENTUM:
            raise InputError.of(
                "--epsilon is given, and the momentum optimizer has none. Leave it out, or add --optimizer rmsprop"
            )
        rate = step_size.good_rate(SMALL_EPSILON, candidate.batch_size)
        switched = candidate.but(
            optimizer=step_size.optimizer, epsilon=SMALL_EPSILON, learning_rate=rate
        )
        return candidate if self.allows(self.users) else switched, ASKED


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
