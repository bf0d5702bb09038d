"""Predict how long starting, training and scoring will take, from a search's trials so far."""

import math
import statistics
from collections.abc import Iterable, Iterator

from autotune.core.candidate import Shape
from autotune.core.trial import Stage, Trial

_INFERENCE_SPEEDUP = 1.5  # how many times faster inference is than training, per image
_BATCH_NORM_IMAGES = 64  # to estimate batch-norm statistics before each score
_UNKNOWN_START_SECONDS = 15.0
# From 128 to 256 pixels, a small SSD's time per image grew as its area to a power of 0.57 to 0.7.
_AREA_POWER = 0.7
# Parallel workers overlap their start-ups and scoring, so they pay off at this share of solo speed.
_WORTH_SHARING = 0.9
# With the same CPU kernels, the real training loop has run at 50% to 100% of a probe's speed.
_SLOWEST_LOOP_RATIO = 0.5


class TimeEstimate:
    """Predicts seconds for a worker that has the machine to itself.

    When `slots` workers share the machine, each takes about `slowdown` times as long. `slowdown`
    is good enough for planning, but reports must not show it as a measurement.
    """

    def __init__(self, trials: Iterable[Trial], slots: int = 1) -> None:
        trials = list(trials)
        sums: dict[tuple[bool, Shape], tuple[float, float]] = {}  # images, seconds
        self._cold_starts: list[tuple[Shape, float]] = []
        scorings: dict[Shape, list[tuple[float, bool]]] = {}
        for trial in (trial for trial in trials if trial.stage is not Stage.CONFIRM):
            measured, shape = trial.measured, trial.candidate.shape
            # A memory test lasts seconds, so its speed depends on what other workers did just then.
            is_unreliable = trial.stage is Stage.FIT and not trial.alone
            if measured.images_per_second and measured.train_seconds and not is_unreliable:
                images, seconds = sums.get((trial.alone, shape), (0.0, 0.0))
                images += measured.images_per_second * measured.train_seconds
                sums[trial.alone, shape] = images, seconds + measured.train_seconds
            if measured.cold_start_seconds:
                self._cold_starts.append((shape, measured.cold_start_seconds))
            if measured.scoring_seconds:
                scorings.setdefault(shape, []).append((measured.scoring_seconds, trial.alone))
        shared: dict[Shape, float] = {}
        self.alone: dict[Shape, float] = {}  # measured images per second
        for (alone, shape), (images, seconds) in sums.items():
            (self.alone if alone else shared)[shape] = images / seconds
        ratios = [self.alone[shape] / shared[shape] for shape in shared.keys() & self.alone]
        self.slowdown = statistics.geometric_mean(ratios or [math.sqrt(slots)])
        self._speeds = {s: speed * self.slowdown for s, speed in shared.items()} | self.alone
        self._comparable_speeds = self._speeds if ratios else self.alone or self._speeds
        self.sharing_pays = slots > max(1, _WORTH_SHARING * self.slowdown)
        self.loop_ratio = next(self._loop_ratios(trials), _SLOWEST_LOOP_RATIO)
        self._scorings = {
            shape: [seconds / (1 if alone else self.slowdown) for seconds, alone in timings]
            for shape, timings in scorings.items()
        }

    def _loop_ratios(self, trials: Iterable[Trial]) -> Iterator[float]:
        """Yield the real training loop's speed divided by a probe's, for each timing of that loop."""
        for trial in trials:
            loop_speed = trial.measured.images_per_second
            probe_speed = self.comparable_speed(trial.candidate.shape)
            is_timing_run = trial.stage is Stage.CONFIRM and trial.first_step is None
            if is_timing_run and loop_speed and probe_speed:
                yield loop_speed / probe_speed

    def images_per_second(self, shape: Shape) -> float | None:
        """Return a shape's speed. For one that has not run, scale the nearest shape's by area."""
        return _speed_of(shape, self._speeds)

    def comparable_speed(self, shape: Shape) -> float | None:
        """Return a shape's speed, mixing solo and shared trials only if `slowdown` was measured."""
        return _speed_of(shape, self._comparable_speeds)

    def training(self, shape: Shape, images: float) -> float:
        return images / (self.images_per_second(shape) or math.inf)

    def steps(self, shape: Shape, count: float) -> float:
        return self.training(shape, count * shape.batch_size)

    def scoring(self, shape: Shape, validation_images: int, slowest: bool = False) -> float:
        """Return the seconds of a shape's latest or slowest scoring. A worker's first one is slow."""
        if not self._scorings:
            images = _BATCH_NORM_IMAGES + validation_images / _INFERENCE_SPEEDUP
            return 1 + self.training(shape, images)
        nearest = min(self._scorings, key=lambda known: _distance(known, shape))
        seconds = max(self._scorings[nearest]) if slowest else self._scorings[nearest][-1]
        return seconds * self.training(shape, 1) / self.training(nearest, 1)

    def cold_start(self, shape: Shape) -> float:
        """Return a new worker's start-up time. Part of it is tracing, which grows with the batch.

        The median is used, so that a start-up which other work slowed down counts little.
        """
        if not self._cold_starts:
            return _UNKNOWN_START_SECONDS
        return statistics.median(
            seconds * (0.75 + 0.25 * shape.batch_size / known.batch_size)
            for known, seconds in self._cold_starts
        )


def _speed_of(shape: Shape, speeds: dict[Shape, float]) -> float | None:
    if shape in speeds or not speeds:
        return speeds.get(shape)
    nearest = min(speeds, key=lambda known: _distance(known, shape))
    return speeds[nearest] * math.pow(nearest.pixels / shape.pixels, _AREA_POWER)


def _distance(a: Shape, b: Shape) -> tuple[float, float]:
    return abs(math.log(a.pixels / b.pixels)), abs(math.log(a.batch_size / b.batch_size))
