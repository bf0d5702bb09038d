from dataclasses import replace
from pathlib import Path

import pytest

from autotune.core.result import Status
from autotune.core.trial import Score
from autotune.core.units import GIB
from autotune.report.comparison import compare
from autotune.report.comparison_files import write_comparison
from autotune.store.run_folder import RunFolder

RUN = RunFolder(Path(__file__).parents[1] / "store/run-1").published()


def night(ap=0.4, speed=100.0, gib=2.0, images=4000, height=None, gpu_gib=None, **more):
    scores = (Score(images // 2, 0.75 * ap, 0), Score(images, ap, 0))
    measured = replace(
        RUN.winner.measured, scores=scores, images_per_second=speed, peak_host_bytes=int(gib * GIB)
    )
    measured = replace(measured, peak_gpu_bytes=gpu_gib and gpu_gib * GIB)
    candidate = replace(RUN.winner.candidate, height=height or RUN.winner.candidate.height)
    return replace(RUN, winner=replace(RUN.winner, measured=measured, candidate=candidate), **more)


def compared(*results):
    return compare([(f"night {number}", result) for number, result in enumerate(results)])


@pytest.mark.parametrize(
    ("later", "regressions"),
    [
        (night(ap=0.37, speed=88, gib=2.1), []),
        (night(ap=0.6, speed=200, gib=1), []),
        (night(ap=0.3), ["AP fell from 0.400 to 0.300"]),
        (night(speed=70), ["throughput fell from 100 to 70"]),
        (night(gib=2.4), ["peak memory rose from 2.00 GiB to 2.40 GiB"]),
        (night(ap=0.3, images=2000), []),  # which is where the longer probe was, after as many
        (night(ap=0.6, speed=40, gib=3, height=512), []),  # a trade
        (night(speed=40, gib=3, height=512), ["throughput fell", "peak memory rose"]),
        (replace(RUN, winner=None, status=Status.INFEASIBLE), ["no config was emitted"]),
    ],
)
def test_only_what_is_worse_beyond_noise_is_a_regression(later, regressions):
    found = compared(night(), later).regressions
    assert len(found) == len(regressions) and all(map(str.startswith, found, regressions))


def test_the_host_and_the_gpu_are_both_watched():
    assert compared(night(gpu_gib=4), night(gib=3, gpu_gib=5)).regressions == (
        "peak memory rose from 2.00 GiB to 3.00 GiB",
        "peak memory on the GPU rose from 4.00 GiB to 5.00 GiB",
    )


def test_a_confirmations_peak_is_not_held_against_a_probes():
    assert not compared(night(gib=1.2, status=Status.UNCONFIRMED), night()).regressions


def test_the_last_run_is_held_to_the_last_with_a_winner():
    failed = replace(RUN, winner=None, status=Status.INFEASIBLE)
    comparison = compared(night(), night(ap=0.2), failed, night(ap=0.2))
    assert [len(run.regressions) for run in comparison.runs] == [0, 1, 1, 0]
    assert comparison.verdict == "night 3 has no regression beyond noise since night 1."


def test_what_changed_is_said():
    machine = replace(RUN.machine, host_limit_bytes=GIB, trainer="another")
    changes = compared(night(), night(height=64, images=500, machine=machine)).runs[1].changes
    assert [change.partition(":")[0] for change in changes] == [
        "trainer",
        "host memory limit",
        "resolution",
        "the APs do not compare, as the probes were too far apart in length",
    ]


def test_a_folders_name_stays_text(tmp_path):
    write_comparison(compare([("=1+<b>|", night()), ("b", night(ap=0.1))]), tmp_path)
    assert "\n'=1+<b>|," in (tmp_path / "comparison.csv").read_text()
    assert "<b>" not in (tmp_path / "comparison.html").read_text()
    assert r"=1+\<b\>\|" in (tmp_path / "comparison.md").read_text()
