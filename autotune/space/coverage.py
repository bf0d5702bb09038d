"""How well a config's anchors match the scanned boxes, and which scale would match more."""

import math
from dataclasses import dataclass
from functools import cached_property

from autotune.core.candidate import Shape, Size
from autotune.pipeline import anchors
from autotune.space.problem import Problem

_FACTORS = (0.25, 0.35, 0.5, 0.7, 1.4, 2.0)
# Shares of all boxes, chosen and not fitted. Gains closer than the first count as equal.
_SLIGHT_GAIN, _CLEAR_GAIN = 0.05, 0.15


@dataclass(frozen=True)
class Coverage:
    """With the model's input at `size`."""

    problem: Problem
    size: Size

    def at(self, factor: float) -> float:
        """The share of the boxes that are matched, with the anchors scaled by `factor`."""
        config, framing, shape = self.problem.config, self.problem.framing, Shape(1, *self.size)
        height, width = framing.image_size(shape)
        side = min(side or 1 for side in framing.tensor(shape).size)
        shapes = self.problem.data.box_shapes
        boxes = {(tall * height, wide * width): count for (tall, wide), count in shapes.items()}
        return anchors.coverage(anchors.anchors_of(config, side, factor), boxes)

    @cached_property
    def best_factor(self) -> float:
        """Of those that match nearly the most boxes, the mildest."""
        if not anchors.scale_paths(self.problem.config):
            return 1.0
        covered = {factor: self.at(factor) for factor in (1.0, *_FACTORS)}
        good = (f for f in covered if covered[f] >= max(covered.values()) - _SLIGHT_GAIN)
        return min(good, key=lambda factor: abs(math.log(factor)))

    @cached_property
    def is_poor(self) -> bool:
        return self.best_factor != 1 and self.at(self.best_factor) - self.at(1) >= _CLEAR_GAIN

    @property
    def boxes_are_small(self) -> bool:
        return self.is_poor and self.best_factor < 1
