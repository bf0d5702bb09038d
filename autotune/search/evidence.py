"""When one candidate has beaten another by more than noise."""

import math
import statistics
from collections.abc import Sequence

from autotune.core.candidate import Candidate
from autotune.core.result import Gain
from autotune.core.trial import Score, Trial

LEAST_TELLING_AP = 0.02

# How many standard deviations a gain must have: one-sided 90% for a planned challenge, and 99%
# for the sampler's proposals, of which there can be so many that some are lucky.
PLANNED = 1.28
PROPOSED = 2.33
_TWO_SIDED_95 = 1.96
# Runs of one candidate differ as if they were a little ahead or behind on the same curve. Five
# runs on BCCD had a standard deviation of about a third of what AP gained as the images doubled.
_SEED_SHARE_OF_SLOPE = 0.3
_SEED_SHARE_OF_AP = 0.02


def _slope(scores: Sequence[Score]) -> float:
    """What the last doubling of images gained."""
    return max(0.0, scores[-1].ap - (scores[-2].ap if len(scores) > 1 else scores[-1].ap / 2))


def noise(ours: Sequence[Score], theirs: Sequence[Score]) -> float:
    """The standard deviation of a difference in AP: over the held-out images, and over seeds."""
    pairs = list(zip(ours[-1].resampled_aps, theirs[-1].resampled_aps, strict=True))
    over_images = statistics.pstdev(a - b for a, b in pairs) if pairs else 0.0
    over_seeds = (
        math.hypot(_SEED_SHARE_OF_SLOPE * _slope(run), _SEED_SHARE_OF_AP * run[-1].ap)
        for run in (ours, theirs)
    )
    return math.hypot(over_images, *over_seeds)


def flattered(challenger: Candidate, holder: Candidate) -> bool:
    """Whether a short run favours the challenger: it has a smaller batch, image or augmentation."""
    return (
        challenger.batch_size < holder.batch_size
        or challenger.shape.pixels < holder.shape.pixels
        or not {*holder.augmentations} <= {*challenger.augmentations}
    )


def bar(challenger: Trial, holder: Trial, planned_images: int, deviations: float) -> float:
    """The gain in AP that the challenger needs.

    One that short runs flatter must also stay ahead to the end of the planned training, were the
    holder to go on catching up at its present pace, and by no less than half the noise a doubling.
    """
    ours, theirs = challenger.measured.scores, holder.measured.scores
    spread = noise(ours, theirs)
    needed = deviations * spread
    if flattered(challenger.candidate, holder.candidate):
        doublings = max(0.0, math.log2(planned_images / ours[-1].images))
        needed += doublings * max(_slope(theirs) - _slope(ours), spread / 2)
    return needed


def beats(
    challenger: Trial, holder: Trial, planned_images: int, deviations: float = PLANNED
) -> bool:
    if not challenger.scored_in_full or challenger.measured.scores[-1].ap < LEAST_TELLING_AP:
        return False
    lead = challenger.measured.scores[-1].ap - holder.measured.scores[-1].ap
    return lead > bar(challenger, holder, planned_images, deviations)


def still_in_the_race(scores: Sequence[Score], challenger: Candidate, holder: Trial) -> bool:
    """At an early rung. One that short runs flatter must be ahead already."""
    theirs = holder.measured.scores[: len(scores)]
    slack = 0.0 if flattered(challenger, holder.candidate) else noise(scores, theirs)
    return scores[-1].ap >= theirs[-1].ap - slack


def gain(winner: Trial, baseline: Trial) -> Gain:
    ours, theirs = winner.measured.scores, baseline.measured.scores
    difference, margin = ours[-1].ap - theirs[-1].ap, _TWO_SIDED_95 * noise(ours, theirs)
    return Gain(difference, difference - margin, difference + margin)
