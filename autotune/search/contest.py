"""What the stages that compare candidates share: the exam, who has sat it, and the time for more."""

from dataclasses import dataclass, field

from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Trial
from autotune.search.lab import Exam
from autotune.search.space import Space
from autotune.search.timetable import Timetable

_MOST_ACCIDENTS_IN_A_ROW = 3


@dataclass
class Contest:
    timetable: Timetable
    space: Space
    exam: Exam
    tried: dict[Candidate, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        baseline = self.timetable.standing.baseline
        if baseline and (baseline.scored_in_full or baseline.measured.outcome is Outcome.DIVERGED):
            self.tried[baseline.candidate] = baseline

    @property
    def leader(self) -> Candidate:
        return self.timetable.standing.choice.candidate

    def ends(self, share: float = 1.0) -> float:
        """When this share of the spare time will be up, in seconds from the budget's start."""
        elapsed = self.timetable.lab.costs.budget.elapsed
        return elapsed + share * self.timetable.spare_seconds(self.leader)

    def has_time(self, candidate: Candidate, ends: float) -> bool:
        """To examine it by `ends`, and then to finish the search with it or with the leader."""
        lab = self.timetable.lab
        if all(t.measured.outcome.accidental for t in lab.trials[-_MOST_ACCIDENTS_IN_A_ROW:]):
            return False
        spare = min(map(self.timetable.spare_seconds, (candidate, self.leader)))
        return lab.exam_seconds(candidate, self.exam) <= min(spare, ends - lab.costs.budget.elapsed)

    def most_seconds(self) -> float:
        """A probe that runs late may eat into the repeats, but never into the confirmation."""
        left = self.timetable.lab.costs.budget.left
        return left - self.timetable.kept_for_confirming(self.leader)


def against(ours: Trial, theirs: Trial) -> str:
    """Two trials' scores in words, at the last rung that both reached."""
    mine, other = list(zip(ours.measured.scores, theirs.measured.scores, strict=False))[-1]
    return f"AP {mine.ap:.3f} after {mine.images:,} images, against {other.ap:.3f}"
