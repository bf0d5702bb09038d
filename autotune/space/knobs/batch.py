"""Defines the knobs for the batch size, and for the padding that batching may need."""

import math
from collections.abc import Iterator
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.core.spelling import option_name
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.space.bounds import Range
from autotune.space.knob import WITHIN_BOUNDS, Knob, Move

_LARGEST = 256  # Larger batches are tried only if the config or the user asks for them.
_MIN_RATIO = 1.5  # the next batch size to try differs from the current one by at least this factor


class BatchSize(Knob):
    """Tunes the batch size. The learning rate is scaled with it."""

    name, order, is_tried, value_type = "batch_size", 30, True, int

    @staticmethod
    def read(config: Document, generation: Generation) -> int:
        return int(config.get(BATCH_SIZE))

    @staticmethod
    def write(config: Document, value: int) -> Document:
        return config.set(BATCH_SIZE, value)

    @cached_property
    def domain(self) -> tuple[int, ...]:
        """Return the allowed batch sizes that divide evenly among the GPUs."""
        bounds, replicas = self.problem.bounds.range(self.name), self.problem.replicas
        if not self.problem.framing.can_batch:
            if self.bound and 1 not in bounds:
                raise self.bound.error(
                    "it must be 1, because this resizer gives images of many sizes, which cannot be batched. Leave the batch size out, or use a fixed_shape_resizer"
                )
            bounds = Range(1, 1)
        shares = [size / replicas for size in bounds.named]
        named = {replicas * whole(share) for share in shares for whole in (math.ceil, math.floor)}
        largest = max(self.configured, _LARGEST, *named)
        doublings = (replicas << power for power in range(largest.bit_length()))
        offered = {self.configured, *named, *(size for size in doublings if size <= largest)} - {0}
        if sizes := sorted(size for size in offered if size in bounds and size % replicas == 0):
            return tuple(sizes)
        raise InputError.of(
            f"no allowed batch size divides among {replicas} GPUs. Change {option_name(self.name)}, or choose GPUs with CUDA_VISIBLE_DEVICES"
        )

    def competes(self, value: int) -> bool:
        return value >= self.problem.min_batch_size

    def moved(self, candidate: Candidate, value: int) -> Candidate:
        return self.problem.reshaped(candidate, candidate.shape.at_batch(value))

    def start(self, candidate: Candidate) -> Move:
        nearest = min(self.domain, key=lambda size: abs(math.log(size / self.configured)))
        reason = WITHIN_BOUNDS
        if self.problem.replicas > 1:
            reason += ", and to divide among the GPUs"
        if not self.problem.framing.can_batch:
            reason = "the resizer does not pad, so images cannot be batched"
        return self.moved(candidate, nearest), reason

    def neighbours(self, value: int) -> Iterator[list[int]]:
        sizes = list(filter(self.competes, self.domain))
        if self.problem.bounds.range(self.name).values:
            others = (size for size in self.domain if size != value)
            yield from ([size] for size in sorted(others, key=lambda s: abs(math.log(s / value))))
            return
        yield [size for size in sizes if size >= value * _MIN_RATIO][:1]
        yield [size for size in sizes if size <= value / _MIN_RATIO][-1:]

    def notes(self) -> Iterator[str]:
        if not self.problem.framing.can_batch:
            yield "images may come in many sizes, which cannot be batched, so the batch is 1"


class Padding(Knob):
    """Sets the resizer's padding. It follows the batch size, and is not searched on its own."""

    name, order = "pad_to_max_dimension", 31

    @staticmethod
    def read(config: Document, generation: Generation) -> bool:
        return family.is_padded(config)

    @staticmethod
    def write(config: Document, value: bool) -> Document:
        path = family.padding_path(config)
        return config.set(path, value) if path else config
