"""Who has won by more than noise, and who is too far behind to go on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.statistics import noise, slope
from autotune.core.trial import Score, Trial
from autotune.space.knob import HeadStart
from autotune.space.space import Space

LEAST_TELLING_AP = 0.02

# How many standard deviations a gain must have: one-sided 90% for a planned challenge, and 99%
# for the sampler's proposals, of which there can be so many that some are lucky.
PLANNED = 1.28
PROPOSED = 2.33
_SAME_STEP = 1.25  # steps within this factor differ only by rounding and by their model's error


@dataclass(frozen=True)
class Judge:
    """Of probes, with the whole planned training in mind."""

    space: Space
    planned_images: int

    def beats(self, challenger: Trial, incumbent: Trial, deviations: float = PLANNED) -> bool:
        """A challenger that short runs flatter must also stay ahead to the end of the training.

        That is, were the incumbent to go on catching up at its present pace, and by no less than
        half the noise a doubling. Where the lead is all head start, its own climb earns no credit.
        """
        ours, theirs = challenger.measured.scores, incumbent.measured.scores
        if not challenger.scored_in_full or ours[-1].ap < LEAST_TELLING_AP:
            return False
        spread = noise(ours, theirs)
        needed = deviations * spread
        head_start = self.space.head_start(challenger.candidate, incumbent.candidate)
        if head_start or self._cooler(challenger, incumbent):
            doublings = max(0.0, math.log2(self.planned_images / ours[-1].images))
            own_climb = 0 if head_start is HeadStart.ALL else slope(ours)
            needed += doublings * max(slope(theirs) - own_climb, spread / 2)
        return ours[-1].ap - theirs[-1].ap > needed

    def _cooler(self, challenger: Trial, incumbent: Trial) -> bool:
        """Short runs favour a small step too (Wu et al. 2018), as the schedule has yet to cool.

        That is no excuse for an incumbent with under half the challenger's AP.
        """
        step_size = self.space.problem.step_size
        ours, theirs = (step_size.at_any_batch(t.candidate) for t in (challenger, incumbent))
        return ours < theirs / _SAME_STEP and 2 * (incumbent.ap or 0) > (challenger.ap or 0)


def keeps_up(space: Space, scores: Sequence[Score], challenger: Candidate, rival: Trial) -> bool:
    """At an early rung. One that short runs flatter must be ahead; one that they wrong may trail."""
    theirs = rival.measured.scores[: len(scores)]
    if theirs[-1].ap < LEAST_TELLING_AP:
        return True  # nothing has taken off yet, so to be behind is chance
    flattered = space.head_start(challenger, rival.candidate)
    deviations = 0 if flattered else 2 if space.head_start(rival.candidate, challenger) else 1
    return scores[-1].ap >= theirs[-1].ap - deviations * noise(scores, theirs)


def in_words(ours: Trial, theirs: Trial) -> str:
    """Two trials' scores, at the last rung that both reached."""
    mine, other = list(zip(ours.measured.scores, theirs.measured.scores, strict=False))[-1]
    return f"AP {mine.ap:.3f} after {mine.images:,} images, against {other.ap:.3f}"
