"""Measures how many training boxes a config's anchors match, and finds a scale that matches more."""

import math
from dataclasses import dataclass
from functools import cached_property

from autotune.core.candidate import Shape, Size
from autotune.pipeline import anchors
from autotune.space.problem import Problem

_FACTORS = (0.25, 0.35, 0.5, 0.7, 1.4, 2.0)
# Small anchors lie far apart for their size, so few match each box. On the chess data half the scale
# raised the AP, and a third did not.
_LEAST_FIRST_FACTOR = 0.5
# These are fractions of all boxes, chosen by judgement. Gains within the first count as equal.
_SLIGHT_GAIN, _CLEAR_GAIN = 0.05, 0.15


@dataclass(frozen=True)
class Coverage:
    """Describes how well the anchors match the boxes when the model's input has this `size`."""

    problem: Problem
    size: Size

    @cached_property
    def _boxes(self) -> dict[tuple[float, float], int]:
        height, width = self.problem.framing.image_size(Shape(1, *self.size))
        shapes = self.problem.data.box_shapes
        return {(tall * height, wide * width): count for (tall, wide), count in shapes.items()}

    def _anchors(self, factor: float) -> list[anchors.Anchor]:
        if not anchors.scale_paths(self.problem.config):
            return []
        side = min(side or 1 for side in self.problem.framing.tensor(Shape(1, *self.size)).size)
        return anchors.anchors_of(self.problem.config, side, factor)

    def at(self, factor: float) -> float:
        """Return the fraction of boxes that are matched when the anchors are scaled by `factor`."""
        return anchors.coverage(self._anchors(factor), self._boxes)

    @cached_property
    def best_factor(self) -> float:
        """Return the scale factor nearest to 1 among those that match nearly the most boxes."""
        covered = {factor: self.at(factor) for factor in (1.0, *_FACTORS)}
        good = (f for f in covered if covered[f] >= max(covered.values()) - _SLIGHT_GAIN)
        return min(good, key=lambda factor: abs(math.log(factor)))

    @property
    def first_factor(self) -> float:
        """Return the scale factor to try first."""
        return max(self.best_factor, _LEAST_FIRST_FACTOR)

    @cached_property
    def is_poor(self) -> bool:
        """Say whether another anchor scale would match clearly more boxes."""
        return self.best_factor != 1 and self.at(self.best_factor) - self.at(1) >= _CLEAR_GAIN
