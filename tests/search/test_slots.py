"""Probes side by side, on a made-up machine."""

import itertools
from dataclasses import replace

import pytest

from autotune.core.trial import Stage
from tests.support.simulation import PORTFOLIO, World, new_store, simulate


@pytest.fixture
def search(project, library):
    return lambda world=None, **options: simulate(project, library, world, **options).result


def overlapping(trials):
    return [
        (a, b)
        for a, b in itertools.combinations(trials, 2)
        if max(a.started_seconds, b.started_seconds) < min(a.ended_seconds, b.ended_seconds)
    ]


def test_two_slots_train_more_and_reported_speeds_are_of_a_worker_alone(search):
    one, two = search(budget=600), search(budget=600, slots=2)
    images = [
        sum(
            (t.measured.steps - t.first_step) * t.candidate.batch_size
            for t in run.trials
            if t.score
        )
        for run in (one, two)
    ]
    assert two.status == "confirmed" and images[1] > 1.4 * images[0]
    assert not overlapping(one.trials) and two.trials[0].alone
    for trial in itertools.chain(*overlapping(two.trials)):
        assert not trial.alone and trial.stage is not Stage.CONFIRM
    for trial in (two.baseline, two.winner):
        shape = trial.candidate.shape
        assert trial.measured.images_per_second == pytest.approx(
            shape.batch_size / World().step_seconds(shape)
        )


def test_probes_take_turns_where_two_would_not_fit(search):
    result = search(budget=600, slots=2, gib=2.4)
    assert result.status == "confirmed" and all(trial.alone for trial in result.trials)


def test_probes_take_turns_once_sharing_is_seen_not_to_pay(search):
    trials = search(World(shared=2.6), slots=2).trials
    shared = [trial.number for trial in trials if not trial.alone]
    assert shared and max(shared) < 5 < len(trials)


@pytest.mark.parametrize(("slowdown", "ends_alone"), [(1.0, False), (1.7, True)])
def test_a_leader_that_cannot_finish_gets_the_machine_if_sharing_slows_it(
    project, library, slowdown, ends_alone
):
    world = World(shared=slowdown, seconds_per_image=0.06)
    run = simulate(project, library, world, slots=2)
    probes = [trial for trial in run.result.trials if trial.score]
    assert not any(trial.alone for trial in probes[:4])
    assert probes[-1].alone == ends_alone and run.result.status == "confirmed"
    assert all(trial.candidate == run.winner for trial in probes if trial.alone)


def test_probes_stay_side_by_side_if_the_leader_can_finish_beside_them(project, library):
    run = simulate(project, library, World(shared=1.7, resolution_gain=0), slots=2)
    assert not any(trial.alone for trial in run.result.trials if trial.score)
    assert run.summary.winner.finished


def test_probes_stay_side_by_side_while_the_leader_could_still_finish_alone(project, library):
    world = World(resolution_gain=0, start_seconds=18, script_starts=3.3, shared=1.7)
    run = simulate(project, library, replace(world, seconds_per_image=0.01), slots=2)
    assert run.summary.winner.finished
    assert all(t.candidate == run.winner for t in run.result.trials if t.score and t.alone)


def test_a_leader_trains_while_it_waits_for_the_machine(project, library):
    world = World(resolution_gain=0, start_seconds=18, script_starts=3.3, shared=1.7, noise=0.03)
    run = simulate(project, library, replace(world, seconds_per_image=0.03), slots=2, seed=1)
    last = [trial for trial in run.result.trials if not trial.alone][-1]
    assert last.candidate == run.winner and last.score.fraction not in run.summary.winner.rungs
    assert run.result.trials[last.number + 1].alone


def test_with_more_time_a_leader_that_was_late_shares_the_machine_again(project, library):
    world, store = World(shared=1.7, seconds_per_image=0.06, resolution_gain=0), new_store()
    before = simulate(project, library, world, slots=2, store=store).result.trials
    after = simulate(project, library, world, slots=2, store=store, budget=3000)
    assert [trial for trial in before if trial.score][-1].alone
    assert not any(trial.alone for trial in after.result.trials[len(before) :] if trial.score)
    assert after.summary.winner.finished


def test_a_leader_that_cannot_finish_has_rivals_until_halfway(project, library):
    world = World(shared=1.6, seconds_per_image=0.04, resolution_gain=0)
    portfolio = replace(PORTFOLIO, exploration_share=0.2)
    run = simulate(project, library, world, slots=2, portfolio=portfolio)
    shared = [trial for trial in run.result.trials if not trial.alone]
    assert max(trial.ended_seconds for trial in shared) == pytest.approx(600, abs=50)
    assert run.view.exploring_seconds + run.view.snapshot.elapsed_seconds < 500
    assert run.result.trials[-1].alone and run.result.trials[-1].candidate == run.winner
