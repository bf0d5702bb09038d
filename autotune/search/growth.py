"""Tell a leak from the creep of a healthy run."""

import itertools
import statistics
from collections.abc import Sequence

from autotune.core.units import MIB

_WINDOWS = 5
_SETTLING_SHARE = 0.2
_LEAST_SAMPLES_PER_WINDOW = 2
# A healthy run creeps up by some 20 MB over its first few hundred steps, and then levels off.
_CREEP_BYTES = 32 * MIB
_SUSTAINED_SHARE = 0.4


def leak_bytes_per_step(curve: Sequence[tuple[int, int]]) -> float:
    """0 unless memory rose from each window to the next, without slowing, by more than creep."""
    settled = curve[int(len(curve) * _SETTLING_SHARE) :]
    size = len(settled) // _WINDOWS
    if size < _LEAST_SAMPLES_PER_WINDOW:
        return 0.0
    windows = [settled[index * size : (index + 1) * size] for index in range(_WINDOWS)]
    levels = [statistics.median(held for _, held in window) for window in windows]
    rises = [after - before for before, after in itertools.pairwise(levels)]
    total = levels[-1] - levels[0]
    if total < _CREEP_BYTES or min(rises) < _SUSTAINED_SHARE * total / len(rises):
        return 0.0
    return total / (windows[-1][0][0] - windows[0][0][0])
