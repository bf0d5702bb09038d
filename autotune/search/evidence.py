"""When one candidate has beaten another by more than noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.result import Gain
from autotune.core.trial import Score, Trial
from autotune.search.ridge import Ridge

LEAST_TELLING_AP = 0.02

# How many standard deviations a gain must have: one-sided 90% for a planned challenge, and 99%
# for the sampler's proposals, of which there can be so many that some are lucky.
PLANNED = 1.28
PROPOSED = 2.33
TWO_SIDED_95 = 1.96
# Runs of one candidate differ as if they were a little ahead or behind on the same curve. Eleven
# runs of five candidates on BCCD had a standard deviation of about a fifth of what AP gained as the
# images doubled.
_SEED_SHARE_OF_SLOPE = 0.2
_SEED_SHARE_OF_AP = 0.02
_SAME_STEP = 1.25  # steps within this factor differ only by rounding and by the ridge's own error


def _slope(scores: Sequence[Score]) -> float:
    """What the last doubling of images gained."""
    return max(0.0, scores[-1].ap - (scores[-2].ap if len(scores) > 1 else scores[-1].ap / 2))


def noise(ours: Sequence[Score], theirs: Sequence[Score]) -> float:
    """The standard deviation of a difference in AP: over the held-out images, and over seeds."""
    pairs = list(zip(ours[-1].resampled_aps, theirs[-1].resampled_aps, strict=False))
    over_images = statistics.pstdev(a - b for a, b in pairs) if pairs else 0.0
    return math.hypot(over_images, seed_noise(ours), seed_noise(theirs))


def seed_noise(scores: Sequence[Score]) -> float:
    """The standard deviation of one candidate's AP from run to run."""
    return math.hypot(_SEED_SHARE_OF_SLOPE * _slope(scores), _SEED_SHARE_OF_AP * scores[-1].ap)


def flattered(challenger: Candidate, holder: Candidate) -> bool:
    """Whether a short run favours the challenger: it has a smaller batch, image or augmentation."""
    return (
        challenger.batch_size < holder.batch_size
        or challenger.shape.pixels < holder.shape.pixels
        or _drops_an_augmentation(challenger, holder)
    )


def _drops_an_augmentation(challenger: Candidate, holder: Candidate) -> bool:
    return not {*holder.augmentations} <= {*challenger.augmentations}


def ahead(ours: Trial, theirs: Trial) -> bool:
    return ours.scored_in_full and (ours.ap or 0) >= (theirs.ap or 0)


@dataclass(frozen=True)
class Judge:
    """Of probes, with the whole planned training in mind."""

    ridge: Ridge
    planned_images: int

    def beats(self, challenger: Trial, holder: Trial, deviations: float = PLANNED) -> bool:
        if not challenger.scored_in_full or challenger.measured.scores[-1].ap < LEAST_TELLING_AP:
            return False
        lead = challenger.measured.scores[-1].ap - holder.measured.scores[-1].ap
        return lead > self.bar(challenger, holder, deviations)

    def bar(self, challenger: Trial, holder: Trial, deviations: float) -> float:
        """The gain in AP that the challenger needs.

        One that short runs flatter must also stay ahead to the end of the planned training, were
        the holder to go on catching up at its present pace, and by no less than half the noise a
        doubling.
        """
        ours, theirs = challenger.measured.scores, holder.measured.scores
        spread = noise(ours, theirs)
        needed = deviations * spread
        if flattered(challenger.candidate, holder.candidate) or self._cooler(challenger, holder):
            doublings = max(0.0, math.log2(self.planned_images / ours[-1].images))
            # Without its crop, BCCD's probes gain 0.06 to 0.11 and its whole training nothing. So
            # the challenger is given no credit for its own climb, which is that head start.
            weaker = _drops_an_augmentation(challenger.candidate, holder.candidate)
            needed += doublings * max(_slope(theirs) - (0 if weaker else _slope(ours)), spread / 2)
        return needed

    def _cooler(self, challenger: Trial, holder: Trial) -> bool:
        """Short runs favour a small step too (Wu et al. 2018), as the schedule has yet to cool.

        That is no excuse for a holder with under half the challenger's AP.
        """
        ours, theirs = (self.ridge.step_at_any_batch(t.candidate) for t in (challenger, holder))
        return ours < theirs / _SAME_STEP and 2 * (holder.ap or 0) > (challenger.ap or 0)


def still_in_the_race(scores: Sequence[Score], challenger: Candidate, holder: Trial) -> bool:
    """At an early rung. One that short runs flatter must be ahead; one that they wrong may trail."""
    theirs, candidate = holder.measured.scores[: len(scores)], holder.candidate
    deviations = (
        0 if flattered(challenger, candidate) else 2 if flattered(candidate, challenger) else 1
    )
    return scores[-1].ap >= theirs[-1].ap - deviations * noise(scores, theirs)


def gain(winner: Trial, baseline: Trial) -> Gain:
    ours, theirs = winner.measured.scores, baseline.measured.scores
    difference, margin = ours[-1].ap - theirs[-1].ap, TWO_SIDED_95 * noise(ours, theirs)
    return Gain(difference, difference - margin, difference + margin)
