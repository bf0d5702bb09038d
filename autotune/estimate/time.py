"""What things will take in seconds, from what they have taken so far."""

import math
import statistics
from collections.abc import Iterable

from autotune.core.candidate import Shape
from autotune.core.trial import Stage, Trial

_INFERENCE_SPEEDUP = 1.5
_BATCH_NORM_IMAGES = 64
_UNKNOWN_START_SECONDS = 15.0
# From 128 to 256 pixels, a small SSD's time for an image grew by a power of 0.57 to 0.7 of the area.
_TIME_PER_PIXELS_POWER = 0.7


class TimeEstimate:
    """Confirmations do not count, so a length that follows from the speed stays as it was confirmed."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self._steady: dict[Shape, tuple[float, float]] = {}  # images, seconds
        self._cold_starts: dict[Shape, float] = {}
        for trial in (trial for trial in trials if trial.stage is not Stage.CONFIRM):
            measured, shape = trial.measured, trial.candidate.shape
            if measured.images_per_second and measured.train_seconds:
                images, seconds = self._steady.get(shape, (0.0, 0.0))
                images += measured.images_per_second * measured.train_seconds
                self._steady[shape] = images, seconds + measured.train_seconds
            if measured.cold_start_seconds:
                self._cold_starts[shape] = measured.cold_start_seconds

    def images_per_second(self, shape: Shape) -> float | None:
        """For a new shape, a guess from the nearest one: its own first steps put that right."""
        if not self._steady:
            return None
        nearest = min(self._steady, key=lambda known: _distance(known, shape))
        images, seconds = self._steady[nearest]
        return images / seconds * math.pow(nearest.pixels / shape.pixels, _TIME_PER_PIXELS_POWER)

    def training(self, shape: Shape, images: float) -> float:
        return images / (self.images_per_second(shape) or math.inf)

    def steps(self, shape: Shape, count: float) -> float:
        return self.training(shape, count * shape.batch_size)

    def scoring(self, shape: Shape, held_out_images: int) -> float:
        return 1 + self.training(shape, _BATCH_NORM_IMAGES + held_out_images / _INFERENCE_SPEEDUP)

    def cold_start(self, shape: Shape) -> float:
        """The graph is unrolled for each image, so a part of the start grows with the batch."""
        if not self._cold_starts:
            return _UNKNOWN_START_SECONDS
        return statistics.median(
            seconds * (0.75 + 0.25 * shape.batch_size / known.batch_size)
            for known, seconds in self._cold_starts.items()
        )


def _distance(a: Shape, b: Shape) -> tuple[float, float]:
    return abs(math.log(a.pixels / b.pixels)), abs(math.log(a.batch_size / b.batch_size))
