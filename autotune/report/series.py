"""What the plots show, apart from how it is drawn."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from autotune.core.candidate import Candidate
from autotune.core.result import Result
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import GIB

SAME_COST = 0.03

_UNTUNED_RATES = (Stage.FIT, Stage.SPEED, Stage.CONFIRM)


class Mark(StrEnum):
    """In the order of drawing."""

    UNSCORED = "not scored"
    STOPPED = "stopped early"
    SCORED = "probed in full"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out of memory"
    BASELINE = "your config"
    WINNER = "winner"


@dataclass(frozen=True)
class Point:
    mark: Mark
    number: int
    x: float
    y: float


def marks_of(result: Result, trial: Trial) -> list[Mark]:
    """A trial that failed shows that, whoever's it is. One that only crashed shows nothing."""
    outcome = trial.measured.outcome
    named = {Mark.BASELINE: result.baseline, Mark.WINNER: result.winner}
    whose = [mark for mark, own in named.items() if own and own.number == trial.number]
    if outcome.out_of_memory:
        return [Mark.OUT_OF_MEMORY, *whose]
    if outcome is Outcome.DIVERGED:
        return [Mark.DIVERGED, *whose]
    if whose or outcome not in (Outcome.OK, Outcome.PRUNED):
        return whose
    return [Mark.SCORED if trial.scored_in_full else Mark.STOPPED if trial.score else Mark.UNSCORED]


def peak_gib(result: Result, trial: Trial) -> float | None:
    peak = result.peak_bytes(trial)
    return peak / GIB if peak else None


def limit_gib(result: Result) -> float:
    return (result.machine.gpu_limit_bytes or result.machine.host_limit_bytes) / GIB


def accuracy(result: Result, against_memory: bool) -> list[Point]:
    """AP against a probe's peak or its throughput. Without a score, a trial lies at 0."""
    any_scored = any(trial.score for trial in result.trials)
    return [
        Point(mark, trial.number, x, trial.ap or 0.0)
        for trial in result.trials
        if (x := peak_gib(result, trial) if against_memory else trial.measured.images_per_second)
        for mark in marks_of(result, trial)
        if not (any_scored and mark is Mark.UNSCORED)
    ]


def pareto_front(result: Result, points: Iterable[Point], less_is_better: bool) -> list[Point]:
    """Of those probed in full, the ones that no other beats in both AP and cost, the cheapest first.

    Probes of one shape differ a little in cost by chance, which earns no place on the front.
    """
    full = {trial.number for trial in result.trials if trial.scored_in_full}
    front: list[Point] = []
    cheapest_alike = math.nan
    for point in sorted(points, key=lambda p: (p.x if less_is_better else -p.x, -p.y)):
        if point.number in full and (not front or point.y > front[-1].y):
            if math.isclose(point.x, cheapest_alike, rel_tol=SAME_COST):
                front.pop()
            else:
                cheapest_alike = point.x
            front.append(point)
    return front


@dataclass(frozen=True)
class BatchCurve:
    """At one resolution, each keyed by the batch size."""

    resolution: str
    peak_gib: dict[int, float]
    images_per_second: dict[int, float]
    out_of_memory_gib: dict[int, float]


def batch_curves(result: Result) -> Iterator[BatchCurve]:
    """Peaks are those of fresh processes, and throughput the median of the shape's probes."""
    probes = [trial for trial in result.trials if trial.stage is not Stage.CONFIRM]
    sizes = {trial.candidate.shape.resolution: trial.candidate.shape.pixels for trial in probes}
    for resolution in sorted(sizes, key=sizes.__getitem__):
        peaks, killed = {}, {}
        speeds: dict[int, list[float]] = {}
        for trial in (t for t in probes if t.candidate.shape.resolution == resolution):
            batch, peak = trial.candidate.batch_size, peak_gib(result, trial)
            if trial.measured.outcome.out_of_memory:
                killed[batch] = peak or limit_gib(result)
            elif peak and trial.stage is Stage.FIT and trial.measured.ok:
                peaks[batch] = peak
            if trial.measured.images_per_second:
                speeds.setdefault(batch, []).append(trial.measured.images_per_second)
        medians = {batch: statistics.median(speeds[batch]) for batch in sorted(speeds)}
        yield BatchCurve(resolution, dict(sorted(peaks.items())), medians, killed)


@dataclass(frozen=True)
class Rate:
    """`early_ap` is the first rung's, which every scored probe has."""

    mark: Mark
    learning_rate: float
    epsilon: float | None
    early_ap: float | None


def rates(result: Result) -> list[Rate]:
    """The probes that differ in rate and epsilon alone, every divergence, baseline and winner."""

    def rest(trial: Trial) -> Candidate:
        return trial.candidate.but(learning_rate=0.0, epsilon=None)

    def rate(mark: Mark, trial: Trial) -> Rate:
        early = trial.measured.scores[0].ap if trial.score else None
        return Rate(mark, trial.candidate.learning_rate, trial.candidate.epsilon, early)

    scored = [trial for trial in result.trials if trial.score]
    usual = statistics.mode(map(rest, scored)) if scored else None
    named = {Mark.BASELINE: result.baseline, Mark.WINNER: result.winner}
    return [
        *(
            rate(Mark.SCORED if t.scored_in_full else Mark.STOPPED, t)
            for t in scored
            if rest(t) == usual
        ),
        *(rate(Mark.DIVERGED, t) for t in result.trials if t.measured.outcome is Outcome.DIVERGED),
        *(rate(mark, trial) for mark, trial in named.items() if trial),
    ]


def loss_curves(result: Result) -> Iterator[tuple[Mark, list[int], list[float]]]:
    """Against the images seen."""
    for trial in result.trials:
        marks, batch = marks_of(result, trial), trial.candidate.batch_size
        curve = [
            (step * batch, loss) for step, loss in trial.measured.loss_curve if loss and loss > 0
        ]
        if marks and curve and (trial.stage not in _UNTUNED_RATES or Mark.WINNER in marks):
            yield marks[-1], [images for images, _ in curve], [loss for _, loss in curve]


def confirmation_memory(result: Result) -> tuple[list[float], list[float]]:
    """Of the last confirmation: seconds from its first step, and host memory in GiB."""
    last = next((t for t in reversed(result.trials) if t.stage is Stage.CONFIRM), None)
    if last is None or not last.measured.images_per_second or not last.measured.memory_curve:
        return [], []
    curve = last.measured.memory_curve
    step_seconds = last.candidate.batch_size / last.measured.images_per_second
    return [(step - curve[0][0]) * step_seconds for step, _ in curve], [b / GIB for _, b in curve]


class Activity(StrEnum):
    STARTING = "starting"
    TRAINING = "training steps"
    SCORING = "scoring and saving"


@dataclass(frozen=True)
class Span:
    row: str
    activity: Activity
    start_seconds: float
    seconds: float


def timeline(result: Result) -> Iterator[Span]:
    """A row for each stage, or for each driver where there were several."""
    several = len({trial.driver for trial in result.trials}) > 1
    for trial in sorted(result.trials, key=lambda trial: trial.started_seconds):
        start, measured = trial.started_seconds, trial.measured
        whole = (trial.ended_seconds or start) - start
        starting = whole if measured.startup_seconds is None else measured.startup_seconds
        training = measured.train_seconds or 0.0
        parts = (starting, training, whole - starting - training)
        for activity, seconds in zip(Activity, parts, strict=True):
            if seconds > 0:
                yield Span(
                    f"driver {trial.driver}" if several else trial.stage, activity, start, seconds
                )
                start += seconds


def share_in_steps(result: Result) -> float:
    """Of the wall clock. With several drivers it can pass 1."""
    training = sum(trial.measured.train_seconds or 0 for trial in result.trials)
    return training / result.elapsed_seconds if result.elapsed_seconds else 0.0
