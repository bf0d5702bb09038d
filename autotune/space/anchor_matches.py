"""Finds the anchor scale at which the most anchors match each training box.

A detector learns only from matched anchors, so more of them speed up a short training. Small boxes
need small anchors to match at all. Large boxes gain from large anchors, as those are then taken
from a finer feature map, where they lie closer together.
"""

import numpy as np

from autotune.core.candidate import Shape, Size
from autotune.pipeline import anchors
from autotune.space.problem import Problem

_FACTORS = (0.25, 0.5, 1.0, 2.0)
# On the chess data half the scale raised the AP, and a third did not.
_LEAST_FIRST_FACTOR = 0.5
# A box with no match is given its nearest anchor. This is roughly what that is worth, from the AP
# that the pears and the signs lost with other anchors.
_FORCED_MATCH = 0.1
_LEAST_GAIN = 1.2  # in matches, for which the user's scale is changed. It is a judgement.


def best_factor(problem: Problem, size: Size) -> float:
    """Return the factor on the config's anchors that gives the highest geometric mean of matches."""
    shape, counts = Shape(1, *size), problem.data.box_shapes
    if not (counts and anchors.scale_paths(problem.config)):
        return 1.0
    boxes = np.array(list(counts)) * problem.framing.image_size(shape)
    side = min(side or 1 for side in problem.framing.tensor(shape).size)

    def mean_matches(factor: float) -> float:
        matches = anchors.matches(anchors.anchors_of(problem.config, side, factor), boxes)
        logs = np.log(matches + _FORCED_MATCH)
        return float(np.exp(np.average(logs, weights=list(counts.values()))))

    best = max(_FACTORS, key=mean_matches)
    return best if mean_matches(best) > _LEAST_GAIN * mean_matches(1) else 1.0


def to_try_first(best: float) -> float:
    """Return the factor to try first, which may be a smaller change than the best factor."""
    return max(best, _LEAST_FIRST_FACTOR)
