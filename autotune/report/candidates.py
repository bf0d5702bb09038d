"""Group a run's trials by candidate, so that every table and plot shows the same figures.

Figures are read from `Result.trials`, which is what trials.csv holds. `Result.winner` and
`Result.baseline` only identify candidates here, because each mixes the figures of several trials.
"""

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from statistics import mean, median

from autotune.core.candidate import Candidate
from autotune.core.result import Objective, Result
from autotune.core.trial import Outcome, Score, Stage, Trial

_UNSCORED_STAGES = (Stage.FIT, Stage.SPEED, Stage.LATENCY, Stage.STRESS_TEST, Stage.CONFIRM)
_UNCOMPARED_SETTINGS = ("buffers", "pad_to_max_dimension")  # These follow from other settings.


@dataclass(frozen=True)
class CandidateSummary:
    """What a report shows for one candidate.

    The figures come from `trials`, which is empty for a winner that was never run.
    """

    candidate: Candidate
    trials: tuple[Trial, ...]
    scores: tuple[Score, ...]
    failure: Trial | None  # a trial that diverged or ran out of memory, if none succeeded after it
    is_winner: bool
    is_baseline: bool

    @property
    def trial(self) -> Trial | None:
        return self.trials[0] if self.trials else None

    @property
    def score(self) -> Score | None:
        return self.scores[-1] if self.scores else None


def length_of(score: Score) -> float:
    """Return the training behind a score: its fraction of the allowed time, or in older runs images."""
    return score.fraction or score.images


def length_in_words(score: Score) -> str:
    if score.fraction:
        return f"{Fraction(score.fraction).limit_denominator(1024)} of the allowed training time"
    return f"{score.images:,} images"


def summarize(result: Result) -> list[CandidateSummary]:
    """Return one summary for each candidate, in the order in which they were first tried."""
    winner, baseline = result.winner, result.baseline
    # A trial from a release that did not know a setting ran with the user's value of that setting.
    known = (baseline, *result.trials, winner)
    defaults = dict(ChainMap(*(dict(trial.candidate) for trial in known if trial)))
    users_config = baseline and Candidate(**defaults)

    def key(trial: Trial) -> tuple[Candidate, bool]:
        # Reader buffers do not affect learning, so trials are grouped without them. The exception
        # is a trial of the user's config that ran out of memory, which gets a group of its own.
        candidate = Candidate(**defaults | dict(trial.candidate))
        too_large = trial.measured.outcome.out_of_memory and candidate == users_config
        return candidate if too_large else candidate.but(buffers=None), trial.as_written

    groups: dict[tuple[Candidate, bool], list[Trial]] = {}
    for trial in result.trials:
        groups.setdefault(key(trial), []).append(trial)
    if winner:
        groups.setdefault(key(winner), [])

    summaries = []
    for group_key, trials in groups.items():
        is_winner, is_baseline = (bool(t and key(t) == group_key) for t in (winner, baseline))
        candidate = (winner if winner and is_winner else trials[-1]).candidate
        last = [trial for trial in trials if trial.measured.ok or _failed(trial)][-1:]
        failure = next(filter(_failed, last), None)
        # The search discards probes that turned out too short, which can leave the winner unscored.
        unscored = is_winner and winner and not winner.score
        scored, scores = ([], ()) if unscored else _scored(result, trials)
        shown = scored or _speed_test(result, candidate) or last or trials[-1:]
        summaries.append(
            CandidateSummary(candidate, tuple(shown), scores, failure, is_winner, is_baseline)
        )
    return summaries


def _failed(trial: Trial) -> bool:
    return trial.measured.outcome.out_of_memory or trial.measured.outcome is Outcome.DIVERGED


def _scored(result: Result, trials: list[Trial]) -> tuple[list[Trial], tuple[Score, ...]]:
    """Return a candidate's scored trials, and its score at each rung.

    A resumed run can hold scores from two validation samples. Only the latest sample counts.
    """
    sample = next((t.validation_sample for t in reversed(result.trials) if t.score), None)
    trials = [t for t in trials if t.score and t.validation_sample == sample]
    if resumable := [trial for trial in trials if trial.first_step is not None]:
        return resumable, resumable[-1].measured.scores
    # In runs whose probes could not be resumed, each seed was a trial. Their scores are averaged.
    trials = [t for t in trials if t.measured.outcome in (Outcome.OK, Outcome.PRUNED)]
    most_images = max((trial.measured.scores[-1].images for trial in trials), default=0)
    longest = list(
        {t.seed: t for t in trials if t.measured.scores[-1].images == most_images}.values()
    )
    scores = [score for trial in longest for score in trial.measured.scores]
    rungs = (
        [score for score in scores if score.images == n] for n in sorted({s.images for s in scores})
    )
    return longest, tuple(
        Score(rung[0].images, mean(s.ap for s in rung), mean(s.ap50 for s in rung), seeds=len(rung))
        for rung in rungs
    )


def _speed_test(result: Result, candidate: Candidate) -> list[Trial]:
    """In a search for throughput, return the trial that timed this batch size and resolution."""
    if result.objective is not Objective.THROUGHPUT:
        return []
    timed = (trial for trial in result.trials if trial.stage is Stage.SPEED and trial.measured.ok)
    return [trial for trial in timed if trial.candidate.shape == candidate.shape][:1]


def median_of(values: Iterable[float | None]) -> float | None:
    """Return the median of the values that were measured, or None if there are none."""
    measured = [value for value in values if value]
    return median(measured) if measured else None


def compared_settings(result: Result) -> dict[str, int]:
    """Return the settings that differed between probes, each with its number of values."""
    probes = [t.candidate for t in result.trials if t.score or t.stage not in _UNSCORED_STAGES]
    names = dict.fromkeys(name for probe in probes for name in probe)
    counts = {name: len({probe.get(name) for probe in probes} - {None}) for name in names}
    return {name: n for name, n in counts.items() if n > 1 and name not in _UNCOMPARED_SETTINGS}
