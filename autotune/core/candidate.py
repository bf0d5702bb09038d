"""One point of the search space."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Optimizer(StrEnum):
    RMSPROP = "rmsprop"
    MOMENTUM = "momentum"
    ADAM = "adam"


@dataclass(frozen=True)
class Buffers:
    """The training reader's settings that cost memory, under their names in the config."""

    shuffle_buffer_size: int
    num_parallel_batches: int
    num_prefetch_batches: int
    num_readers: int


@dataclass(frozen=True)
class QueuedBuffers(Buffers):
    """TF1's `legacy/train.py` decodes images singly, and then queues them unresized, as floats."""

    num_parallel_map_calls: int
    batch_queue_capacity: int
    num_batch_queue_threads: int
    prefetch_queue_capacity: int


@dataclass(frozen=True)
class Shape:
    """What a traced training step is fixed to. The size is None where the resizer has none."""

    batch_size: int
    height: int | None
    width: int | None

    @property
    def pixels(self) -> int:
        return (self.height or 1) * (self.width or 1)

    @property
    def resolution(self) -> str:
        return f"{self.height}x{self.width}" if self.height else "stored size"

    def __str__(self) -> str:
        return f"batch {self.batch_size} at {self.resolution}"


@dataclass(frozen=True)
class Candidate:
    """`learning_rate` is the schedule's peak. `decay` is RMSProp's, and 0 for other optimizers."""

    batch_size: int
    height: int | None
    width: int | None
    augmentations: tuple[str, ...]
    learning_rate: float
    epsilon: float | None
    optimizer: Optimizer
    decay: float
    buffers: Buffers
    padded: bool = False  # the aspect-keeping resizer's pad_to_max_dimension

    @property
    def shape(self) -> Shape:
        return Shape(self.batch_size, self.height, self.width)

    def with_shape(self, shape: Shape) -> "Candidate":
        return replace(self, batch_size=shape.batch_size, height=shape.height, width=shape.width)

    def learns_like(self, other: "Candidate") -> bool:
        """Buffers change what a training holds, and not what it learns."""
        return replace(self, buffers=other.buffers) == other

    def __str__(self) -> str:
        parts = [f"{self.shape}{' padded' * self.padded}", f"rate {self.learning_rate:g}"]
        if self.epsilon is not None:
            parts.append(f"epsilon {self.epsilon:g}")
        if self.decay:
            parts.append(f"decay {self.decay:g}")
        return ", ".join([*parts, "+".join(self.augmentations) or "no augmentation"])
