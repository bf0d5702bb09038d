"""How the budget is spent, on a made-up machine with a made-up clock."""

import math
from dataclasses import replace

import pytest

from autotune.core.candidate import Size
from autotune.core.result import Objective
from autotune.core.trial import Score, Stage
from autotune.report.series import Activity, time_shares
from autotune.search.halving import FirstScore, end_of_exploring
from autotune.space.bounds import Length, Range
from autotune.space.knob import WITHIN_BOUNDS
from autotune.space.lengths import Lengths
from tests.support.simulation import World, step_of


def test_twenty_minutes_go_to_many_candidates_and_mostly_to_training(search):
    result = search(World(noise=0.015), slots=2).result
    assert len({trial.candidate for trial in result.trials if trial.score}) >= 15
    assert time_shares(result)[Activity.TRAINING] > 0.75
    full = [trial for trial in result.trials if trial.is_ok_and_scored]
    assert all(
        trial.measured.steps * trial.candidate.batch_size == trial.score.images for trial in full
    )


@pytest.mark.slow
def test_longer_budgets_buy_longer_probes_and_are_used_up(project, search):
    project.edit("3000", "200000")
    lengths = []
    for budget in (300, 1200, 2 * 3600):
        result = search(World(start_seconds=10), budget=budget, length=Length(200_000)).result
        assert result.status == "confirmed" and 0.8 * budget < result.elapsed_seconds < budget
        assert len(result.trials) < 100
        lengths.append(result.winner.score.images)
    assert lengths == sorted(set(lengths)) and lengths[-1] > 4 * lengths[1]


def test_the_time_kept_for_a_second_confirmation_trains_the_winner_if_none_is_needed(search):
    world = World(seconds_per_image=0.05, start_seconds=22, script_starts=3, library_mib=400)
    result = search(world, budget=480, gib=1.95, batch_size=Range(8, 8)).result
    (confirmation,) = (trial for trial in result.trials if trial.stage is Stage.CONFIRM)
    later = result.trials[confirmation.number + 1 :]
    assert result.status == "confirmed" and 0.93 * 480 < result.elapsed_seconds < 480
    assert {trial.candidate for trial in later} == {confirmation.candidate}
    assert later[0].first_step == confirmation.measured.steps
    assert result.winner.score == later[-1].score


def test_a_winner_that_cannot_finish_is_confirmed_early_and_scored_at_the_deadline(search):
    result = search(World(seconds_per_image=0.05, loop_slowdown=2)).result
    (confirmation,) = (trial for trial in result.trials if trial.stage is Stage.CONFIRM)
    last = result.trials[-1]
    assert result.status == "confirmed" and 0.97 * 1200 < result.elapsed_seconds < 1200
    assert confirmation.measured.train_seconds < 60 and confirmation.measured.evaluation_bytes
    assert (last.candidate, last.score) == (confirmation.candidate, result.winner.score)
    assert last.measured.steps > 1.5 * confirmation.measured.steps


def test_the_last_probe_is_scored_even_if_that_takes_longer_than_before(search):
    result = search(World(seconds_per_image=0.05, scoring_growth=0.2)).result
    assert result.trials[-1].score == result.winner.score and result.elapsed_seconds > 0.95 * 1200


def test_the_learning_rate_found_at_one_batch_size_is_carried_to_the_next(search):
    world = World(best_step=3.0)
    run = search(world)
    others = [t.candidate for t in run.result.trials if t.score and t.candidate.batch_size != 8]
    assert others
    for candidate in others[:2]:
        step = step_of(candidate)
        assert abs(math.log(step / world.best_step)) < math.log(2)


def test_throughput_takes_the_fastest_batch_and_keeps_resolution_and_augmentation(project, search):
    project.edit("3000", "2000")
    run = search(World(seconds_per_step=0.1), objective=Objective.THROUGHPUT, gib=3.6)
    trials = run.result.trials
    assert (run.result.status, run.winner.batch_size) == ("confirmed", 32)
    assert {(t.candidate.shape.height, t.candidate.augmentations) for t in trials} == {
        (128, ("random_horizontal_flip",))
    }
    assert not any(trial.score for trial in trials) and Stage.STRESS_TEST in {
        t.stage for t in trials
    }
    assert (
        "1.77 times yours" in run.result.verdict and "images/s" in run.changes["batch_size"].reason
    )
    assert any("2.0 times as many images" in finding.message for finding in run.result.findings)


def test_throughput_keeps_your_batch_on_a_tie_and_steps_an_unstable_rate_down(project, search):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 9")
    run = search(objective=Objective.THROUGHPUT)
    assert (run.result.status, list(run.changes)) == ("confirmed", ["learning_rate"])
    assert "yours diverged" in run.result.verdict


@pytest.mark.parametrize("sizes", [(8, 16), (4, 8), (4, 8, 16)])
def test_throughput_times_listed_batch_sizes_on_either_side_of_yours(search, sizes):
    run = search(objective=Objective.THROUGHPUT, batch_size=Range.of(sizes))
    timed = {
        trial.candidate.batch_size for trial in run.result.trials if trial.stage is Stage.SPEED
    }
    assert (timed, run.winner.batch_size) == ({*sizes}, 8)


def test_throughput_never_lowers_the_resolution_to_fit(search):
    world = World(bytes_per_pixel=100_000)
    assert search(world, gib=2.5, objective=Objective.THROUGHPUT).result.status == "infeasible"
    lower = search(world, gib=2.5, objective=Objective.THROUGHPUT, resolution=Range(64, 64))
    assert (lower.result.status, lower.winner.shape.height) == ("confirmed", 64)


def test_the_users_augmentation_sets_replace_the_built_in_ones(search):
    sets = (("bare", ()), ("colour", ("random_adjust_hue", "random_horizontal_flip")))
    run = search(World(helped_by="random_adjust_hue", resolution_gain=0), augmentation_sets=sets)
    assert {trial.candidate.augmentations for trial in run.result.trials} == {
        ("random_horizontal_flip",),
        (),
        ("random_horizontal_flip", "random_adjust_hue"),
    }
    assert "random_adjust_hue" in run.winner.augmentations


def test_a_training_that_starts_learning_late_is_still_compared(search):
    assert search(World(takes_off_after=4000)).result.winner.ap > 0.2


def test_no_interval_is_given_where_nothing_has_learnt(search):
    result = search(World(takes_off_after=10**6), budget=400).result
    assert result.gain is None and "no candidate reached" in result.verdict


@pytest.mark.parametrize(
    ("aps", "stage", "end"),
    [
        ((), Stage.CHALLENGE, 475),
        ((0.2, 0.21, 0.1), Stage.CHALLENGE, 250),
        ((0.2, 0.21, 0.1), Stage.RATE, 325),
        ((0.2, 0.4, 0.41), Stage.CHALLENGE, 325),
        ((0.2, 0.4, 0.6), Stage.CHALLENGE, 400),
    ],
)
def test_exploring_goes_on_after_a_clear_gain_or_a_better_learning_rate(aps, stage, end):
    firsts = [FirstScore(100 * turn, stage, Score(1, ap, ap)) for turn, ap in enumerate(aps)]
    assert end_of_exploring(firsts, now=300, end=1000, share=0.25) == end


@pytest.mark.parametrize(("measured_cost", "steps"), [(0.5, 6000), (1.5, 4000), (2.4, 3000)])
def test_a_noisy_timing_keeps_a_length_between_equal_cost_and_cost_by_pixels(
    search, measured_cost, steps
):
    view = search(budget=150, resolution=Range(128, 128)).view
    start = view.start.candidate
    larger = start.but(resolution=Size(128, 256))
    speeds = {start.shape: 1.0, larger.shape: 1 / measured_cost}
    problem = replace(view.problem, data=replace(view.problem.data, counted_records=5000))
    assert Lengths(problem, start, True, speeds.get, 1.0).of(larger).steps == steps


def test_your_config_keeps_its_label_after_a_stress_test(project, search):
    project.edit("warmup_steps: 100", "warmup_steps: 500")
    run = search(World(seconds_per_image=0.1), budget=400)
    yours = [trial.stage for trial in run.result.trials if trial.as_written]
    assert yours[:2] == [Stage.STRESS_TEST, Stage.BASELINE] and Stage.CHALLENGE not in yours


def test_a_listed_batch_size_far_above_the_others_is_measured(project, search):
    project.edit("batch_size: 8", "batch_size: 256")
    run = search(batch_size=Range(8, 256, (8, 256)), gib=64, held_out=4)
    assert run.view.start.candidate.batch_size == 256


def test_a_learning_rate_that_the_user_set_is_not_said_to_be_scaled(project, search):
    project.edit("batch_size: 8", "batch_size: 128")
    run = search(batch_size=Range(8, 8), learning_rate=Range(0.002, 0.002), held_out=4)
    assert run.changes["learning_rate"].reason == WITHIN_BOUNDS
