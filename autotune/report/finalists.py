"""The best candidates beside the baseline, with what each would take to train."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.result import Objective, Result
from autotune.core.trial import Stage, Trial
from autotune.report import series

_RUNNERS_UP = 4


@dataclass(frozen=True)
class Finalist:
    role: str
    trial: Trial
    training_seconds: float | None


def finalists(result: Result) -> list[Finalist]:
    """The winner, the next best, the rest of the Pareto fronts, and the baseline."""
    roles: dict[Candidate, tuple[str, Trial]] = {}
    winner, baseline = result.winner, result.baseline
    if winner:
        own = baseline and baseline.candidate == winner.candidate
        roles[winner.candidate] = ("winner, and your config" if own else "winner", winner)
    taken = {trial.candidate for trial in (winner, baseline) if trial}
    for trial in [t for t in _ranked(result) if t.candidate not in taken][:_RUNNERS_UP]:
        roles.setdefault(trial.candidate, ("runner-up", trial))
    by_number = {trial.number: trial for trial in result.trials}
    for against_memory in (False, True):
        points = series.accuracy(result, against_memory)
        for point in reversed(series.pareto_front(result, points, against_memory)):
            if (trial := by_number[point.number]).candidate not in taken:
                roles.setdefault(trial.candidate, ("on the front", trial))
    if baseline:
        roles.setdefault(baseline.candidate, ("your config", baseline))
    return [Finalist(role, trial, _seconds(result, trial)) for role, trial in roles.values()]


def _ranked(result: Result) -> list[Trial]:
    if result.objective is Objective.THROUGHPUT:
        timed = (t for t in result.trials if t.stage is Stage.SPEED and t.measured.ok)
        shape = result.winner and result.winner.candidate.shape
        others = (trial for trial in timed if trial.candidate.shape != shape)
        return sorted(others, key=lambda t: t.measured.images_per_second or 0, reverse=True)
    scored = (trial for trial in result.trials if trial.scored_in_full)
    return sorted(scored, key=lambda trial: trial.ap or 0, reverse=True)


def _seconds(result: Result, trial: Trial) -> float | None:
    """At the probe's throughput. A trial stored without its plan has the winner's number of images."""
    images = (trial.planned_steps or 0) * trial.candidate.batch_size
    if result.winner and result.plan and (not images or trial is result.winner):
        images = (result.plan.steps or 0) * result.winner.candidate.batch_size
    speed = trial.measured.images_per_second
    return images / speed if images and speed else None
