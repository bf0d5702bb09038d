"""The size of the anchors: the config's smallest scale, which its other scales follow."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.generation import Generation
from autotune.pipeline import anchors
from autotune.pipeline.document import Document, FieldPath
from autotune.space.coverage import Coverage
from autotune.space.knob import HeadStart, Knob
from autotune.space.knobs.resolution import Resolution

# Small anchors lie far apart for their size, so few match each box. On the chess pieces half the scale
# gained, and a third, which matches more of the boxes, did not.
_FIRST_FACTOR = 0.5


def _rounded(scale: float) -> float:
    return float(f"{scale:.4g}")


class AnchorScale(Knob):
    name, order, activity, takes = "anchor_scale", 15, "Trying anchor sizes", float
    on_by_default = False

    @staticmethod
    def read(config: Document, generation: Generation) -> float | None:
        paths = anchors.scale_paths(config)
        return config.get(paths[0]) if paths and 0 < config.get(paths[0]) < math.inf else None

    @staticmethod
    def write(config: Document, value: float | None) -> Document:
        paths = anchors.scale_paths(config)
        if value is None or not paths or config.get(paths[0]) in (0, value):
            return config
        factor = value / config.get(paths[0])
        for path in paths[1:]:
            config = config.set(path, _rounded(config.get(path) * factor))
        return config.set(paths[0], value)

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        return anchors.scale_paths(config)

    @cached_property
    def domain(self) -> tuple[float | None, ...]:
        if self.wanted:
            if self.users is None:
                raise self.wanted.error("this model has no anchors to scale. Leave it out")
            values = self.wanted.values(float, self.users)
            if min(values) <= 0:
                raise self.wanted.error(f"a scale is above 0. This config's is {self.users:g}")
            return values
        if self.users is None or not self.offers or self._coverage.best_factor == 1:
            return (self.users,)
        best = self._coverage.best_factor
        factors = dict.fromkeys((max(best, _FIRST_FACTOR), best))
        return self.users, *(_rounded(self.users * factor) for factor in factors)

    @cached_property
    def _coverage(self) -> Coverage:
        return Resolution(self.problem).coverage

    @property
    def asked(self) -> bool:
        return self.named or (len(self.domain) > 1 and self._coverage.is_poor)

    def by_recipe(self, candidate: Candidate, values: Mapping[str, Any]) -> Candidate | None:
        """Only smaller ones are recorded, and where the boxes do not call for them they did harm."""
        new_heads = self.problem.config.get(("train_config", "fine_tune_checkpoint_type")) != "full"
        called_for = new_heads and self.asked and self._coverage.best_factor < 1
        return self.moved(candidate, self.domain[1]) if called_for else None

    def head_start(self, new: float | None, old: float | None) -> HeadStart:
        # At half the size, BCCD's probes lose 0.05 to 0.16 and its whole training gains 0.02.
        return HeadStart(bool(new and old and new > old))

    def describe(self, value: float) -> str:
        new, old = self._coverage.at(value / self.users), self._coverage.at(1)
        return f"these anchors, which match {new:.0%} of your boxes where yours match {old:.0%}"
