"""What the plots show, apart from how it is drawn."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.result import Result
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import GIB
from autotune.report import candidates
from autotune.report.candidates import Probed

SAME_COST = 0.03

_UNTUNED_RATES = (Stage.FIT, Stage.SPEED, Stage.CONFIRM)
_CLOCK_ROUNDING_SECONDS = 0.02


class Mark(StrEnum):
    """In the order of drawing."""

    UNSCORED = "not scored"
    STOPPED = "a shorter probe"
    SCORED = "probed in full"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out of memory"
    BASELINE = "your config"
    WINNER = "winner"


@dataclass(frozen=True)
class Point:
    """`y` is None where nothing was measured. Only those `in_full` can be on a Pareto front."""

    mark: Mark
    number: int
    x: float
    y: float | None
    in_full: bool = False


def _marks(one: Probed, full_images: int | None) -> list[Mark]:
    """One that failed shows that, whoever's it is. One that only crashed shows nothing."""
    whose = [Mark.BASELINE] * one.is_baseline + [Mark.WINNER] * one.is_winner
    if one.failure:
        diverged = one.failure.measured.outcome is Outcome.DIVERGED
        return [Mark.DIVERGED if diverged else Mark.OUT_OF_MEMORY, *whose]
    if whose:
        return whose
    if one.score:
        return [Mark.SCORED if one.score.images == full_images else Mark.STOPPED]
    return [Mark.UNSCORED] if one.trial and one.trial.measured.ok else []


def peak_gib(result: Result, trial: Trial) -> float | None:
    peak = result.peak_bytes(trial)
    return peak / GIB if peak else None


def limit_gib(result: Result) -> float:
    return (result.machine.gpu_limit_bytes or result.machine.host_limit_bytes) / GIB


def accuracy(result: Result, against_memory: bool) -> list[Point]:
    """Each candidate's AP against its probe's peak or its throughput."""
    points, full = [], candidates.full_images(result)
    for one in candidates.probed(result):
        if against_memory:
            x = peak_gib(result, one.trial) if one.trial else None
        else:
            x = timing.value if (timing := candidates.throughput(result, one.candidate)) else None
        number = one.trial.number if one.trial else -1
        in_full = bool(one.score and one.score.images == full and not one.failure)
        marks = [mark for mark in _marks(one, full) if mark is not Mark.UNSCORED]
        points += [Point(mark, number, x, one.ap, in_full) for mark in marks] if x else []
    return points


def pareto_front(points: Iterable[Point], less_is_better: bool) -> list[Point]:
    """Of those probed in full, the ones that no other beats in both AP and cost, the cheapest first.

    Probes of one shape differ a little in cost by chance, which earns no place on the front.
    """
    front: list[Point] = []
    cheapest_alike = math.nan
    for point in sorted(points, key=lambda p: (p.x if less_is_better else -p.x, -(p.y or 0))):
        if point.in_full and (not front or (point.y or 0) > (front[-1].y or 0)):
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
    """Peaks are those of fresh processes, and throughput the median of those that ran alone."""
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
            if trial.alone and trial.measured.images_per_second:
                speeds.setdefault(batch, []).append(trial.measured.images_per_second)
        medians = {batch: statistics.median(speeds[batch]) for batch in sorted(speeds)}
        yield BatchCurve(resolution, dict(sorted(peaks.items())), medians, killed)


@dataclass(frozen=True)
class Rate:
    mark: Mark
    learning_rate: float
    epsilon: float | None
    ap: float | None


@dataclass(frozen=True)
class Sweep:
    """One optimizer's rates, each with its AP after `images`."""

    optimizer: Optimizer
    images: int | None
    rates: tuple[Rate, ...]


def sweeps(result: Result) -> Iterator[Sweep]:
    """Of each optimizer that was tried at several rates or epsilons."""
    everyone, full = candidates.probed(result), candidates.full_images(result)
    for optimizer in dict.fromkeys(one.candidate.optimizer for one in everyone):
        sweep = _sweep(optimizer, [o for o in everyone if o.candidate.optimizer is optimizer], full)
        telling = (r for r in sweep.rates if r.ap is not None or r.mark is Mark.DIVERGED)
        if len({(rate.learning_rate, rate.epsilon) for rate in telling}) > 1:
            yield sweep


def _sweep(optimizer: Optimizer, own: list[Probed], full_images: int | None) -> Sweep:
    """Most that differ in rate and epsilon alone, and every divergence, the baseline and the winner."""

    def rest(one: Probed) -> Candidate:
        return one.candidate.but(learning_rate=0.0, epsilon=None, buffers=None, schedule=None)

    # The winner first, so that its own rivals are drawn where another setting has as many.
    scored = sorted((one for one in own if one.score), key=lambda one: not one.is_winner)
    usual = statistics.mode(map(rest, scored)) if scored else None
    reached = Counter(s.images for one in scored if rest(one) == usual for s in one.scores)
    images = max(reached, key=lambda rung: (reached[rung], rung), default=None)
    rates = []
    for one in own:
        ap = one.ap_after(images)
        for mark in _marks(one, full_images):
            is_dot = mark in (Mark.SCORED, Mark.STOPPED) and rest(one) == usual and ap is not None
            if is_dot or mark in (Mark.DIVERGED, Mark.BASELINE, Mark.WINNER):
                rates.append(Rate(mark, one.candidate.learning_rate, one.candidate.epsilon, ap))
    return Sweep(optimizer, images, tuple(rates))


def loss_curves(result: Result) -> Iterator[tuple[Mark, list[int], list[float]]]:
    """One for each candidate, against the images seen."""
    full = candidates.full_images(result)
    for one in candidates.probed(result):
        marks, trial, batch = _marks(one, full), one.failure or one.trial, one.candidate.batch_size
        if marks and trial and (trial.stage not in _UNTUNED_RATES or one.is_winner):
            curve = [(s * batch, loss) for s, loss in trial.measured.loss_curve if (loss or 0) > 0]
            if curve[1:]:
                yield marks[-1], [seen for seen, _ in curve], [loss or 0 for _, loss in curve]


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
    NO_TRIAL = "outside trials"


@dataclass(frozen=True)
class Span:
    row: str
    activity: Activity
    start_seconds: float
    seconds: float


def _rows(trials: list[Trial]) -> list[str]:
    """A row for each stage, or else for each driver and each trial that it ran beside others."""
    ends: dict[int, list[float]] = {}
    places = []
    for trial in trials:
        lanes, start = ends.setdefault(trial.driver, []), trial.started_seconds
        free = (i for i, end in enumerate(lanes) if end <= start + _CLOCK_ROUNDING_SECONDS)
        lane = next(free, len(lanes))
        lanes[lane : lane + 1] = [trial.ended_seconds or start]
        places.append((trial.driver, lane + 1))
    several = len(ends) > 1, any(lanes[1:] for lanes in ends.values())
    names = (zip(("driver", "worker"), place, several, strict=True) for place in places)
    rows = (", ".join(f"{what} {n}" for what, n, differs in own if differs) for own in names)
    return [row or trial.stage for row, trial in zip(rows, trials, strict=True)]


def timeline(result: Result) -> Iterator[Span]:
    trials = sorted(result.trials, key=lambda trial: trial.started_seconds)
    for trial, row in zip(trials, _rows(trials), strict=True):
        start, measured = trial.started_seconds, trial.measured
        parts = {
            Activity.STARTING: measured.startup_seconds,
            Activity.TRAINING: measured.train_seconds or 0.0,
            Activity.SCORING: None,
        }
        for activity, own in parts.items():
            left = trial.ended_seconds - start if trial.ended_seconds else own or 0.0
            if (seconds := left if own is None else min(own, left)) > 0:
                yield Span(row, activity, start, seconds)
                start += seconds


def shares(result: Result) -> dict[Activity, float]:
    """Of the wall clock, adding up to 1. Trials that overlap have equal parts of each moment."""
    edges = sorted(
        (moment, change, span.activity)
        for span in timeline(result)
        for moment, change in ((span.start_seconds, 1), (span.start_seconds + span.seconds, -1))
    )
    seconds = dict.fromkeys(Activity, 0.0)
    running: Counter[Activity] = Counter()
    for (now, change, activity), (then, *_) in itertools.pairwise(edges):
        running[activity] += change
        for doing, count in (+running).items():
            seconds[doing] += (then - now) * count / running.total()
    seconds[Activity.NO_TRIAL] = max(0.0, result.elapsed_seconds - sum(seconds.values()))
    return {activity: own / (sum(seconds.values()) or 1) for activity, own in seconds.items()}


def share_in_steps(result: Result) -> float:
    return shares(result)[Activity.TRAINING]


def percents(result: Result) -> dict[Activity, int]:
    """The shares, rounded so that they add up to 100."""
    sums = [
        round(100 * part) for part in itertools.accumulate(shares(result).values(), initial=0.0)
    ]
    return {doing: b - a for doing, (a, b) in zip(Activity, itertools.pairwise(sums), strict=True)}
