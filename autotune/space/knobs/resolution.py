"""The size of the model's input."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from autotune.core.candidate import Candidate, Size
from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.core.result import Objective
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.sizes import fails_to_build, size_rule
from autotune.space.coverage import Coverage
from autotune.space.knob import ASKED, HeadStart, Knob, Move

_RATIOS = (0.25, 0.375, 0.5, 0.625, 0.75, 1.25, 1.5, 2.0)
_MORE_TINY_BOXES = 0.05  # the share of boxes that a lower resolution may add to the tiny ones


class Resolution(Knob):
    # Last, so that the other knobs are tuned where probes are cheapest.
    name, order, activity = "resolution", 90, "Trying resolutions"

    @staticmethod
    def read(config: Document, generation: Generation) -> Size:
        return Size(*family.size_of(config))

    @staticmethod
    def write(config: Document, value: Size) -> Document:
        return (
            family.with_size(config, value.height, value.width)
            if value.height and value.width
            else config
        )

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        return [
            *(family.size_paths(config) or ()),
            *(tie[0] for tie in family.tied_to_size(config)),
        ]

    @cached_property
    def domain(self) -> tuple[Size, ...]:
        sizes = self._sizes()
        nearest = self._nearest(sizes)
        return (nearest,) if self.problem.objective is Objective.THROUGHPUT else sizes

    @property
    def first(self) -> Size:
        return self._nearest(self.domain)

    @cached_property
    def coverage(self) -> Coverage:
        """Where the search starts, which `--resolution` may have moved."""
        return Coverage(self.problem, self.first)

    def _nearest(self, sizes: tuple[Size, ...]) -> Size:
        return min(sizes, key=lambda size: abs(math.log(size.pixels / self.users.pixels)))

    def _sizes(self) -> tuple[Size, ...]:
        config, heights = self.problem.config, self.problem.bounds.height
        height, width = self.users
        if height is None and heights.given:
            raise InputError.of(
                "--resolution is given, and this config's resizer has no size to set. Leave it out"
            )
        rule = size_rule(config)
        if height is None or (rule.smallest == rule.largest and not heights.given):
            return (self.users,)

        def scaled(new: int) -> tuple[int, int]:
            return new, new if width == height else rule.nearest(width * new / height)

        if listed := [int(own) for own in heights.values or [heights.low] * heights.pinned]:
            given = [(own, self.problem.bounds.width or scaled(own)[1]) for own in listed]
            for size in given:
                if any(fails_to_build(config, side) for side in size):
                    raise InputError.of(
                        f"this model cannot be built at --resolution {Size(*size)}. Use {rule}"
                    )
            return tuple(Size(*size) for size in given)
        # Enlarging an image past its stored size adds cost and no detail.
        most_pixels = max(self.problem.data.mean_pixels, height * width)
        sizes = {scaled(rule.nearest(height * ratio)) for ratio in _RATIOS}
        sizes = {size for size in sizes if math.prod(size) <= most_pixels} | {(height, width)}
        if heights.low:
            sizes.add(scaled(rule.nearest(math.ceil(heights.low / rule.step) * rule.step)))
        if heights.high < math.inf:
            sizes.add(scaled(rule.nearest(heights.high // rule.step * rule.step)))
        if allowed := sorted(size for size in sizes if size[0] in heights):
            return tuple(Size(*size) for size in allowed)
        raise InputError.of(
            f"no multiple of {rule.step} from {rule.smallest} up lies within --resolution. Widen it, or pin one size"
        )

    def competes(self, value: Size) -> bool:
        data = self.problem.data
        if value.height in self.problem.bounds.height.values:
            return True
        more_tiny = data.tiny_boxes(value.pixels) - data.tiny_boxes(self.users.pixels)
        return value.pixels >= self.first.pixels or more_tiny <= _MORE_TINY_BOXES * data.boxes

    def start(self, candidate: Candidate) -> Move:
        return self.moved(candidate, self.first), ASKED

    def by_recipe(self, candidate: Candidate, values: Mapping[str, Any]) -> Candidate | None:
        """Larger boxes gained nothing by it, and the same time does more as further steps."""
        own, most = candidate.resolution.pixels, values[self.name] ** 2
        higher = [size for size in self.domain if own < size.pixels <= most]
        called_for = higher and self.coverage.boxes_are_small
        return self.moved(candidate, higher[-1]) if called_for else None

    def neighbours(self, value: Size) -> Iterator[list[Size]]:
        """The highest comes first, as a long stride is clearest of the noise."""
        if self.problem.bounds.height.values:
            yield from ([size] for size in reversed(self.domain) if size != value)
            return
        yield [size for size in reversed(self.domain) if size.pixels > value.pixels]
        lower = [size for size in self.domain if size.pixels < value.pixels]
        yield list(filter(self.competes, lower[-1:]))

    def head_start(self, new: Size, old: Size) -> HeadStart:
        return HeadStart(new.pixels < old.pixels)

    def notes(self) -> Iterator[str]:
        config = self.problem.config
        resizer, rule = family.resizer_path(config), size_rule(config)
        if resizer is None:
            yield f"autotune does not know where {family.family_of(config)} keeps its resolution, so that is left as it is"
        elif family.size_paths(config) is None:
            yield f"{resizer[-1]} has no size that autotune can set, so the resolution is left as it is"
        elif rule.smallest == rule.largest:
            yield f"{family.extractor_type(config)} is made for one size, so the resolution is left as it is"
