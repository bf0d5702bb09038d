"""What earlier runs of a study measured, as far as it still counts.

It only ever rules a candidate out. Whatever is to lead is measured again.
"""

from dataclasses import dataclass

from autotune.core.trial import Outcome, Trial
from autotune.search.evidence import Judge
from autotune.search.exam import Entry


@dataclass(frozen=True)
class Earlier:
    """The newest trials come last."""

    learnt: tuple[Trial, ...] = ()  # same data, model and trainer: scores and divergences count
    sized: tuple[Trial, ...] = ()  # the same machine too: memory and speed count

    @property
    def rungs(self) -> tuple[int, ...] | None:
        """Of the latest exam."""
        last = next((trial for trial in reversed(self.learnt) if trial.scored_in_full), None)
        return tuple(score.images for score in last.measured.scores) if last else None

    def rules_out(self, entry: Entry, judge: Judge) -> bool:
        """It diverged, or its old score would not beat the holder's new one."""
        alike = (t for t in reversed(self.learnt) if t.candidate.learns_like(entry.candidate))
        last, holder = next(alike, None), entry.holder
        if last is None or last.measured.outcome is Outcome.DIVERGED:
            return last is not None
        theirs = {score.images: score.ap for score in holder.measured.scores} if holder else {}
        if not (holder and last.score and last.score.images in theirs):
            return False
        if last.score.images == max(theirs):
            return not judge.beats(last, holder)
        return last.score.ap < theirs[last.score.images]
