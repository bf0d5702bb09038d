"""Compute the data that a search's plots show. plots.py draws it."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.result import Result
from autotune.core.trial import Outcome, Score, Stage, Trial
from autotune.core.units import GIB
from autotune.costs.latency import LatencyEstimate
from autotune.report import words
from autotune.report.candidates import CandidateSummary, length_of, median_of, summarize

_COST_NOISE = 0.03  # By chance, the speed or memory of equal probes differs by this fraction.
_CLOCK_ROUNDING_SECONDS = 0.02


class Mark(StrEnum):
    """A kind of point or line. The value is its legend entry."""

    UNSCORED = "not scored"
    SHORT = "trained for less time than the winner"
    FULL = "trained about as long as the winner, or longer"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "ran out of memory"
    BASELINE = "your config"
    WINNER = "winner"
    CONFIRMATION = "winner's confirmation run"


class Cost(StrEnum):
    """A measured cost of a trial. The value is its axis label.

    Sharing the machine slows a trial by a factor that varies with its batch size and resolution. So
    speeds measured while sharing and speeds measured alone are plotted on separate axes.
    """

    MEMORY = "Memory (GiB)"
    LATENCY = "Inference latency (ms)\non one CPU thread"
    SPEED_ALONE = "Training images/s\nwhen running alone"
    SPEED_SHARED = "Training images/s\nwhile sharing the machine"

    def of(self, result: Result, trials: Sequence[Trial]) -> float | None:
        """Return the median of this cost over one candidate's trials, in its axis label's unit."""
        if self is Cost.LATENCY:
            estimate = LatencyEstimate(result.trials, result.max_latency_seconds)
            seconds = estimate.seconds(trials[0].candidate) if trials else None
            return seconds and 1000 * seconds
        if self is Cost.MEMORY:
            return peak / GIB if (peak := median_of(map(result.peak_bytes, trials))) else None
        alone = self is Cost.SPEED_ALONE
        return median_of(t.measured.images_per_second for t in trials if t.alone == alone)


class Point(NamedTuple):
    """One candidate in a plot of AP. `ap` is None if the candidate was not scored."""

    mark: Mark
    x: float
    ap: float | None
    trial: Trial | None = None  # the candidate's first trial
    can_be_on_front: bool = False
    epsilon: float | None = None


def _marks(result: Result, summary: CandidateSummary) -> list[Mark]:
    """Return the marks to draw for a candidate. A candidate whose trials all crashed gets none."""
    roles = [Mark.BASELINE] * summary.is_baseline + [Mark.WINNER] * summary.is_winner
    if summary.failure:
        diverged = summary.failure.measured.outcome is Outcome.DIVERGED
        return [Mark.DIVERGED if diverged else Mark.OUT_OF_MEMORY, *roles]
    if summary.score:
        return roles or [Mark.FULL if _is_full_length(result, summary.score) else Mark.SHORT]
    return roles or ([Mark.UNSCORED] if summary.trial and summary.trial.measured.ok else [])


def _is_full_length(result: Result, score: Score) -> bool:
    """Return whether a score's training time is over 3/4 of the winner's, or else of the longest."""
    winners = [result.winner] if result.winner and result.winner.score else result.trials
    return 4 * length_of(score) > 3 * max(length_of(trial.score or score) for trial in winners)


def last_confirmation(result: Result) -> Trial | None:
    return next((trial for trial in reversed(result.trials) if trial.stage is Stage.CONFIRM), None)


def ap_against(cost: Cost, result: Result) -> list[Point]:
    """Return each candidate's last AP against the median cost of its trials."""
    points: list[Point] = []
    confirmation = last_confirmation(result)
    for summary in summarize(result):
        if not (x := cost.of(result, summary.trials)):
            continue
        score = summary.score
        ap = score.ap if score else None
        can_be_on_front = bool(score and not summary.failure)
        marks = (mark for mark in _marks(result, summary) if mark is not Mark.UNSCORED)
        points += (Point(mark, x, ap, summary.trial, can_be_on_front) for mark in marks)
        # The confirmation run uses more memory than a probe, so the winner gets a point for each.
        if confirmation and confirmation.candidate == summary.candidate and summary.is_winner:
            peak = cost.of(result, [confirmation]) if cost is Cost.MEMORY else None
            points += [Point(Mark.CONFIRMATION, peak, ap, confirmation)] if peak and score else []
    return points


def pareto_front(points: Iterable[Point], cost: Cost) -> list[Point]:
    """Return the points that no other beats in both AP and cost, cheapest first.

    Of points whose costs differ only by noise, only the most accurate is kept.
    """
    sign = 1 if cost in (Cost.MEMORY, Cost.LATENCY) else -1
    front: list[Point] = []
    group_cost = math.nan
    for point in sorted(points, key=lambda point: (sign * point.x, -(point.ap or 0))):
        if point.can_be_on_front and (not front or (point.ap or 0) > (front[-1].ap or 0)):
            if math.isclose(point.x, group_cost, rel_tol=_COST_NOISE):
                front.pop()
            else:
                group_cost = point.x
            front.append(point)
    return front


def cost_by_batch_size(cost: Cost, result: Result) -> dict[str, dict[int, float]]:
    """Return the median cost of each batch size, for each resolution from the smallest up.

    Memory is taken only from trials in a new process, as a reused process keeps earlier peaks.
    """
    trials = [trial for trial in result.trials if trial.stage is not Stage.CONFIRM]
    if cost is Cost.MEMORY:
        trials = [trial for trial in trials if trial.stage is Stage.FIT and trial.measured.ok]
    lines: dict[str, dict[int, float]] = {}
    for shape in sorted({t.candidate.shape for t in result.trials}, key=lambda s: (s.pixels, s)):
        line = lines.setdefault(shape.resolution, {})
        if value := cost.of(result, [trial for trial in trials if trial.candidate.shape == shape]):
            line[shape.batch_size] = value
    return lines


class Sweep(NamedTuple):
    """The learning rates tried with one optimizer, each with its AP at one length of training."""

    optimizer: Optimizer
    length: Score | None  # one of the scores, from which `length_in_words` reads the length
    points: list[Point]


def learning_rate_sweeps(result: Result) -> Iterator[Sweep]:
    """Yield a sweep for each optimizer that was tried with several learning rates or epsilons."""
    summaries = summarize(result)
    for optimizer in dict.fromkeys(summary.candidate.optimizer for summary in summaries):
        matching = [summary for summary in summaries if summary.candidate.optimizer is optimizer]
        sweep = _sweep(result, matching)
        informative = (p for p in sweep.points if p.ap is not None or p.mark is Mark.DIVERGED)
        if len({(point.x, point.epsilon) for point in informative}) > 1:
            yield sweep


def _sweep(result: Result, summaries: list[CandidateSummary]) -> Sweep:
    """Pick the largest group of candidates that differ only in learning rate, epsilon and schedule.

    Their APs are read at the probe length that most of them reached. The user's config, the winner
    and any candidate that diverged are added, whatever their other settings.
    """

    def other_settings(summary: CandidateSummary) -> Candidate:
        return summary.candidate.but(learning_rate=0.0, epsilon=None, buffers=None, schedule=None)

    # With the winner first, its group is picked if there is a tie.
    scored = sorted((s for s in summaries if s.score), key=lambda summary: not summary.is_winner)
    usual = statistics.mode(map(other_settings, scored)) if scored else None
    group = [summary for summary in scored if other_settings(summary) == usual]
    scores = [score for summary in group for score in summary.scores]
    reached = Counter(map(length_of, scores))
    common = max(scores, key=lambda s: (reached[length_of(s)], length_of(s)), default=None)
    length = length_of(common) if common else None
    points = []
    for summary in summaries:
        candidate = summary.candidate
        ap = next((score.ap for score in summary.scores if length_of(score) == length), None)
        for mark in _marks(result, summary):
            in_group = mark in (Mark.FULL, Mark.SHORT) and summary in group and ap is not None
            if in_group or mark in (Mark.DIVERGED, Mark.BASELINE, Mark.WINNER):
                points.append(Point(mark, candidate.learning_rate, ap, epsilon=candidate.epsilon))
    return Sweep(summaries[0].candidate.optimizer, common, points)


class LearningCurve(NamedTuple):
    """One candidate's validation AP at each rung, against the minutes of training before it."""

    mark: Mark
    candidate: Candidate
    minutes: list[float]
    aps: list[float]


def learning_curves(result: Result) -> Iterator[LearningCurve]:
    for summary in summarize(result):
        # The time between two scores uses that trial's speed, as sharing the machine changes it.
        speeds = {t.score.images: t.measured.images_per_second for t in summary.trials if t.score}
        if (scores := summary.scores) and (usual := median_of(speeds.values())):
            stretches = pairwise([0, *(score.images for score in scores)])
            seconds = ((end - start) / (speeds.get(end) or usual) for start, end in stretches)
            minutes = [total / 60 for total in accumulate(seconds)]
            for mark in _marks(result, summary):
                yield LearningCurve(mark, summary.candidate, minutes, [s.ap for s in scores])


def loss_curves(result: Result) -> Iterator[tuple[Mark, list[int], list[float]]]:
    """Yield each candidate's mark, the numbers of images seen, and the loss at each."""
    for summary in summarize(result):
        marks, trial = _marks(result, summary), summary.failure or summary.trial
        if not (marks and trial):
            continue
        resumable = [t for t in summary.trials if t.first_step is not None]
        losses = {step: loss for t in (*resumable, trial) for step, loss in t.measured.loss_curve}
        curve = {step: loss for step, loss in sorted(losses.items()) if loss and loss > 0}
        # These stages do not train at a learning rate that is being compared.
        is_compared = trial.stage not in (Stage.FIT, Stage.SPEED, Stage.CONFIRM)
        if len(curve) > 1 and (is_compared or summary.is_winner):
            images = [step * trial.candidate.batch_size for step in curve]
            yield marks[-1], images, list(curve.values())


class Activity(StrEnum):
    """What a trial was doing. The value is its legend entry."""

    STARTING = "start-up"
    TRAINING = "training"
    OTHER = "scoring and other work"


class Span(NamedTuple):
    """One bar of the timeline."""

    row: str
    activity: Activity
    start_seconds: float
    seconds: float


def timeline(result: Result) -> Iterator[Span]:
    """Yield the timeline's bars: each trial's start-up, its training and the rest of its time."""
    trials = sorted((t for t in result.trials if not t.from_run), key=lambda t: t.started_seconds)
    for trial, row in zip(trials, _row_names(trials), strict=True):
        start, measured = trial.started_seconds, trial.measured
        durations = (measured.startup_seconds, measured.train_seconds or 0.0, None)
        for activity, duration in zip(Activity, durations, strict=True):
            left = trial.ended_seconds - start if trial.ended_seconds else duration or 0.0
            if (seconds := left if duration is None else min(duration, left)) > 0:
                yield Span(row, activity, start, seconds)
                start += seconds


def _row_names(trials: list[Trial]) -> list[str]:
    """Give trials that overlap in time different rows. If none overlap, name rows by purpose."""
    several_drivers = len({trial.driver for trial in trials}) > 1
    busy_until: dict[str, float] = {}
    names = []
    for trial in trials:
        driver = f"driver {trial.driver}, " if several_drivers else ""
        workers = (f"{driver}worker {number}" for number in range(1, len(trials) + 1))
        start = trial.started_seconds + _CLOCK_ROUNDING_SECONDS
        names.append(next(name for name in workers if busy_until.get(name, 0) <= start))
        busy_until[names[-1]] = trial.ended_seconds or trial.started_seconds
    return names if len(busy_until) > 1 else [words.purpose(trial) for trial in trials]


def time_shares(result: Result) -> dict[Activity, float]:
    """Return the fraction of all trials' time that went to each activity."""
    seconds = dict.fromkeys(Activity, 0.0)
    for span in timeline(result):
        seconds[span.activity] += span.seconds
    return {activity: part / (sum(seconds.values()) or 1) for activity, part in seconds.items()}
