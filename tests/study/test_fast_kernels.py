from types import SimpleNamespace

import pytest

from autotune.core.result import Objective
from autotune.runtime import host
from autotune.space.bounds import Length
from autotune.study.search import can_use_fast_kernels

USUAL = {
    "objective": Objective.ACCURACY,
    "max_latency_seconds": None,
    "length": Length(steps=500),
    "built_in": True,
    "gpus": (),
    "lacks_avx512": True,
}


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"objective": Objective.THROUGHPUT},
        {"max_latency_seconds": 0.05},
        {"length": Length(seconds=600)},
        {"built_in": False},
        {"gpus": ("a card",)},
        {"lacks_avx512": False},
    ],
)
def test_fast_kernels_are_used_only_where_measured_and_if_no_option_asks_about_speed(
    monkeypatch, change
):
    case = SimpleNamespace(**USUAL | change)
    monkeypatch.setattr(host, "is_x86_without_avx512", lambda: case.lacks_avx512)
    assert can_use_fast_kernels(case, case, case) is (not change)
