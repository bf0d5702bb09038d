"""Defines the knob for the size of the model's input."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from autotune.core.candidate import Candidate, Size
from autotune.core.generation import Generation
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.sizes import fails_to_build, size_rule
from autotune.space.knob import WITHIN_BOUNDS, Knob, Move

_HEIGHT_FACTORS = (0.25, 0.375, 0.5, 0.6, 0.7, 1.2, 1.4, 2.0)  # multiples of the config's height


class Resolution(Knob):
    """Tunes the resizer's height and width."""

    name, order, is_tried, value_type = "resolution", 90, True, int

    @staticmethod
    def read(config: Document, generation: Generation) -> Size:
        return Size(*family.size_of(config))

    @staticmethod
    def write(config: Document, value: Size) -> Document:
        height, width = value
        return family.with_size(config, height, width) if height and width else config

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        return [
            *(family.size_paths(config) or ()),
            *(tie[0] for tie in family.tied_to_size(config)),
        ]

    @cached_property
    def domain(self) -> tuple[Size, ...]:
        sizes = self._sizes()
        return sizes if self.seeks_accuracy else (self._nearest(sizes),)

    @property
    def first(self) -> Size:
        return self._nearest(self.domain)  # The search starts from this size.

    def _nearest(self, sizes: tuple[Size, ...]) -> Size:
        return min(sizes, key=lambda size: abs(math.log(size.pixels / self.configured.pixels)))

    def _sizes(self) -> tuple[Size, ...]:
        """Return the sizes that the user listed, or else a series of sizes within the bounds."""
        config, bound = self.problem.config, self.bound
        heights, rule = self.problem.bounds.range(self.name), size_rule(config)
        height, width = self.configured
        if height is None and bound:
            raise bound.error("this config's resizer has no size to set. Leave it out")
        if height is None or (rule.smallest == rule.largest and not bound):
            return (self.configured,)

        def scaled(new: int) -> Size:
            return Size(new, new if width == height else rule.nearest(width * new / height))

        listed = heights.values or ([heights.low] if heights.low == heights.high else [])
        exact: tuple[Any, ...] = tuple(scaled(int(new)) for new in listed)
        if bound and isinstance(bound.given, tuple):  # the user wrote HEIGHTxWIDTH
            exact = bound.given
        if bound and exact:
            for size in exact:
                if any(fails_to_build(config, side) for side in size):
                    raise bound.error(f"this model cannot be built at {size}. Use {rule}")
            return exact
        # Enlarging an image past its size in the records adds cost and no detail.
        max_pixels = max(self.problem.data.mean_pixels, height * width)
        sizes = {scaled(rule.nearest(height * ratio)) for ratio in _HEIGHT_FACTORS}
        sizes = {size for size in sizes if size.pixels <= max_pixels} | {self.configured}
        if heights.low:
            sizes.add(scaled(rule.nearest(math.ceil(heights.low / rule.step) * rule.step)))
        if heights.high < math.inf:
            sizes.add(scaled(rule.nearest(heights.high // rule.step * rule.step)))
        allowed = sorted(size for size in sizes if (size.height or 0) in heights)
        if bound and not allowed:
            raise bound.error(
                f"this range holds no multiple of {rule.step} from {rule.smallest} up. Widen it, or give one size"
            )
        return tuple(allowed)

    def competes(self, value: Size) -> bool:
        """Return False for a lower size that makes many boxes tiny, unless the user listed it."""
        is_listed = value.height in self.problem.bounds.range(self.name).values
        pixels = self.problem.framing.image_pixels
        is_tiny = self.problem.data.makes_boxes_tiny(pixels(value), pixels(self.configured))
        return is_listed or value.pixels >= self.first.pixels or not is_tiny

    def start(self, candidate: Candidate) -> Move:
        return self.moved(candidate, self.first), WITHIN_BOUNDS

    def neighbours(self, value: Size) -> Iterator[list[Size]]:
        """Yield the highest resolution first, as a large change is easiest to tell from noise."""
        if self.problem.bounds.range(self.name).values:
            yield from ([size] for size in reversed(self.domain) if size != value)
            return
        yield [size for size in reversed(self.domain) if size.pixels > value.pixels]
        lower = [size for size in self.domain if size.pixels < value.pixels]
        yield list(filter(self.competes, lower[-1:]))

    def notes(self) -> Iterator[str]:
        config = self.problem.config
        resizer, rule = family.resizer_path(config), size_rule(config)
        if resizer is None:
            yield f"autotune does not know where {family.family_of(config)} keeps its resolution, so that is left as it is"
        elif family.size_paths(config) is None:
            yield f"{resizer[-1]} has no size that autotune can set, so the resolution is left as it is"
        elif rule.smallest == rule.largest:
            yield f"{family.extractor_type(config)} is made for one size, so the resolution is left as it is"
