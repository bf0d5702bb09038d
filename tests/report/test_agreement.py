"""Every figure in a search's report agrees with trials.csv, or is labelled as an estimate."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas
import pytest

from autotune.core.candidate import Buffers, Candidate, Size
from autotune.core.progress import Progress
from autotune.core.result import (
    NotChosen,
    Objective,
    Obstacle,
)
from autotune.core.trial import Outcome, Score, Stage
from autotune.core.units import GIB, format_size
from autotune.report import pages, series
from autotune.report.files import write_files
from autotune.report.plots import PLOTS
from autotune.report.series import Activity, Cost, Mark
from autotune.report.table import write_table
from autotune.search.result.summary import augmentation_costs
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Stored
from tests.report.results import ADAM, USERS, run, summary, trial
from tests.support.simulation import simulate

TRAINING = "Full training (estimate)"
INFERENCE = "Inference (ms/image)"
WHY = "Why it was not chosen"


def table(result):
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in summary(result)[summary(result).index("| Candidate |") :].splitlines()
        if line.startswith("|")
    )
    return [dict(zip(head, row, strict=True)) for row in rows]


def drawn(result):
    return {plot.name for plot in PLOTS if plot.draw(result)}


def plotted(result, axis_label):
    """Return the points that are drawn in a panel of the candidates plot, by legend entry."""
    (axes,) = (a for a in PLOTS[1].draw(result).axes if a.get_xlabel().startswith(axis_label))
    return {points.get_label(): points.get_offsets().tolist() for points in axes.collections}


def test_a_speed_is_plotted_as_it_was_measured_however_much_sharing_slowed_other_shapes():
    larger = ADAM.but(resolution=Size(192, 192))
    result = run(trial(ADAM, 0.5), trial(larger, 0.4, images_per_second=5.5))
    points = plotted(result, Cost.SPEED_SHARED)
    assert (points[Mark.WINNER], points[Mark.FULL]) == ([[12, 0.5]], [[5.5, 0.4]])
    assert [row["Training images/s"] for row in table(result)] == ["12†", "5.5†", "12†"]


def test_speeds_alone_and_while_sharing_are_never_compared():
    larger = ADAM.but(resolution=Size(192, 192), augmentations=())
    result = run(trial(ADAM, 0.5), trial(larger, 0.4, alone=True, images_per_second=15))
    assert [point.x for point in series.ap_against(Cost.SPEED_ALONE, result)] == [15]
    assert {point.x for point in series.ap_against(Cost.SPEED_SHARED, result)} == {12}
    assert len(PLOTS[1].draw(result).axes) == 3
    winner_never_alone = replace(result, trials=result.trials[1:])
    assert table(winner_never_alone)[1][TRAINING] == pages.UNMEASURED


def test_training_times_are_scaled_from_the_plan_and_labelled_as_estimates():
    larger = ADAM.but(resolution=Size(320, 320))
    result = run(trial(ADAM, 0.5), trial(larger, 0.4))
    assert "From step 0 it takes an estimated 10 min on this machine" in summary(result)
    assert [(row[TRAINING], row[INFERENCE]) for row in table(result)] == [
        ("10 min", "50†"),
        ("40 min", "200†"),
        ("10 min", "50†"),
    ]
    assert "†" not in table(run(trial(ADAM, 0.5, alone=True)))[0]["Training images/s"]


def test_the_table_and_plots_of_a_real_run_can_be_recomputed_from_trials_csv(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "store/run-2.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    result = RunFolder(tmp_path).published()
    write_table(result.trials, tmp_path / "trials.csv")
    csv = pandas.read_csv(tmp_path / "trials.csv", index_col="number")
    speeds, peaks = (
        [point for points in plotted(result, label).values() for point in points]
        for label in (Cost.SPEED_SHARED, "Host memory")
    )
    rows = table(result)
    assert [rows[end]["Trials"] for end in (0, -1)] == ["9, 12, 19, 22, 23", "1, 16, 18, 20"]
    for row in rows:
        listed = csv.loc[map(int, row["Trials"].split(", "))]
        ap, speed = listed.ap.mean(), listed.images_per_second.median()
        peak = listed.peak_host_bytes.median()
        assert (row["AP"], row["Training images/s"]) == (f"{ap:.3f}", f"{speed:.0f}†")
        assert row["Peak memory"] == format_size(peak)
        assert row[INFERENCE] == f"{1000 * listed.seconds_per_image.median():.3g}†"
        assert pytest.approx([speed, ap], rel=1e-5) in speeds
        assert pytest.approx([peak / GIB, ap], rel=1e-5) in peaks
    assert f"AP {rows[0]['AP']}" in result.verdict and rows[-1]["AP"] in result.verdict
    assert f"at most {format_size(csv.peak_host_bytes[24])} of host" in summary(result)
    (line,) = PLOTS[5].draw(result).axes[0].lines
    assert list(line.get_xdata()) == [step for step, _ in result.trials[24].measured.memory_curve]


def test_a_batch_that_ran_out_of_memory_is_given_no_peak():
    killed = trial(ADAM.but(batch_size=64), outcome=Outcome.HOST_OOM, peak_host_bytes=None)
    (memory,) = PLOTS[2].draw(run(killed)).axes
    lines = {line.get_label(): list(line.get_xdata()) for line in memory.lines}
    assert lines == {"160x160": [4], Mark.OUT_OF_MEMORY: [64, 64]} and not memory.collections


def test_scores_from_an_earlier_validation_sample_are_not_mixed_in():
    stale = trial(ADAM, 0.9), trial(ADAM.but(anchor_scale=2.0), 0.95)
    result = run(*stale, trial(ADAM, 0.5, seed=1))
    resumed = (replace(t, validation_sample="stratified") for t in result.trials[3:])
    result = replace(result, trials=(*result.trials[:3], *resumed))
    assert [(row["Trials"], row["AP"]) for row in table(result)] == [("3", "0.500"), ("4", "0.200")]


def test_a_winner_that_differs_only_in_reader_buffers_has_the_ap_of_the_users_config():
    result, lean = run(), USERS.but(buffers=Buffers(64, 1, 1, 1))
    (row,) = table(replace(result, winner=replace(result.baseline, candidate=lean)))
    assert row["Candidate"] == "winner (your config, with smaller reader buffers)"
    assert row["AP"] == "0.200"


def test_seeds_are_one_candidate_with_their_mean_at_the_longest_length():
    other = ADAM.but(anchor_scale=2.0)
    result = run(
        *(trial(ADAM, ap, seed=seed) for seed, ap in enumerate((0.5, 0.6))),
        trial(other, 0.01, images=400),
        *(trial(other, ap, seed=seed) for seed, ap in enumerate((0.3, 0.4, 0.5))),
    )
    rows = [(row["Candidate"], row["AP"], row["Trials"]) for row in table(result)]
    assert rows == [
        ("winner", "0.550", "1, 2"),
        ("runner-up", "0.400", "4, 5, 6"),
        ("your config", "0.200", "7"),
    ]
    assert table(result)[1]["Settings"] == "anchor_scale 2"
    assert sorted(p.ap for p in series.ap_against(Cost.MEMORY, result)) == pytest.approx(
        [0.2, 0.4, 0.55]
    )


def test_a_trial_from_before_a_knob_existed_is_still_its_candidates():
    result = run(trial(ADAM, 0.5))
    older = (
        replace(
            t, candidate=Candidate(**{n: v for n, v in t.candidate.items() if "anchor" not in n})
        )
        for t in result.trials
    )
    assert table(replace(result, trials=tuple(older))) == table(result)


def test_a_runner_up_above_the_winner_shows_the_recorded_reason_and_never_a_guess():
    smaller = ADAM.but(resolution=Size(96, 96))
    result = run(trial(ADAM, 0.5), trial(smaller, 0.9), trial(smaller, 0.8, seed=1))
    assert WHY not in table(result)[1]
    recorded = replace(result, not_chosen=(NotChosen(3, Obstacle.WITHIN_NOISE, "the reason"),))
    assert [row[WHY] for row in table(recorded)] == [
        pages.UNMEASURED,
        "the reason",
        pages.UNMEASURED,
    ]


def test_a_failure_is_shown_unless_a_later_trial_succeeded():
    other, small = ADAM.but(anchor_scale=2.0), Buffers(64, 1, 1, 1)
    killed = trial(other, stage=Stage.CONFIRM, outcome=Outcome.HOST_OOM)
    result = run(trial(ADAM, 0.5), trial(other, 0.9), killed)
    assert table(result)[1][WHY] == "it ran out of memory in trial 3"
    assert WHY not in table(run(trial(ADAM, 0.5), killed, trial(other.but(buffers=small), 0.4)))[1]


def test_a_winner_borrows_no_figure_from_other_candidates_trials():
    other = trial(ADAM.but(learning_rate=0.003), 0.5)
    winner = table(run(other))[0]
    assert {winner[title] for title in ("AP", "Trials", "Training images/s")} == {pages.UNMEASURED}
    assert Mark.WINNER not in plotted(run(other), "Host memory")

    memory = PLOTS[1].draw(run(other, trial(ADAM, stage=Stage.CONFIRM))).axes[0]
    (height,) = (c.get_offsets()[0][1] for c in memory.collections if c.get_label() == "winner")
    assert height == memory.get_yticks()[0] < 0
    assert memory.get_yticklabels()[0].get_text() == "no AP"


def test_plots_of_one_point_are_left_out_and_so_are_knobs_that_were_not_tried(tmp_path):
    result, folder = run(winner=USERS), RunFolder(tmp_path)
    folder.plots.mkdir()
    (folder.plots / "rates.png").touch()
    write_files(folder, Stored(result, "", "", {}), Progress())
    assert sorted(path.name for path in folder.plots.iterdir()) == ["curves.png", "timeline.png"]
    assert folder.page.read_text().count("<img") == 2 and "compared" not in summary(result)
    assert "epsilon" not in folder.page.read_text().lower().partition("<img")[0]
    (first, _) = json.loads(folder.result.read_text())["trials"]
    assert (first["cores"], first["settings"].keys()) == (1, USERS.keys())
    assert pandas.read_csv(folder.table)["alone"].tolist() == [True, False]

    wider = run(trial(USERS.but(batch_size=8), 0.1, alone=True), winner=USERS)
    assert drawn(wider) == {"curves", "candidates", "batches", "timeline"}
    assert "compared these settings: batch_size (2 values)." in summary(wider)


def test_each_optimizer_has_its_own_panel_of_learning_rates():
    adams = (trial(ADAM, 0.5), trial(ADAM.but(learning_rate=0.003), 0.4))
    both = run(*adams, trial(USERS.but(learning_rate=0.02), 0.3))
    rates = {
        s.optimizer: {point.x for point in s.points} for s in series.learning_rate_sweeps(both)
    }
    assert rates == {"momentum": {0.02, 0.08}, "adam": {0.001, 0.003}}
    assert [axes.get_title() for axes in PLOTS[3].draw(both).axes] == ["momentum", "adam"]
    assert [sweep.optimizer for sweep in series.learning_rate_sweeps(run(*adams))] == ["adam"]
    assert table(both)[-1]["Settings"] == "optimizer momentum; learning_rate 0.08"


def test_a_tie_between_groups_of_learning_rates_goes_to_the_winners_group():
    smaller = ADAM.but(resolution=Size(128, 128))
    earlier = trial(smaller, 0.1), trial(smaller.but(learning_rate=0.0003), 0.14)
    result = run(*earlier, trial(ADAM, 0.24), trial(ADAM.but(learning_rate=0.003), 0.08))
    (sweep,) = series.learning_rate_sweeps(result)
    assert {(point.x, point.ap) for point in sweep.points} == {(0.001, 0.24), (0.003, 0.08)}


def test_trials_side_by_side_have_rows_of_their_own_and_their_time_adds_up():
    slow_start = trial(ADAM, 0.5, startup_seconds=40.0, train_seconds=10.0)
    result = run(slow_start, trial(ADAM, 0.5, seed=1), workers=2)
    assert {span.row for span in series.timeline(result)} == {"worker 1", "worker 2"}
    seconds = {activity: 240 * share for activity, share in series.time_shares(result).items()}
    assert seconds == pytest.approx(dict(zip(Activity, (70, 130, 40), strict=True)))


def test_the_fastest_config_is_shown_by_its_speed():
    timed = (
        trial(USERS.but(batch_size=size), stage=Stage.SPEED, alone=True, images_per_second=speed)
        for size, speed in ((8, 30), (16, 31))
    )
    result = run(*timed, winner=USERS.but(batch_size=8), objective=Objective.THROUGHPUT)
    result = replace(result, not_chosen=(NotChosen(2, Obstacle.WITHIN_NOISE, "the reason"),))
    winner, faster, _ = table(result)
    assert (winner["Training images/s"], faster["Training images/s"]) == ("30", "31")
    assert faster[WHY] == "the reason"


@pytest.mark.parametrize(
    ("speeds", "time_share"), [((13, 14, 18), 0), ((10, 11, 12), 0.25), ((20, 25), -0.25)]
)
def test_drift_in_the_machines_speed_is_not_an_augmentations_cost(speeds, time_share):
    having = [trial(ADAM, 0.3, images_per_second=speed) for speed in speeds]
    lacking = trial(ADAM.but(augmentations=()), 0.3, images_per_second=15)
    (cost,) = augmentation_costs([*having, lacking])
    assert cost.augmentations == ADAM.augmentations
    assert cost.time_share == pytest.approx(time_share)


def test_an_augmentation_has_one_cost_however_many_shapes_show_it():
    shapes = ADAM, ADAM.but(batch_size=2 * ADAM.batch_size)
    pairs = [c for having in shapes for c in (having, having.but(augmentations=()))]
    (cost,) = augmentation_costs([trial(c, 0.3, images_per_second=15) for c in pairs])
    assert cost.augmentations == ADAM.augmentations


def test_the_main_plot_has_each_trainings_scores_against_its_own_minutes(project, library):
    result = simulate(project, library, budget=500).result
    curves = {curve.mark: curve for curve in series.learning_curves(result)}
    for mark, last in ((Mark.WINNER, result.winner), (Mark.BASELINE, result.baseline)):
        own = [t for t in result.trials if t.score and t.candidate == last.candidate]
        assert curves[mark].aps == [trial.ap for trial in own]
        assert curves[mark].minutes[-1] == pytest.approx(
            sum(t.measured.train_seconds for t in own) / 60
        )
    assert "reads slightly high" in PLOTS[0].caption and PLOTS[0].draw(result)


def test_ap_is_plotted_against_latency_with_its_limit(project, library):
    result = simulate(project, library, budget=700, max_latency=0.035).result
    (winner,) = plotted(result, "Inference latency")[Mark.WINNER]
    assert winner == pytest.approx([1000 * result.latency_seconds, result.winner.ap])
    assert "the limit is 35 ms" in summary(result)


@pytest.mark.parametrize("setting", [{"scale_jitter": 0.5}, {"freeze_batchnorm": True}])
def test_a_setting_that_changes_the_speed_changes_the_training_time(setting):
    plain = ADAM.but(scale_jitter=0.0, freeze_batchnorm=False)
    slower = trial(plain.but(**setting), 0.4, images_per_second=6)
    result = run(trial(plain, 0.5), slower, winner=plain)
    assert [row[TRAINING] for row in table(result)] == ["10 min", "20 min", "10 min"]


def test_the_trials_of_an_earlier_night_are_not_counted_in_this_nights_time():
    result = run(trial(ADAM, 0.5))
    carried = (replace(trial, from_run="last night") for trial in result.trials[:2])
    result = replace(result, trials=(*carried, result.trials[2]))
    assert "<dd>1 trial took 4 min" in pages.run_page(Stored(result, "", "", {}), {})


def test_the_table_and_the_text_give_one_inference_time_for_one_model():
    on_one_core = trial(ADAM, 0.5, seconds_per_image=1.44, latency_seconds=1.44)
    on_all_cores = trial(ADAM.but(learning_rate=0.003), 0.4, alone=True, seconds_per_image=0.3)
    result = run(on_one_core, on_all_cores, latency_seconds=1.44, max_latency_seconds=1.5)
    assert [row[INFERENCE] for row in table(result)] == ["1,440"] * 3
    assert "1,440 ms for each image on one CPU thread, and the limit is 1,500 ms" in summary(result)


def test_each_stretch_of_a_learning_curve_takes_the_time_of_its_own_trial():
    shared = trial(ADAM, 0.3, images_per_second=10, scores=(Score(600, 0.3, 0.4),))
    scores = (*shared.measured.scores, Score(1800, 0.5, 0.6))
    alone = trial(ADAM, 0.5, alone=True, images_per_second=40, scores=scores)
    result = run(replace(shared, first_step=0), replace(alone, first_step=150))
    curves = {curve.mark: curve for curve in series.learning_curves(result)}
    assert curves[Mark.WINNER].minutes == pytest.approx([1, 1.5])
