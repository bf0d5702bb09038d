"""How far a probe's AP is to be trusted."""

import math
from collections.abc import Sequence

import numpy as np

from autotune.core.result import Gain
from autotune.core.trial import Score, Trial

TWO_SIDED_95 = 1.96

# Runs of one candidate differ as if they were a little ahead or behind on the same curve. Eleven
# runs of five candidates on BCCD had a standard deviation of about a fifth of what AP gained as the
# images doubled.
_SEED_SHARE_OF_SLOPE = 0.2
_SEED_SHARE_OF_AP = 0.02


def slope(scores: Sequence[Score]) -> float:
    """What the last doubling of images gained."""
    return max(0.0, scores[-1].ap - (scores[-2].ap if len(scores) > 1 else scores[-1].ap / 2))


def noise(ours: Sequence[Score], theirs: Sequence[Score]) -> float:
    """The standard deviation of a difference in AP: over the held-out images, and over seeds."""
    paired = [a - b for a, b in zip(ours[-1].resampled_aps, theirs[-1].resampled_aps, strict=False)]
    return math.hypot(np.std(paired or [0.0]), seed_noise(ours), seed_noise(theirs))


def seed_noise(scores: Sequence[Score]) -> float:
    """The standard deviation of one candidate's AP from run to run."""
    return math.hypot(_SEED_SHARE_OF_SLOPE * slope(scores), _SEED_SHARE_OF_AP * scores[-1].ap)


def gain(winner: Trial, baseline: Trial) -> Gain:
    ours, theirs = winner.measured.scores, baseline.measured.scores
    difference, margin = ours[-1].ap - theirs[-1].ap, TWO_SIDED_95 * noise(ours, theirs)
    return Gain(difference, difference - margin, difference + margin)
