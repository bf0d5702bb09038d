"""Defines the knob for the size of the anchors."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

from autotune.core.candidate import Size
from autotune.core.generation import Generation
from autotune.core.units import significant
from autotune.pipeline import anchors
from autotune.pipeline.document import Document, FieldPath
from autotune.space import anchor_matches
from autotune.space.knob import Knob
from autotune.space.knobs.resolution import Resolution


class AnchorScale(Knob):
    """Tunes the config's smallest anchor scale. The other anchor scales change in proportion."""

    name, order, is_tried, value_type = "anchor_scale", 15, True, float
    on_by_default = False  # It is searched only if `asked`.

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
            config = config.set(path, significant(config.get(path) * factor, 4))
        return config.set(paths[0], value)

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        return anchors.scale_paths(config)

    @cached_property
    def domain(self) -> tuple[float | None, ...]:
        if self.bound:
            if self.configured is None:
                raise self.bound.error("this model has no anchors to scale. Leave it out")
            values = self.bound.values(float, self.configured)
            if min(values) <= 0:
                raise self.bound.error(
                    f"a scale must be above 0. This config's is {self.configured:g}"
                )
            return values
        if self.configured is None or not self.seeks_accuracy:
            return (self.configured,)
        resolution = self._resolution
        sizes = resolution.first, *filter(resolution.competes, resolution.domain)
        return tuple(dict.fromkeys((self.configured, *map(self.suited_to, sizes), *self._guesses)))

    @cached_property
    def _resolution(self) -> Resolution:
        return Resolution(self.problem)

    @cached_property
    def _guesses(self) -> tuple[float | None, ...]:
        """Return the scale to try first and the best-matching one, at the starting resolution."""
        size = self._resolution.first
        return self.suited_to(size), self._scaled(self._best_factor(size))

    def neighbours(self, value: float) -> Iterator[Sequence[float | None]]:
        others = self.domain if self.named else dict.fromkeys(self._guesses)
        return ([other] for other in others if other != value)

    def suited_to(self, size: Size) -> float | None:
        """Return the scale at which the anchors match the training boxes, at this resolution."""
        return self.configured and self._scaled(
            anchor_matches.to_try_first(self._best_factor(size))
        )

    @cached_property
    def _best_factor(self) -> Callable[[Size], float]:
        """Return a cached `best_factor`, which the search needs for every candidate, many times."""
        return cache(partial(anchor_matches.best_factor, self.problem))

    def _scaled(self, factor: float) -> float:
        return float(self.configured if factor == 1 else significant(self.configured * factor, 4))

    @property
    def asked(self) -> bool:
        return self.named or (len(self.domain) > 1 and self._guesses[0] != self.configured)
