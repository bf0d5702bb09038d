"""What things will take in seconds, from what they have taken so far."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from autotune.core.candidate import Shape
from autotune.core.trial import Stage, Trial
from autotune.search.loops import TF2, Loop

_CLOSING_SECONDS = 6.0  # writing the files and the plots
_CLOSING_SHARE = 0.004
_CONFIRMING_SHARE = 0.04
_LEAST_CONFIRMING_STEPS = 4
_ENOUGH_CONFIRMING_STEPS = 100
_INFERENCE_SPEEDUP = 1.5
_UNKNOWN_START_SECONDS = 15.0
# From 128 to 256 pixels, a small SSD's time for an image grew by a power of 0.57 to 0.7 of the area.
_TIME_PER_PIXELS_POWER = 0.7


@dataclass(frozen=True)
class Budget:
    seconds: float
    started: float
    clock: Callable[[], float] = time.monotonic

    @property
    def elapsed(self) -> float:
        return self.clock() - self.started

    @property
    def left(self) -> float:
        """For trials: time to write the results is already taken off."""
        return self.seconds * (1 - _CLOSING_SHARE) - _CLOSING_SECONDS - self.elapsed


@dataclass
class Costs:
    budget: Budget
    loop: Loop = TF2
    _steady: dict[Shape, tuple[float, float]] = field(default_factory=dict)  # images, seconds
    _cold_starts: dict[Shape, float] = field(default_factory=dict)

    def learn_from(self, trial: Trial) -> None:
        measured, shape = trial.measured, trial.candidate.shape
        if trial.stage is Stage.CONFIRM:
            return
        if measured.images_per_second and measured.train_seconds:
            images, seconds = self._steady.get(shape, (0.0, 0.0))
            self._steady[shape] = (
                images + measured.images_per_second * measured.train_seconds,
                seconds + measured.train_seconds,
            )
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

    def scoring(self, shape: Shape, held_out_images: int) -> float:
        return 1 + self.training(shape, 64 + held_out_images / _INFERENCE_SPEEDUP)

    def cold_start(self, shape: Shape) -> float:
        """The graph is unrolled for each image, so a part of the start grows with the batch."""
        if not self._cold_starts:
            return _UNKNOWN_START_SECONDS
        return statistics.median(
            seconds * (0.75 + 0.25 * shape.batch_size / known.batch_size)
            for known, seconds in self._cold_starts.items()
        )

    def confirming_steps(self, shape: Shape) -> float:
        least = self.training(shape, _LEAST_CONFIRMING_STEPS * shape.batch_size)
        return max(least, 10.0, _CONFIRMING_SHARE * self.budget.seconds)

    def affordable_confirming_steps(self, shape: Shape) -> float:
        """More, where time is left over and a slow model would otherwise show too few steps."""
        spare = self.budget.left - self.least_confirmation(shape) - self.evaluation(shape)
        enough = self.training(shape, _ENOUGH_CONFIRMING_STEPS * shape.batch_size)
        return max(self.confirming_steps(shape), min(enough, spare / 2))

    def least_confirmation(self, shape: Shape) -> float:
        return self.loop.starts * self.cold_start(shape) + self.training(
            shape, _LEAST_CONFIRMING_STEPS * shape.batch_size
        )

    def confirmation(self, shape: Shape) -> float:
        return self.loop.starts * self.cold_start(shape) + self.confirming_steps(shape)

    def evaluation(self, shape: Shape) -> float:
        return self.loop.evaluation_starts * self.cold_start(shape)


def _distance(a: Shape, b: Shape) -> tuple[float, float]:
    return abs(math.log(a.pixels / b.pixels)), abs(math.log(a.batch_size / b.batch_size))
