"""What earlier runs of a study measured, as far as it still counts.

It only ever rules a candidate out. Whatever is to lead is measured again.
"""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Trial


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

    def rules_out(self, candidate: Candidate, holder: Trial | None) -> bool:
        """It diverged, or was behind where the holder is now after as many images."""
        last = next((t for t in reversed(self.learnt) if t.candidate.learns_like(candidate)), None)
        if last is None or last.measured.outcome is Outcome.DIVERGED:
            return last is not None
        theirs = {score.images: score.ap for score in holder.measured.scores} if holder else {}
        return last.score is not None and last.score.ap < theirs.get(last.score.images, 0.0)
