"""Check whether a short run's memory use, and any leak in it, would let the full training fit."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.limits import HEADROOM, MemoryLimits
from autotune.core.trial import Measurement, Outcome
from autotune.core.units import MIB, format_size

_WINDOWS = 5  # The samples are split into this many windows, whose medians are compared.
_WARM_UP_FRACTION = 0.2  # This first fraction of the samples is ignored.
_MIN_SAMPLES_PER_WINDOW = 2
# A healthy run grows by about 20 MB over its first few hundred steps, and then levels off.
_HEALTHY_GROWTH_BYTES = 32 * MIB
_MIN_RISE = 0.4  # in a leak, each window rises by at least this fraction of the mean rise


def leak_bytes_per_step(curve: Sequence[tuple[int, int]]) -> float:
    """Return the slope of a curve of (step, bytes), or 0 if its rise is small or uneven."""
    settled = curve[int(len(curve) * _WARM_UP_FRACTION) :]
    size = len(settled) // _WINDOWS
    if size < _MIN_SAMPLES_PER_WINDOW:
        return 0.0
    windows = [settled[index * size : (index + 1) * size] for index in range(_WINDOWS)]
    levels = [statistics.median(used for _, used in window) for window in windows]
    rises = [after - before for before, after in itertools.pairwise(levels)]
    total = levels[-1] - levels[0]
    if total < _HEALTHY_GROWTH_BYTES or min(rises) < _MIN_RISE * total / len(rises):
        return 0.0
    return total / (windows[-1][0][0] - windows[0][0][0])


def projected(measured: Measurement, limits: MemoryLimits, planned_steps: int) -> Measurement:
    """Return the measurement, with an OOM outcome if a peak leaves too little GPU or host headroom.

    If host memory leaks, the host peak is extrapolated to `planned_steps`. The result then has
    `projected_bytes` and a `reason`, even if it still fits. A failed run is returned unchanged.
    """
    peak = measured.peak_host_bytes or 0
    if not measured.ok:
        return measured
    if limits.gpu_load(measured.peak_gpu_bytes) > 1:
        reason = f"its GPU peak of {format_size(measured.peak_gpu_bytes or 0)} leaves too little headroom"
        return replace(measured, outcome=Outcome.GPU_OOM, reason=reason)
    if leak := leak_bytes_per_step(measured.memory_curve):
        # Even if this run resumed from a checkpoint, the user may run every step in one process.
        steps_run = measured.memory_curve[-1][0] - measured.memory_curve[0][0]
        at_end = int(peak + leak * max(0, planned_steps - steps_run))
        reason = f"memory grows by {format_size(leak)} a step, which would reach an estimated {format_size(at_end)} by step {planned_steps:,}"
        if at_end > limits.usable_host_bytes:
            reason += f" and leave too little headroom under the limit of {format_size(limits.host_bytes)}"
            measured = replace(measured, outcome=Outcome.HOST_OOM)
        return replace(measured, reason=reason, projected_bytes=at_end)
    if peak > limits.usable_host_bytes:
        reason = (
            f"its peak of {format_size(peak)} leaves less than {HEADROOM:.0%} of the limit free"
        )
        return replace(measured, outcome=Outcome.HOST_OOM, reason=reason)
    return measured
