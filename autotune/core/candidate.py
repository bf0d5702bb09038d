"""A candidate is one point of the search space: a value for each knob (tunable part of a config)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple


class Optimizer(StrEnum):
    """The optimizers of the Object Detection API."""

    RMSPROP = "rmsprop"
    MOMENTUM = "momentum"
    ADAM = "adam"


@dataclass(frozen=True)
class Buffers:
    """The input pipeline's settings that use memory, under their names in the config."""

    shuffle_buffer_size: int
    num_parallel_batches: int
    num_prefetch_batches: int
    num_readers: int


@dataclass(frozen=True)
class QueuedBuffers(Buffers):
    """Adds the queues of TF1's `legacy/train.py`, which hold images as floats, before resizing."""

    num_parallel_map_calls: int
    batch_queue_capacity: int
    num_batch_queue_threads: int
    prefetch_queue_capacity: int


class Size(NamedTuple):
    """The model's input size in pixels. Both sides are None if the resizer sets no size."""

    height: int | None
    width: int | None

    @property
    def pixels(self) -> int:
        return (self.height or 1) * (self.width or 1)  # 1 if the size is unset

    def __str__(self) -> str:
        # With no size set, each image keeps the size at which it is stored in the TFRecords.
        return f"{self.height}x{self.width}" if self.height else "stored size"


class Shape(NamedTuple):
    """A batch size and an input size. Changing either means building the training graph again."""

    batch_size: int
    height: int | None
    width: int | None

    @property
    def size(self) -> Size:
        return Size(self.height, self.width)

    @property
    def pixels(self) -> int:
        return self.size.pixels

    @property
    def resolution(self) -> str:
        return str(self.size)

    def at_batch(self, batch_size: int) -> "Shape":
        return Shape(batch_size, *self.size)

    def __str__(self) -> str:
        return f"batch {self.batch_size} at {self.resolution}"


class Candidate(Mapping[str, Any]):
    """An immutable map from each knob's name to its value, which must be hashable and JSON-safe."""

    # These knobs can also be read as attributes.
    batch_size: int
    resolution: Size
    pad_to_max_dimension: bool
    augmentations: tuple[str, ...]
    optimizer: Optimizer
    learning_rate: float  # the highest value of the schedule
    epsilon: float | None
    decay: float  # RMSProp's `decay`, or 0 for other optimizers
    buffers: Buffers

    def __init__(self, **values: Any) -> None:
        self._values = values
        vars(self).update({n: values[n] for n in Candidate.__annotations__ if n in values})
        self._hash = hash(frozenset(values.items()))

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and self._values == other._values

    def but(self, **changes: Any) -> "Candidate":
        """Return a copy with some values changed."""
        return Candidate(**self._values | changes)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.batch_size, *self.resolution)

    def with_shape(self, shape: Shape) -> "Candidate":
        return self.but(batch_size=shape.batch_size, resolution=shape.size)

    def learns_like(self, other: "Candidate") -> bool:
        """Return whether the candidates differ at most in input buffers, which do not affect AP."""
        return self._values | {"buffers": other.buffers} == other._values

    @property
    def extra_knobs(self) -> dict[str, Any]:
        """The knobs other than those listed as attributes above, such as `anchor_scale`."""
        return {n: value for n, value in self.items() if n not in Candidate.__annotations__}

    def settings(self) -> dict[str, str]:
        """Return each knob's value as text, with the `buffers` knob split into its config fields."""
        values = self._values | vars(self.buffers)
        return {name: format_value(value) for name, value in values.items() if name != "buffers"}

    def __repr__(self) -> str:
        return f"Candidate({self})"

    def __str__(self) -> str:
        padded = " padded" if self.pad_to_max_dimension else ""
        parts = [
            f"{self.shape}{padded}",
            f"{self.optimizer} at learning rate {self.learning_rate:g}",
        ]
        if self.epsilon is not None:
            parts.append(f"epsilon {self.epsilon:g}")
        if self.decay:
            parts.append(f"decay {self.decay:g}")
        parts.append("+".join(self.augmentations) or "no augmentation")
        # Leave out knobs that are 0, False or None. A name with a dot is a config field that the
        # user asked to tune, such as `model.ssd.loss.localization_weight`, so it is always shown.
        parts += (f"{n} {format_value(v)}" for n, v in self.extra_knobs.items() if v or "." in n)
        return ", ".join(parts)


def format_value(value: object) -> str:
    """Format a knob's or a config field's value for a report or a message."""
    if type(value) is tuple:
        return ", ".join(map(format_value, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
