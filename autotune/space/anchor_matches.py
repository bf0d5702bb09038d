"""Finds the anchor scale at which the most anchors match each training box.

A detector learns only from matched anchors, so more matches speed up a short training. Small boxes
need small anchors to match at all. Large boxes gain from a large scale: anchors of their size then
come from a finer feature map, where anchors lie closer together.
"""

import numpy as np

from autotune.core.candidate import Shape, Size
from autotune.pipeline import anchors
from autotune.space.problem import Problem

_FACTORS = (0.25, 0.5, 1.0, 2.0)  # multiples of the config's anchor scale
# On the chess data, anchors of half the size raised the AP, but anchors of a third did not.
_MIN_FIRST_FACTOR = 0.5
# A box with no match is given its nearest anchor, which counts as this many matches. The value is a
# rough estimate, from the AP that the pears and signs data sets lost with other anchor scales.
_FORCED_MATCH = 0.1
_MIN_GAIN = 1.2  # A new scale must give this many times the matches. The value was not measured.


def best_factor(problem: Problem, size: Size) -> float:
    """Return the anchor scale multiplier that maximises the geometric mean of matches per box.

    Each class counts equally, so a common class cannot take the anchors from a rare one.
    """
    shape, weights = Shape(1, *size), problem.data.box_shapes
    if not (weights and anchors.scale_paths(problem.config)):
        return 1.0
    boxes = np.array(list(weights)) * problem.framing.image_size(size)
    side = min(side or 1 for side in problem.framing.tensor(shape).size)

    def mean_matches(factor: float) -> float:
        matches = anchors.matches(anchors.anchors_of(problem.config, side, factor), boxes)
        logs = np.log(matches + _FORCED_MATCH)
        return float(np.exp(np.average(logs, weights=list(weights.values()))))

    best = max(_FACTORS, key=mean_matches)
    return best if mean_matches(best) > _MIN_GAIN * mean_matches(1) else 1.0


def to_try_first(best: float) -> float:
    """Return the factor to try first, which may be a smaller change than the best factor."""
    return max(best, _MIN_FIRST_FACTOR)
