"""Defines the knobs for the optimizer, its learning rate, its epsilon and RMSProp's decay."""

from collections.abc import Sequence
from functools import cached_property

from autotune.check import contradictions
from autotune.core.candidate import Candidate, Optimizer
from autotune.core.generation import Generation
from autotune.core.spelling import option_name
from autotune.core.units import significant
from autotune.pipeline import schedule
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import optimizer_value
from autotune.space.knob import WITHIN_BOUNDS, Knob, Move
from autotune.space.step_size import SMALL_EPSILON

_RMSPROP_DISCOUNT = 0.9  # the usual `decay` in TF1, where it discounts old gradients
_OPTIMIZERS = (Optimizer.ADAM, Optimizer.RMSPROP, Optimizer.MOMENTUM)  # in the order to try them


class OptimizerKind(Knob):
    """Tunes which optimizer is used. Each starts from a learning rate that suits it."""

    name, order, is_tried, value_type = "optimizer", 10, True, _OPTIMIZERS

    @staticmethod
    def read(config: Document, generation: Generation) -> Optimizer | None:
        return schedule.optimizer_of(config)

    @staticmethod
    def write(config: Document, value: Optimizer) -> Document:
        """Switch the optimizer, keeping the schedule and the other fields that both have."""
        if schedule.optimizer_of(config) is value:
            return config
        path, name = schedule.optimizer_path(config), schedule.OPTIMIZER_FIELDS[value]
        new_fields = config.get((*schedule.OPTIMIZER, name)).DESCRIPTOR.fields_by_name
        for field in config.get(path).DESCRIPTOR.fields:
            while field.name not in new_fields and config.has((*path, field.name)):
                config = config.remove((*path, field.name))
        return config.rename(path, name)

    @cached_property
    def _requested(self) -> Sequence[Optimizer]:
        """Return the optimizers that the user listed, or else any in the path of a tuned field.

        For example, tuning `momentum_optimizer.momentum_optimizer_value` asks for that optimizer.
        """
        if self.bound and isinstance(self.bound.given, tuple):
            return self.bound.given
        parts = self.problem.bounds.path_parts
        return [kind for kind, block in schedule.OPTIMIZER_FIELDS.items() if block in parts]

    @property
    def named(self) -> bool:
        return bool(self._requested)

    @cached_property
    def domain(self) -> tuple[Optimizer, ...]:
        """Return the allowed optimizers, with the config's own first."""
        in_order = dict.fromkeys((self.configured, *_OPTIMIZERS))
        allowed = tuple(kind for kind in in_order if kind in (self._requested or _OPTIMIZERS))
        # Bounds on the learning rate or epsilon are meant for the config's own optimizer.
        bounded = not self.named and any(map(self.problem.bounds.get, ("learning_rate", "epsilon")))
        return allowed if self.seeks_accuracy and not bounded else allowed[:1]

    def moved(self, candidate: Candidate, value: Optimizer) -> Candidate:
        if value is candidate.optimizer:
            return candidate
        problem, epsilon, decay = self.problem, None, 0.0
        if value is Optimizer.RMSPROP:
            epsilon = SMALL_EPSILON
            decay = 0.0 if problem.generation.decay_lowers_rate else _RMSPROP_DISCOUNT
        elif value is Optimizer.ADAM:  # Old Object Detection APIs give Adam no epsilon field.
            path = (*schedule.OPTIMIZER, schedule.OPTIMIZER_FIELDS[value])
            defaults = type(problem.config.get(path))()
            epsilon = significant(defaults.epsilon) if hasattr(defaults, "epsilon") else None
        epsilon = epsilon and problem.bounds.range("epsilon").clamp(epsilon)
        rate = problem.step_size(value).good_rate(epsilon, candidate.batch_size)
        return problem.with_rate(candidate.but(optimizer=value, decay=decay), rate, epsilon)

    def start(self, candidate: Candidate) -> Move:
        if (epsilon := self.problem.bounds.get("epsilon")) and self.domain == (Optimizer.MOMENTUM,):
            raise epsilon.error(
                f"the momentum optimizer has no epsilon. Leave epsilon out, or set {option_name(self.name)} to rmsprop"
            )
        return self.moved(candidate, self.domain[0]), WITHIN_BOUNDS


class Decay(Knob):
    """Sets RMSProp's `decay`, which means different things in TF1 and TF2."""

    name, order, rebuilds_model = "decay", 11, False

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return optimizer_value(config, "decay") or 0.0

    @staticmethod
    def write(config: Document, value: float) -> Document:
        if schedule.optimizer_of(config) is not Optimizer.RMSPROP:
            return config
        return config.set((*schedule.optimizer_path(config), "decay"), value)

    def start(self, candidate: Candidate) -> Move:
        """In TF1, change a decay of 0 to 0.9 without a trial, as decay is built into the graph."""
        is_tf1 = not self.problem.generation.decay_lowers_rate
        if is_tf1 and candidate.optimizer is Optimizer.RMSPROP:
            candidate = candidate.but(decay=candidate.decay or _RMSPROP_DISCOUNT)
        reason = "in TF1 this is the discount factor of RMSProp's moving average, and 0 would turn the average off"
        return candidate, reason

    def by_rule(self, candidate: Candidate) -> Move | None:
        if not self.problem.generation.decay_lowers_rate:
            return None
        reason = "in TF2 RMSProp's decay silently decays the learning rate, as rate / (1 + decay x step); at 0 your schedule holds as written"
        return candidate.but(decay=0.0), reason


class Epsilon(Knob):
    """Sets RMSProp's or Adam's epsilon, which the search tunes together with the learning rate."""

    name, order, rebuilds_model, value_type = "epsilon", 12, False, float

    @staticmethod
    def read(config: Document, generation: Generation) -> float | None:
        return optimizer_value(config, "epsilon")

    @staticmethod
    def write(config: Document, value: float | None) -> Document:
        path = (*schedule.optimizer_path(config), "epsilon")
        return config if value is None else config.set(path, value)

    def allows(self, value: float | None) -> bool:
        return value is None or value in self.problem.bounds.range(self.name)

    def start(self, candidate: Candidate) -> Move:
        return candidate, WITHIN_BOUNDS  # `BatchSize.start` later clamps epsilon to its bounds.


class LearningRate(Knob):
    """Sets the peak learning rate. The rest of the schedule is scaled with it."""

    name, order, rebuilds_model, value_type = "learning_rate", 13, False, float

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return schedule.peak_rate(config, schedule.known_schedule(config))

    @staticmethod
    def write(config: Document, value: float) -> Document:
        return schedule.with_peak_rate(config, schedule.known_schedule(config), value)

    def allows(self, value: float) -> bool:
        return value in self.problem.bounds.range(self.name)

    def start(self, candidate: Candidate) -> Move:
        # `BatchSize.start` later scales the learning rate to the batch size, and only then clamps it.
        return candidate, WITHIN_BOUNDS

    def by_rule(self, candidate: Candidate) -> Move | None:
        found = contradictions.zoo_learning_rate(self.problem.config, self.problem.context)
        if not found or candidate.optimizer is not Optimizer.MOMENTUM:
            return None
        return candidate.but(learning_rate=found.edits[found.place]), found.problem
