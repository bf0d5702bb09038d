"""Estimates the noise in a validation AP, which comes from the seed and from the choice of images."""

import math

import numpy as np

from autotune.core.result import Gain
from autotune.core.trial import Score

# From seed to seed, a probe's AP has a standard deviation of SEED_SCALE * sqrt(AP). The value was
# fitted on repeated 400-step trainings on the BCCD, cards and chess data sets. AP cannot pass 1, so
# above 0.5 the noise is assumed to be SEED_SCALE * sqrt(1 - AP).
SEED_SCALE = 0.057
# Below this AP the noise does not shrink, because seeds start learning at different steps.
_NOISE_FLOOR_AP = 0.1
TWO_SIDED_95 = 1.96
# A lower AP is not even above zero with 95% confidence, so it cannot rank candidates. This is 0.05.
LEAST_RANKABLE_AP = round(TWO_SIDED_95 * SEED_SCALE * math.sqrt(2 * _NOISE_FLOOR_AP), 2)


def seed_noise(score: Score) -> float:
    """Return the standard deviation of a score from seed to seed."""
    return SEED_SCALE * math.sqrt(max(min(score.ap, 1 - score.ap), _NOISE_FLOOR_AP) / score.seeds)


def noise(first: Score, second: Score) -> float:
    """Return the standard deviation of a difference in AP, over validation images and seeds."""
    paired = [a - b for a, b in zip(first.resampled_aps, second.resampled_aps, strict=False)]
    return math.hypot(np.std(paired or [0.0]), seed_noise(first), seed_noise(second))


def gain(winner: Score, baseline: Score) -> Gain | None:
    """Return the winner's gain in AP with its 95% interval, or None if both are near zero."""
    if max(winner.ap, baseline.ap) < LEAST_RANKABLE_AP:
        return None
    difference, margin = winner.ap - baseline.ap, TWO_SIDED_95 * noise(winner, baseline)
    fraction = max(winner.fraction or 0, baseline.fraction or 0)
    return Gain(difference, difference - margin, difference + margin, fraction=fraction)
