"""Holds the user's limits on a search: the values of each knob, and the training's length."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from autotune.core.candidate import format_value
from autotune.core.errors import InputError
from autotune.core.spelling import Origin

_OPEN_END_FACTOR = 3  # the open end of a range is tried at this multiple of the config's value
_TYPE_WORDS = {bool: "true or false", int: "a whole number", float: "a number"}


@dataclass(frozen=True)
class Range:
    """Allows the numbers from `low` to `high` inclusive, or only `values` if any are listed."""

    low: float = 0.0
    high: float = math.inf
    values: tuple[float, ...] = ()

    @staticmethod
    def of(values: Iterable[float]) -> "Range":
        """Return the range that allows just these positive values."""
        listed = tuple(sorted(set(values)))
        return Range(listed[0], listed[-1], listed if listed[1:] else ())

    def __contains__(self, value: float) -> bool:
        return value in self.values if self.values else self.low <= value <= self.high

    @property
    def named(self) -> tuple[float, ...]:
        """The positive numbers that the user typed: the listed values, or else the ends."""
        return self.values or tuple(end for end in (self.low, self.high) if 0 < end < math.inf)

    def clamp(self, value: float) -> float:
        """Return the allowed number that is nearest to `value`, by ratio if values are listed."""
        inside = min(max(value, self.low), self.high)
        return min(self.values, key=lambda listed: abs(math.log(listed / inside)), default=inside)


@dataclass(frozen=True)
class Bound:
    """Holds the values that the user gave for one knob, or for one config field."""

    name: str
    given: Range | tuple[Any, ...]
    origin: Origin = field(compare=False)

    def error(self, message: str) -> InputError:
        return self.origin.error(message)

    def values(self, kind: type | tuple[str, ...], configured: Any) -> tuple[Any, ...]:
        """Return the values to try, as the type `kind` or as one of the enum names in `kind`."""
        expected = f"one of {', '.join(kind)}" if isinstance(kind, tuple) else _TYPE_WORDS[kind]
        if not isinstance(self.given, Range):
            typed = [_converted(kind, value) for value in self.given]
            if None in typed:
                raise self.error(f"{format_value(self.given[typed.index(None)])} is not {expected}")
        elif kind not in (int, float):
            raise self.error(f"it takes {expected}, so it has no range. List the values to try")
        elif not (typed := _points_in(self.given, configured, whole=kind is int)):
            raise self.error(f"nothing in this range is {expected}")
        return tuple(dict.fromkeys(typed))


def _converted(kind: type | tuple[str, ...], value: bool | float | str) -> Any:
    """Return the value as `kind`, or None if it is not of that kind."""
    if isinstance(kind, tuple):
        return next((name for name in kind if name.lower() == str(value).lower()), None)
    if isinstance(value, str) or isinstance(value, bool) != (kind is bool):
        return None
    if kind is float:
        return float(f"{value:.6g}")  # a config's floats have 32 bits
    return kind(value) if value == int(value) else None


def _points_in(span: Range, configured: float, whole: bool) -> list[Any]:
    """Return the range's ends and one point between them. The nearest to `configured` is first."""
    start = span.clamp(configured)
    open_ends = (start / _OPEN_END_FACTOR, start * _OPEN_END_FACTOR)
    low = span.low if math.isfinite(span.low) else min(open_ends)
    high = span.high if math.isfinite(span.high) else max(open_ends)
    if math.isinf(span.high) and 0 <= start < 1:  # The field may be a probability, so stop at 1.
        high = min(high, 1) or 1
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    points = [start, low, high]
    if start in (low, high):
        points.append(float(f"{middle:.2g}"))
    if whole:
        points = [round(start), math.ceil(low), math.floor(high), *map(round, points[3:])]
    return [point if whole else float(f"{point:.6g}") for point in points if point in span]


@dataclass(frozen=True)
class Bounds:
    """Holds a `Bound` for each knob or field that the user named, and options that limit knobs."""

    knobs: tuple[Bound, ...] = ()
    allow_augmentations: tuple[str, ...] | None = None  # None allows every augmentation
    augmentation_sets: tuple[tuple[str, tuple[str, ...]], ...] = ()  # pairs of a label and a set
    keep_schedule: bool = False  # keeps the kind of learning-rate schedule, and never trains longer

    @classmethod
    def of(cls, origins: Mapping[str, Origin] | None = None, /, **given: Any) -> "Bounds":
        """Build the bounds from parsed values, such as `batch_size=Range(4, 32)`."""
        options = {name: given.pop(name) for name in cls.__annotations__ if name in given}
        knobs = tuple(
            Bound(name, values, origins[name] if origins else Origin(name))
            for name, values in sorted(given.items())
            if values is not None
        )
        return cls(knobs, **options)

    def get(self, name: str) -> Bound | None:
        return next((bound for bound in self.knobs if bound.name == name), None)

    def range(self, name: str) -> Range:
        """Return the range of a knob that is a positive number. By default it allows any."""
        bound = self.get(name)
        return bound.given if bound and isinstance(bound.given, Range) else Range()

    @property
    def path_parts(self) -> set[str]:
        """Return every name that the user gave, with the paths of fields split at their dots."""
        return {part for bound in self.knobs for part in bound.name.split(".")}


@dataclass(frozen=True)
class Length:
    """Says how long the tuned config should train. With neither field set, the config decides."""

    steps: int | None = None
    seconds: float | None = None
