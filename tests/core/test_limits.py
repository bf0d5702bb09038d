import math

import pytest

from autotune.core.limits import MemoryLimits, gpu_reserve_bytes
from autotune.core.units import GIB


def limits_of(gpu_bytes, compute_major):
    return MemoryLimits(0, gpu_bytes, gpu_reserve_bytes=gpu_reserve_bytes(gpu_bytes, compute_major))


@pytest.mark.parametrize("compute_major", [6, 8, 9])
@pytest.mark.parametrize(("limit_gib", "peak_gib"), [(1.5, 1.5), (2, 4), (6, 8)])
def test_a_peak_fits_in_the_gpu_limit_that_is_suggested_for_it(compute_major, limit_gib, peak_gib):
    needed = limits_of(int(limit_gib * GIB), compute_major).gpu_limit_for(peak_gib * GIB)
    assert 0.7 < limits_of(math.ceil(needed), compute_major).gpu_load(peak_gib * GIB) <= 1
