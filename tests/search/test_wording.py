"""Verdicts, reasons and advice state only what is true of the run."""

from dataclasses import replace

import pytest

from autotune.core.candidate import Optimizer, Size
from autotune.core.result import Objective, Obstacle
from autotune.core.trial import Outcome
from autotune.search.leaderboard import Leaderboard
from autotune.search.result import advice
from autotune.search.result.summary import summarize
from autotune.search.view import View
from autotune.space.bounds import Length, Range
from tests.support.inputs import record, write_records
from tests.support.simulation import World

ONE_SHAPE = {"batch_size": Range(8, 8), "resolution": Range(128, 128), "budget": 400}


def interrupted(run):
    """Return the result that an interrupt at the end of the tuning would have given."""
    return summarize(run.view, run.result.machine, interrupted=True).result


def test_a_config_that_learnt_nothing_is_not_called_good(search):
    result = interrupted(search(World(takes_off_after=10**6), **ONE_SHAPE))
    assert result.winner.ap < 0.02 and not result.changes
    assert "accuracy unresolved" in result.verdict and "good" not in result.verdict


def test_only_a_finished_search_calls_a_config_good(project, search):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.07")
    run = search(**ONE_SHAPE | {"budget": 600})
    assert "already good" in run.result.verdict
    assert "already good" not in interrupted(run).verdict


@pytest.mark.parametrize("is_second_night", [False, True])
def test_a_rival_that_scored_higher_and_then_diverged_is_not_denied(
    project, search, is_second_night
):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.07")
    options = ONE_SHAPE | {"budget": 600}
    run = search(**options, nights=[search(**options)] if is_second_night else ())
    trials, winner = run.result.trials, run.summary.winner
    rival = next(
        t for t in reversed(trials) if t.score and not t.candidate.learns_like(winner.candidate)
    )
    best = replace(rival.score, ap=0.9, resampled_aps=(0.9,))
    endings = {"scores": (best,)}, {"scores": (), "outcome": Outcome.DIVERGED, "reason": "a NaN"}
    added = (
        replace(rival, number=100 + n, measured=replace(rival.measured, **ending))
        for n, ending in enumerate(endings)
    )
    view = View(run.view.setup, replace(run.view.snapshot, trials=(*trials, *added)))
    summary = summarize(view, run.result.machine, interrupted=False)
    text = summary.succession.reason if is_second_night else summary.result.verdict
    assert "scored higher but was not chosen, as it failed in trial 101: a NaN" in text
    assert "already good" not in summary.result.verdict


def test_the_verdict_gives_the_compared_scores_and_their_difference(search):
    result = search(**ONE_SHAPE).result
    gain = result.gain
    assert "It beats yours. The latest scores that can be compared are AP " in result.verdict
    assert (
        f"{gain.ap:+.3f}, with a 95% interval of {gain.low:+.3f} to {gain.high:+.3f}"
        in result.verdict
    )


def test_the_verdict_counts_only_rivals_that_were_scored(project, search):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.07")
    run = search(World(diverges_above=1.0), **ONE_SHAPE | {"budget": 600})
    scored = sum(bool(contender.scores) for contender in Leaderboard(run.view).contenders)
    assert any(trial.measured.outcome == "diverged" for trial in run.result.trials)
    assert f"none of {scored - 1} other" in run.result.verdict


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"batch_size": Range(16, 16)}, 1000), ({"batch_size": Range(4, 4)}, 4000)],
)
def test_a_rules_reason_quotes_the_users_own_figures(project, search, options, steps):
    project.edit("total_steps: 3000", "total_steps: 50000")
    project.edit("num_steps: 3000", "num_steps: 2000")
    run = search(World(seconds_per_image=0.5), keep_schedule=True, **options)
    change = run.changes["total_steps"]
    assert (change.before, change.after) == ("50000", str(steps))
    assert "50,000" in change.reason and "2,000" in change.reason
    assert not any("stretched" in change.reason for change in run.result.changes)


@pytest.mark.parametrize(("gib", "blames_memory"), [(18, False), (2.5, True)])
def test_memory_is_blamed_for_a_low_resolution_only_if_it_is_short(
    project, search, gib, blames_memory
):
    write_records(project.train, [record(boxes=[(0.1, 0.1, 0.24, 0.24)])] * 12)
    run = search(World(seconds_per_image=2, bytes_per_pixel=30_000), gib=gib)
    small = replace(run.summary.winner, candidate=run.winner.but(resolution=Size(64, 64)))
    (tiny,) = (
        f.message for f in advice.warnings(Leaderboard(run.view), small) if "tiny" in f.message
    )
    assert ("More memory" in tiny) == blames_memory


@pytest.mark.parametrize("loop_slowdown", [1, 1.6, 3])
@pytest.mark.parametrize("seconds", [120, 7200])
def test_train_time_is_kept_at_the_speed_of_the_real_loop(search, seconds, loop_slowdown):
    world = World(seconds_per_image=0.02, loop_slowdown=loop_slowdown, takes_off_after=10**6)
    run = search(world, length=Length(seconds=seconds), **ONE_SHAPE)
    steps, last = run.result.plan.steps, run.result.trials[-1]
    training_seconds = steps * world.step_seconds(run.winner.shape) * loop_slowdown
    assert 0.75 * seconds < training_seconds <= seconds
    assert run.result.plan.hours * 3600 == pytest.approx(training_seconds)
    assert (run.result.status, last.planned_steps) == ("confirmed", steps)
    assert f"num_steps: {steps}" in run.config.text
    assert ("would save no checkpoint" in run.changes["num_steps"].reason) == (steps < 1000)


def test_with_time_for_one_confirmation_train_time_is_undershot(search):
    world = World(seconds_per_image=0.02, loop_slowdown=1.6)
    result = search(world, length=Length(seconds=7200), budget=130).result
    assert result.status == "confirmed" and 1.5 < result.plan.hours <= 2


@pytest.mark.parametrize(
    ("world", "options", "kind"),
    [
        (World(noise=0.02, resolution_gain=0), {}, Obstacle.WITHIN_NOISE),
        (
            World(),
            {
                "learning_rate": Range(0.0002, 0.0002),
                "epsilon": Range(1, 1),
                "optimizer": (Optimizer.RMSPROP,),
            },
            Obstacle.NOT_ALLOWED,
        ),
    ],
)
def test_every_candidate_above_the_winner_has_a_recorded_reason(
    project, search, world, options, kind
):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.07")
    run = search(world, **ONE_SHAPE | options | {"budget": 1500, "slots": 2})
    last = {(t.candidate, t.as_written): t for t in run.result.trials if t.score}
    above = {t.number for t in last.values() if t.ap > run.result.winner.ap}
    assert {entry.trial for entry in run.result.not_chosen} == above
    assert kind in {entry.kind for entry in run.result.not_chosen}


def test_a_batch_size_that_is_barely_faster_has_a_recorded_reason(search):
    result = search(World(seconds_per_step=0.002), objective=Objective.THROUGHPUT).result
    assert result.winner.candidate.batch_size == 8 and result.not_chosen
    for entry in result.not_chosen:
        assert result.trials[entry.trial].candidate.batch_size > 8 and "5%" in entry.reason
