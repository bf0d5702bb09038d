"""The portfolio's first member is emitted, unless this search's scores speak against it."""

from dataclasses import replace

import pytest

from autotune.core.candidate import Optimizer
from autotune.core.trial import Outcome, Stage
from autotune.pipeline import paths, schedule
from autotune.space import portfolio
from autotune.space.bounds import Length, Range
from tests.support.expected import candidate_of
from tests.support.inputs import record, write_records
from tests.support.simulation import PORTFOLIO, World, simulate, step_of

TOO_SLOW_TO_SCORE = World(seconds_per_image=2, start_seconds=30)
SAME_SIZE = {"resolution": Range(128, 128), "batch_size": Range(4, 4), "budget": 500}
RMSPROP_FIRST = replace(PORTFOLIO, members=PORTFOLIO.members[::-1])


@pytest.fixture
def search(project, library):
    """Search a MobileNet SSD that is fine-tuned with momentum, under a cosine that is too long."""
    project.edit("rms_prop_optimizer", "momentum_optimizer")
    project.edit("      epsilon: 1.0\n      decay: 0\n", "      momentum_optimizer_value: 0.9\n")
    project.edit("batch_size: 8", "batch_size: 4")
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.012")
    project.edit("total_steps: 3000", "total_steps: 50000")

    def run(world, kind="detection", **options):
        def edit(config):
            config = config.set(paths.CHECKPOINT, "ckpt")
            return config.set(("train_config", "fine_tune_checkpoint_type"), kind)

        return simulate(project, library, world, edit=edit, **options)

    return run


def bases(run):
    return {name: change.basis for name, change in run.changes.items()}


def test_where_nothing_can_be_compared_the_first_member_is_emitted(search):
    run = search(TOO_SLOW_TO_SCORE)
    assert {bases(run)[name] for name in ("optimizer", "learning_rate", "resolution")} == {"prior"}
    assert (run.winner.optimizer, run.winner.learning_rate) == (Optimizer.ADAM, 0.001)
    assert run.winner.shape.height == 160  # half of the checkpoint's own
    assert candidate_of(run.config) == run.winner and "momentum" not in run.config.text
    assert "other data" in run.result.verdict and run.result.status == "confirmed"


def test_a_member_holds_its_learning_rate_and_then_decays_it_to_the_last_step(search):
    config = search(TOO_SLOW_TO_SCORE).config
    cosine, steps = config.get(schedule.known_schedule(config).path), config.get(schedule.NUM_STEPS)
    assert (cosine.warmup_steps + cosine.hold_base_rate_steps, cosine.total_steps) == (
        steps / 2,
        steps,
    )


def test_a_sound_config_is_kept_where_nothing_can_be_compared(project, search):
    project.edit("total_steps: 50000", "total_steps: 3000")
    assert not search(TOO_SLOW_TO_SCORE).changes


def test_a_sound_config_keeps_its_settings_at_another_length(project, search):
    project.edit("total_steps: 50000", "total_steps: 3000")
    run = search(TOO_SLOW_TO_SCORE, length=Length(6000))
    assert run.winner == run.space.user and run.result.plan.steps == 6000


def test_a_very_long_training_that_was_asked_for_is_no_fault(project, search):
    project.edit("num_steps: 3000", "num_steps: 50000")
    assert not search(TOO_SLOW_TO_SCORE, length=Length(50_000)).changes


def test_a_sound_config_keeps_its_settings_if_only_its_buffers_must_shrink(project, search):
    project.edit("total_steps: 50000", "total_steps: 3000")
    write_records(project.train, [record({"padding": [bytes(3 << 20)]})] * 12)
    run = search(TOO_SLOW_TO_SCORE, gib=4)
    assert run.winner != run.space.user and run.winner.learns_like(run.space.user)


@pytest.mark.parametrize("slots", [1, 2])
def test_the_portfolio_is_tried_at_its_own_learning_rate_before_the_users(project, search, slots):
    project.edit("total_steps: 50000", "total_steps: 3000")
    project.edit("      momentum_optimizer_value: 0.9\n", "")
    project.edit("momentum_optimizer", "adam_optimizer")
    project.edit("learning_rate_base: 0.012", "learning_rate_base: 0.00001")
    project.edit("warmup_learning_rate: 0.0004", "warmup_learning_rate: 0")
    trials = search(World(), slots=slots, budget=400).result.trials
    member = next(t.candidate for t in trials if t.score and t.candidate.shape.height == 160)
    assert member.learning_rate == 0.001


@pytest.mark.parametrize(("batch_size", "rate"), [(2, 0.00071), (16, 0.002)])
def test_a_members_learning_rate_follows_the_batch_size(project, search, batch_size, rate):
    project.edit("batch_size: 4", f"batch_size: {batch_size}")
    run = search(
        World(seconds_per_image=1, start_seconds=10), resolution=Range(128, 128), budget=700
    )
    assert (run.winner.optimizer, run.winner.learning_rate) == (Optimizer.ADAM, rate)


@pytest.mark.parametrize(("momentum", "rate"), [(0.9, 0.0001), (0.99, 0.00001), (0.5, 0.0005)])
def test_rmsprop_keeps_the_users_momentum_and_takes_the_recorded_step(
    project, search, momentum, rate
):
    project.edit("momentum_optimizer_value: 0.9", f"momentum_optimizer_value: {momentum}")
    run = search(TOO_SLOW_TO_SCORE, portfolio=RMSPROP_FIRST, resolution=Range(128, 128))
    emitted = run.config.message.train_config.optimizer.rms_prop_optimizer
    assert run.winner.learning_rate == rate and candidate_of(run.config) == run.winner
    assert (emitted.momentum_optimizer_value, emitted.epsilon, emitted.decay) == pytest.approx(
        (momentum, 1e-6, 0)
    )


def test_the_search_recovers_from_a_portfolio_whose_rates_are_ten_times_too_high(search):
    members = tuple(replace(m, learning_rate=10 * m.learning_rate) for m in PORTFOLIO.members)
    world = World(best_step=0.173, resolution_gain=0, rate_caps_accuracy=True)
    run = search(world, portfolio=replace(PORTFOLIO, members=members), **SAME_SIZE)
    assert 1 / 3 < step_of(run.winner) / world.best_step < 3


def test_what_a_winner_shares_with_the_first_member_is_a_prior_until_it_beats_the_users_config(
    search,
):
    first = replace(PORTFOLIO.members[0], learning_rate=0.01)
    world = World(best_step=0.173, resolution_gain=0, users_config_hangs=True, ruined_by="momentum")
    run = search(
        world,
        portfolio=replace(PORTFOLIO, members=(first,)),
        **SAME_SIZE | {"budget": 1200},
    )
    assert (bases(run)["optimizer"], bases(run)["learning_rate"]) == ("prior", "measured")
    assert "other data" not in run.changes["learning_rate"].reason


def test_a_member_that_diverges_is_not_emitted(search):
    run = search(World(seconds_per_image=0.3, diverges_above=0.15), **SAME_SIZE | {"budget": 1200})
    assert Outcome.DIVERGED in run.outcomes() and step_of(run.winner) < 0.15
    assert run.result.status == "confirmed"


def test_a_member_that_scores_worse_is_not_emitted(search):
    run = search(World(best_step=0.173, ruined_by="adam"), **SAME_SIZE)
    assert run.winner.optimizer is not Optimizer.ADAM


@pytest.mark.parametrize(
    "other",
    [{"kind": "classification"}, {"optimizer": (Optimizer.MOMENTUM,)}, {"only_measured": True}],
)
def test_a_member_is_only_for_the_recorded_case_and_within_bounds(search, other):
    assert search(TOO_SLOW_TO_SCORE, **other).winner.optimizer is Optimizer.MOMENTUM


def test_only_measured_gives_the_first_member_as_advice(search):
    run = search(TOO_SLOW_TO_SCORE, only_measured=True)
    assert not run.changes
    assert any("left out" in f.message and "adam" in f.message for f in run.result.findings)


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, 2000), ({"length": Length(1000)}, 1000), ({"keep_schedule": True}, 1000)],
)
def test_a_short_training_is_made_longer_within_twice_its_cost(project, search, options, steps):
    project.edit("num_steps: 3000", "num_steps: 1000")
    run = search(World(seconds_per_image=0.5, start_seconds=30), **SAME_SIZE | options)
    assert run.config.get(schedule.NUM_STEPS) == run.result.plan.steps == steps


def test_a_zoo_batch_that_fits_is_reduced_if_it_leaves_no_time_for_probes(project, search):
    project.edit("batch_size: 4", "batch_size: 128")
    run = search(World(seconds_per_image=0.01), gib=64, budget=600)
    assert run.winner.batch_size <= 32 and run.result.winner.score


def test_the_real_portfolio_gives_candidates_that_a_config_can_hold(search):
    run = search(World(), portfolio=portfolio.PORTFOLIO, budget=500)
    members = list(portfolio.PORTFOLIO.candidates(run.space, run.space.start))
    assert members and all(map(run.space.allows, members))
    assert run.result.status == "confirmed" and candidate_of(run.config) == run.winner


def test_a_config_that_contradicts_itself_does_not_lead_because_it_was_scored_first(search):
    trials = search(World(seconds_per_image=0.05), slots=2).result.trials
    assert next(trial for trial in trials if trial.score).as_written
    assert not any(trial.stage is Stage.STRESS_TEST for trial in trials)
    assert (
        next(t for t in trials if t.stage is Stage.RATE).candidate.optimizer
        is not Optimizer.MOMENTUM
    )


def test_a_member_that_proves_slower_than_expected_is_not_tried_again_in_a_smaller_shape(search):
    large = replace(PORTFOLIO.members[0], settings=portfolio.Settings(resolution=0.8))
    world = World(pixel_share=2.5, seconds_per_image=0.03)
    run = search(world, portfolio=replace(PORTFOLIO, members=(large,)), slots=2, budget=600)
    first = [t.candidate.shape for t in run.result.trials if t.score and not t.as_written][:2]
    assert {shape.batch_size for shape in first} == {4}


def test_a_faulty_config_that_begins_best_is_tried_with_its_fixes_next(search):
    run = search(World(best_step=0.173, ruined_by="adam"), **SAME_SIZE)
    ours = [t.candidate for t in run.result.trials if t.score and not t.as_written]
    whole = [c for c in ours if c.optimizer is not Optimizer.ADAM]
    assert whole[0].learns_like(run.space.corrected) and not run.summary.winner.length.as_written


def test_a_better_learning_rate_is_followed_up_and_carried_to_later_members(project, search):
    project.edit("learning_rate_base: 0.012", "learning_rate_base: 0.3")
    first = replace(PORTFOLIO.members[0], learning_rate=0.01)
    others = (replace(first, settings=portfolio.Settings(size)) for size in (0.4, 0.6))
    world = World(best_step=0.173, resolution_gain=0, rate_caps_accuracy=True)
    run = search(world, portfolio=replace(PORTFOLIO, members=(first, *others)), budget=700)
    begun = [t.candidate for t in run.result.trials if t.score and not t.first_step]
    rates = [c.learning_rate for c in begun if c.optimizer is Optimizer.ADAM]
    assert rates[:5] == [0.01, 0.01, 0.0033, 0.0011, 0.00037]
    assert next(c for c in begun if c.shape.height == 192).learning_rate == 0.0011


@pytest.mark.parametrize(
    ("epochs", "asked", "is_tried"),
    [
        (50, {}, True),
        (200, {}, False),
        (200, {"augmentations": (("random_crop_image",), ("random_horizontal_flip",))}, True),
    ],
)
def test_a_long_training_keeps_its_crops_unless_the_user_asks(
    project, search, epochs, asked, is_tried
):
    project.edit("random_horizontal_flip", "random_crop_image")
    write_records(project.train, [record() for _ in range(80)])
    uncropped = replace(PORTFOLIO.members[0], settings=portfolio.Settings(crops=False))
    members = replace(PORTFOLIO, members=(PORTFOLIO.members[0], uncropped))
    length = Length(steps=epochs * 80 // 4)
    run = search(World(), portfolio=members, length=length, **SAME_SIZE, **asked)
    tried = {trial.candidate.augmentations for trial in run.result.trials if trial.score}
    assert any("crop" not in " ".join(names) for names in tried) is is_tried
