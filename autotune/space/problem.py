"""Defines the tuning problem, and adapts the learning rate and padding to a new batch shape."""

from dataclasses import dataclass, field
from functools import cached_property

from autotune.check.contradictions import Context
from autotune.core.candidate import Candidate, Optimizer, Shape
from autotune.core.generation import TF2, Generation
from autotune.core.result import Objective
from autotune.core.units import significant
from autotune.data.framing import Framing, framing_of
from autotune.data.summary import Summary
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document
from autotune.space.bounds import Bounds, Length
from autotune.space.step_size import StepSize


@dataclass(frozen=True)
class Problem:
    """Holds a config that has passed its checks, its training data, and what the user asked for."""

    config: Document
    data: Summary
    generation: Generation = TF2
    bounds: Bounds = field(default_factory=Bounds)
    length: Length = field(default_factory=Length)
    objective: Objective = Objective.ACCURACY
    only_measured: bool = False  # whether every change must win a trial (--only-measured)
    replicas: int = 1  # the number of GPUs that share each batch
    max_latency_seconds: float | None = None

    @property
    def context(self) -> Context:
        return Context(self.generation, None if self.data.is_sample else self.data.total_records)

    @cached_property
    def framing(self) -> Framing:
        return framing_of(self.config, self.data)

    @cached_property
    def _momentum(self) -> float:
        optimizer = self.config.get(schedule.optimizer_path(self.config))
        return float(getattr(optimizer, "momentum_optimizer_value", 0.9))

    def step_size(self, optimizer: Optimizer) -> StepSize:
        return StepSize(optimizer, self._momentum)

    @cached_property
    def min_batch_size(self) -> int:
        """Return the smallest useful batch size. Batch norm cannot learn from single images."""
        return 2 if family.trains_batch_norm(self.config) else 1

    @property
    def allows_priors(self) -> bool:
        """Whether results on other data may change the config."""
        return self.objective is Objective.ACCURACY and not self.only_measured

    def with_rate(self, candidate: Candidate, rate: float, epsilon: float | None) -> Candidate:
        """Return the candidate with this learning rate and epsilon, kept within the bounds."""
        epsilon = None if epsilon is None else self.bounds.range("epsilon").clamp(epsilon)
        rate = self.bounds.range("learning_rate").clamp(rate)
        return candidate.but(learning_rate=rate, epsilon=epsilon)

    def with_low_rate(self, candidate: Candidate) -> Candidate:
        """Lower the learning rate so that a trial which measures memory or speed cannot diverge."""
        step_size = self.step_size(candidate.optimizer)
        low = step_size.good_rate(candidate.epsilon, candidate.batch_size) / 10
        return self.with_rate(candidate, min(candidate.learning_rate, low), candidate.epsilon)

    def after_divergence(self, candidate: Candidate) -> Candidate:
        """Cut a learning rate that diverged to a third, or to `good_rate` if it was far too high."""
        step_size = self.step_size(candidate.optimizer)
        usual = step_size.good_rate(candidate.epsilon, candidate.batch_size)
        rate = min(usual, significant(candidate.learning_rate / 3))
        return self.with_rate(candidate, rate, candidate.epsilon)

    def reshaped(self, candidate: Candidate, shape: Shape) -> Candidate:
        """Return the candidate with a new shape, and the learning rate and padding that suit it."""
        rate = self.step_size(candidate.optimizer).rate_for_batch(
            candidate.learning_rate, candidate.batch_size, shape.batch_size
        )
        padded = candidate.but(pad_to_max_dimension=self.framing.padded(shape.batch_size))
        return self.with_rate(padded.with_shape(shape), rate, candidate.epsilon)
