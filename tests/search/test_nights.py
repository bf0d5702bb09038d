"""Searches that go on from others: after a crash, and night after night."""

from dataclasses import replace

import optuna
import pytest

from autotune.core.result import HistoryOutcome, Objective
from autotune.core.trial import Measurement, Outcome, Stage
from autotune.search.result.summary import summarize
from autotune.search.view import View
from autotune.space.bounds import Range
from autotune.store.database import Database
from autotune.store.locks import Locks
from autotune.study.history import carried_trials
from tests.support.simulation import Killed, World, new_store, simulate

NOISY = World(noise=0.015, resolution_gain=0.45)


@pytest.fixture
def search(project, library):
    return lambda world=NOISY, **options: simulate(project, library, world, **options)


@pytest.mark.parametrize("trial", [1, 8, 24])
def test_a_killed_search_goes_on_without_repeating_a_trial(search, trial):
    database = Database(optuna.storages.InMemoryStorage(), Locks())
    first = new_store(database)
    with pytest.raises(Killed):
        search(replace(NOISY, killed_at_trial=trial), store=first)
    run = search(store=new_store(database))
    trials = run.result.trials
    assert (run.result.status, run.winner.shape.height > 128) == ("confirmed", True)
    assert 0.8 * 1200 < run.result.elapsed_seconds < 1200
    assert list(trials[: len(first.trials)]) == first.trials
    assert [trial.number for trial in trials] == list(range(len(trials)))
    ended = [
        (t.stage, t.candidate, t.first_step)
        for t in trials
        if t.measured.outcome is not Outcome.CRASHED
    ]
    assert len(ended) == len(set(ended)) >= len(trials) - 1
    assert all(trial.state.is_finished() for trial in run.study.trials)


@pytest.mark.slow
def test_noise_does_not_change_the_winner_over_a_week(search):
    world = World(noise=0.02, resolution_gain=0, best_step=0.7)  # so that nothing is truly better
    nights = [search(world)]
    for seed in range(1, 7):
        nights.append(search(world, nights=nights, seed=seed, budget=900))
    assert {night.config.text for night in nights} == {nights[0].config.text}


def test_a_later_night_continues_the_paused_trainings(search):
    world = World(seconds_per_image=0.05, resolution_gain=0)
    first = search(world, budget=600)
    second = search(world, budget=600, nights=[first], seed=1)
    paused = first.summary.winner
    own = (t for t in second.result.trials if t.score and not t.from_run)
    assert next(t for t in own if t.candidate == first.winner).first_step == paused.saved_step > 0
    assert second.result.succession.earlier_trials > 1
    assert second.result.winner.ap > first.result.winner.ap


def test_a_gain_beyond_noise_replaces_the_winner(search):
    world = replace(NOISY, resolution_gain=1)
    first = search(world, resolution=Range(128, 128))
    second = search(world, nights=[first], seed=1)
    assert second.result.succession.decision is HistoryOutcome.REPLACED
    assert second.winner.shape.height > 128 and "was beaten" in second.result.succession.reason


@pytest.mark.parametrize(
    ("change", "words"),
    [({"gib": 2.0}, "too little memory"), ({"resolution": Range(high=160)}, "no longer within")],
)
@pytest.mark.slow
def test_a_winner_that_cannot_stay_is_replaced(search, change, words):
    world = replace(NOISY, best_step=2.0)
    first = search(world)
    second = search(world, nights=[first], seed=1, **change)
    assert first.winner.shape.height > second.winner.shape.height
    assert second.result.status == "confirmed" and words in second.result.succession.reason
    assert Outcome.HOST_OOM not in second.outcomes()


def test_a_night_too_short_to_compare_candidates_keeps_the_winner(search):
    first = search()
    second = search(nights=[first], budget=140)
    assert (second.result.status, second.winner) == ("confirmed", first.winner)
    assert second.config.text == first.config.text


@pytest.mark.parametrize(
    ("first", "status"), [(10, "infeasible"), (60, "unconfirmed"), (400, "confirmed")]
)
def test_more_time_carries_a_finished_search_on(search, first, status):
    store = new_store()
    before = search(budget=first, store=store).result
    after = search(budget=1200, store=store).result
    assert (before.status, after.status) == (status, "confirmed")
    assert after.trials[: len(before.trials)] == before.trials
    assert 0.85 * 1200 < after.elapsed_seconds < 1200 and after.gain.low > 0


def test_a_little_more_time_does_not_cost_a_search_its_confirmation(search):
    store = new_store()
    before = search(budget=400, store=store)
    after = search(budget=440, store=store)
    assert (after.result.status, after.config.text) == ("confirmed", before.config.text)


def test_edits_to_the_config_stand_unless_they_are_beaten(project, search):
    world = World(resolution_gain=0, most_pace_lost=0, helped_by="random_adjust_hue")
    sets = {"augmentation_sets": (("hue", ("random_horizontal_flip", "random_adjust_hue")),)}
    first = search(world, budget=500, batch_size=Range(8, 8), **sets)
    assert "augmentations" in first.changes
    project.edit("batch_size: 8", "batch_size: 4")
    project.edit(": 128", ": 160")
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.01")
    second = search(world, budget=250, nights=[first], seed=1, **sets)
    winner = second.winner
    assert (winner.batch_size, winner.shape.height, winner.learning_rate) == (4, 160, 0.01)
    assert "augmentations" in second.changes and "edited" in second.result.succession.reason
    third = search(world, budget=140, nights=[first, second], seed=2, **sets)
    assert third.config.text == second.config.text


def test_an_edited_batch_size_rescales_the_tuned_learning_rate(project, search):
    first = search(budget=400, batch_size=Range(8, 8))
    assert "learning_rate" in first.changes
    project.edit("batch_size: 8", "batch_size: 2")
    second = search(nights=[first], budget=140)
    assert second.winner.batch_size == 2 and "batch_size" not in second.changes
    assert second.winner.learning_rate == pytest.approx(first.winner.learning_rate / 2, rel=0.05)


def test_an_edit_that_is_beaten_is_replaced_with_this_nights_evidence(project, search):
    first = search(budget=140)
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.001")
    change = search(nights=[first], budget=700).changes["learning_rate"]
    assert (change.before, change.basis) == ("0.001", "measured") and "AP" in change.reason


def test_when_too_many_trainings_are_paused_the_newest_are_carried(search):
    scored = next(trial for trial in search(budget=200).result.trials if trial.score)
    trials = [
        replace(
            scored,
            candidate=scored.candidate.but(learning_rate=n + 1),
            from_run="2026-01-01" if n < 60 else None,
        )
        for n in range(63)
    ]
    carried = [trial.from_run for trial in carried_trials(trials, "2026-01-02")]
    assert (len(carried), carried.count("2026-01-02")) == (60, 3)


def test_a_confirmed_rival_does_not_replace_an_unconfirmed_previous_best(search):
    night = search(nights=[search()], seed=1)
    assert night.result.succession.decision is HistoryOutcome.KEPT
    trials, best = night.result.trials, night.summary.winner
    rival = next(
        t
        for t in trials
        if t.score and not t.as_written and not t.candidate.learns_like(best.candidate)
    )
    confirmation = next(trial for trial in trials if trial.stage is Stage.CONFIRM)
    measured = replace(confirmation.measured, checkpoint=None)
    swapped = replace(
        confirmation, candidate=rival.candidate, length=rival.length, measured=measured
    )
    trials = tuple(swapped if trial is confirmation else trial for trial in trials)
    view = View(night.view.setup, replace(night.view.snapshot, trials=trials))
    result = summarize(view, night.result.machine, interrupted=False).result
    assert (result.status, result.winner.candidate) == ("unconfirmed", best.candidate)


def test_speeds_and_peaks_are_not_carried_to_another_machine(search):
    scored = next(trial for trial in search(budget=200).result.trials if trial.score)
    (carried,) = carried_trials((scored,), "last night", same_machine=False)
    assert carried.score == scored.score and scored.measured.images_per_second
    assert carried.measured.images_per_second is carried.measured.peak_host_bytes is None


def test_a_probe_that_was_stopped_while_it_was_scored_keeps_its_earlier_scores(search):
    scored = next(trial for trial in search(budget=200).result.trials if trial.score)
    measured = Measurement(Outcome.TIMEOUT, steps=900, checkpoint="later")
    stopped = replace(scored, first_step=scored.measured.steps, measured=measured)
    (carried,) = carried_trials((scored, stopped), "last night")
    assert (carried.score, carried.measured.checkpoint) == (scored.score, "later")


def test_a_night_with_no_time_to_time_anything_keeps_the_fastest_batch(search):
    world, options = World(seconds_per_step=0.1), {"objective": Objective.THROUGHPUT, "gib": 3.6}
    first = search(world, **options)
    second = search(world, nights=[first], budget=50, **options)
    assert not any(trial.stage is Stage.SPEED for trial in second.result.trials)
    assert second.winner.batch_size == first.winner.batch_size > 8
    assert second.result.succession.reason.endswith("no other candidate was clearly faster.")


def test_a_later_night_does_not_explore_for_longer_after_a_score_below_the_first_nights(search):
    world = World(seconds_per_image=0.05, resolution_gain=0)
    second = search(world, budget=600, nights=[search(world, budget=1200)], seed=1)
    view = second.view
    end = view.snapshot.elapsed_seconds + view.exploring_seconds
    assert end == pytest.approx(600 * view.setup.portfolio.exploration_share)
