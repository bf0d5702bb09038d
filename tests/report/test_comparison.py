from dataclasses import replace
from pathlib import Path

import pytest

from autotune.core.errors import InputError
from autotune.core.result import Fingerprint, Status
from autotune.core.trial import Score, Stage
from autotune.core.units import GIB
from autotune.report.comparison import compare
from autotune.report.comparison_files import comparison_lines, draw, write_comparison
from autotune.store.run_folder import RunFolder

RUN = RunFolder(Path(__file__).parents[1] / "store/run-1").published()


def night(ap=0.4, speed=100.0, gib=2.0, images=4000, height=None, gpu_gib=None, **more):
    scores = (Score(images // 2, 0.75 * ap, 0), Score(images, ap, 0))
    measured = replace(
        RUN.winner.measured, scores=scores, images_per_second=speed, peak_host_bytes=int(gib * GIB)
    )
    measured = replace(measured, peak_gpu_bytes=gpu_gib and gpu_gib * GIB)
    candidate = RUN.winner.candidate
    candidate = candidate.but(
        resolution=candidate.resolution._replace(height=height or candidate.shape.height)
    )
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
        (night(ap=0.3, images=2000), []),  # the longer probe had this AP after 2,000 images
        (night(ap=0.6, speed=40, gib=3, height=512), []),  # more accurate, so it may cost more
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


def test_a_confirmations_peak_is_not_compared_with_a_probes():
    assert not compared(night(gib=1.2, status=Status.UNCONFIRMED), night()).regressions
    probed, leaking = night(gib=1.2, status=Status.INTERRUPTED), night(status=Status.UNCONFIRMED)
    assert not compared(probed, leaking).regressions


def test_a_run_with_no_config_is_a_regression_even_if_no_earlier_run_had_one():
    failed = replace(RUN, winner=None, status=Status.INFEASIBLE)
    comparison = compared(failed, failed)
    assert comparison.regressions and "counts as a regression" in comparison.verdict


def test_the_last_run_is_compared_with_the_last_with_a_winner():
    failed = replace(RUN, winner=None, status=Status.INFEASIBLE)
    comparison = compared(night(), night(ap=0.2), failed, night(ap=0.2))
    assert [len(run.regressions) for run in comparison.runs] == [0, 1, 1, 0]
    assert comparison.verdict == "night 3 has no regression beyond noise since night 1."


def test_every_change_is_listed():
    machine = replace(RUN.machine, host_limit_bytes=GIB, trainer="another")
    changes = compared(night(), night(height=64, images=500, machine=machine)).runs[1].changes
    assert [change.partition(":")[0] for change in changes] == [
        "trainer",
        "host memory limit",
        "resolution",
        "the APs cannot be compared, because the winners' trainings differ too much in length",
    ]


def test_an_interpolated_ap_is_called_an_estimate():
    (regression,) = compared(night(), night(ap=0.1, images=3000)).regressions
    assert "on 3,000 images" in regression and "estimated by interpolation" in regression
    (regression,) = compared(night(), night(ap=0.1, images=2000)).regressions
    assert regression == "AP fell from 0.300 to 0.100 after training on 2,000 images"


def test_aps_from_different_validation_samples_are_not_compared():
    later = night(ap=0.1)
    later = replace(later, winner=replace(later.winner, validation_sample="stratified"))
    comparison = compared(night(), later)
    assert comparison.verdict.startswith("The sample of validation images changed. Throughput")
    assert not comparison.regressions


def reshaped(result, gib):
    """Give the result one memory test of RUN's winning shape, with a peak of `gib`."""
    measured = replace(RUN.winner.measured, peak_host_bytes=int(gib * GIB), images_per_second=100)
    return replace(result, trials=(replace(RUN.winner, stage=Stage.FIT, measured=measured),))


def test_the_figures_that_the_verdict_rests_on_are_shown_where_they_are_not_the_winners(tmp_path):
    comparison = compared(
        reshaped(night(gib=1.43), 1.12), reshaped(night(ap=0.6, gib=1.3, height=96), 1.25)
    )
    (regression,) = comparison.regressions
    assert regression.startswith("peak memory rose from 1.12 GiB to 1.25 GiB in probes of")
    write_comparison(comparison, tmp_path)
    row = "| peak memory | 1.12 GiB | 1.25 GiB | 92 MiB | yes | in probes of"
    assert row in (tmp_path / "comparison.md").read_text()
    assert '>1.12 GiB</td><td class="n">1.25 GiB</td>' in (tmp_path / "comparison.html").read_text()
    memory = draw(comparison).axes[2]
    lines = {line.get_label(): list(line.get_ydata()) for line in memory.lines}
    assert lines["other values that were compared"] == pytest.approx([1.12, 1.25])
    assert lines["winner"] == pytest.approx([1.43, 1.3])
    assert lines["regression"] == pytest.approx([1.25])


@pytest.mark.parametrize(
    ("parts", "opening", "measures"),
    [
        (["data"], "The data changed. Throughput and memory can", ["throughput", "peak memory"]),
        (["machine"], "The machine changed (", ["AP"]),
        (
            ["model"],
            "The config or its checkpoint changed. Every",
            ["AP", "throughput", "peak memory"],
        ),
        (["machine", "data"], "The machine changed (", []),
    ],
)
def test_a_change_of_machine_data_or_model_is_said_first(parts, opening, measures):
    prints = Fingerprint("a", "a", "a", "a")
    machine = replace(RUN.machine, description="another") if "machine" in parts else RUN.machine
    changed = replace(prints, **dict.fromkeys(parts, "b"))
    worse = night(ap=0.1, speed=10, gib=9, fingerprint=changed, machine=machine)
    comparison = compared(night(fingerprint=prints), worse)
    assert comparison.verdict.startswith(opening) and "no regression" not in comparison.verdict
    assert [held.measure for held in comparison.runs[1].held] == measures
    assert len(comparison.regressions) == len(measures)


@pytest.mark.parametrize("name", ["comparison.md", "comparison.png"])
def test_a_users_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="did not write this file"):
        write_comparison(compared(night(), night()), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_folders_name_stays_text(tmp_path):
    write_comparison(compare([("=1+<b>|", night()), ("b", night(ap=0.1))]), tmp_path)
    assert "\n'=1+<b>|," in (tmp_path / "comparison.csv").read_text()
    assert "<b>" not in (tmp_path / "comparison.html").read_text()
    assert r"=1+\<b\>\|" in (tmp_path / "comparison.md").read_text()


def test_the_terminal_shows_a_regression_below_its_run(tmp_path):
    lines = list(comparison_lines(compared(night(), night(speed=70)), tmp_path))
    assert lines[2].startswith("night 1  confirmed  0.400        70     2.00 GiB  batch ")
    assert lines[3] == "    regression: throughput fell from 100 to 70 images/s"


def test_a_more_accurate_winner_of_the_same_shape_may_cost_more():
    later = reshaped(night(ap=0.6, speed=40, gib=3), 1.1)
    heavier = later.winner.candidate.but(augmentations=("ssd_random_crop", "random_adjust_hue"))
    earlier = reshaped(night(), 1.1)
    comparison = compared(earlier, replace(later, winner=replace(later.winner, candidate=heavier)))
    assert not comparison.regressions
    assert [figure.after for figure in comparison.runs[1].held[1:]] == [100, int(1.1 * GIB)]
    assert len(compared(earlier, later).regressions) == 2  # the same config has no such excuse
