from types import SimpleNamespace

import pytest

from autotune.core.result import Objective
from autotune.runtime import host
from autotune.space.bounds import Length
from autotune.study.search import probe_speedups

USUAL = {
    "objective": Objective.ACCURACY,
    "max_latency_seconds": None,
    "length": Length(steps=500),
    "built_in": True,
    "gpus": (),
    "is_x86": True,
    "cores": 2,
}


@pytest.fixture
def speedups(monkeypatch):
    def of(**changes):
        case = SimpleNamespace(**USUAL | changes)
        monkeypatch.setattr(host, "is_x86", lambda: case.is_x86)
        monkeypatch.setattr(host, "usable_cores", lambda: case.cores)
        return probe_speedups(case, case, case)

    return of


@pytest.mark.parametrize(("cores", "threads"), [(1, None), (2, "1"), (16, None)])
def test_probes_get_fast_kernels_and_on_two_cores_one_thread_per_operation(
    speedups, cores, threads
):
    variables = speedups(cores=cores)
    assert variables["AUTOTUNE_FAST_KERNELS"] == "1"
    assert variables.get("TF_NUM_INTRAOP_THREADS") == threads


@pytest.mark.parametrize(
    "change",
    [
        {"objective": Objective.THROUGHPUT},
        {"max_latency_seconds": 0.05},
        {"length": Length(seconds=600)},
        {"built_in": False},
        {"gpus": ("a card",)},
        {"is_x86": False},
    ],
)
def test_there_are_none_where_unmeasured_or_if_an_option_asks_about_speed(speedups, change):
    assert not speedups(**change)
