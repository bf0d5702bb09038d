"""The search's decisions, on a made-up machine whose truth is known."""

import pytest
from optuna.trial import TrialState

from autotune.core.candidate import Optimizer
from autotune.core.trial import Outcome, Stage
from autotune.core.units import GIB
from autotune.pipeline.schedule import NUM_STEPS
from autotune.search.selection import is_clearly_higher
from autotune.space.bounds import Range
from tests.support.expected import candidate_of
from tests.support.inputs import image_bytes, record, write_records
from tests.support.replay_backend import ReplayBackend
from tests.support.simulation import World, new_store, step_of

GOOD_RATE = "learning_rate_base: 0.07"


def stages(run):
    return [trial.stage for trial in run.result.trials]


@pytest.mark.parametrize("seed", range(3))
def test_a_bad_config_is_cured_within_the_budget_with_every_knob_varied(project, search, seed):
    project.edit("decay: 0\n", "decay: 0.9\n")
    run = search(seed=seed)
    result = run.result
    assert (result.status, result.gain.low > 0) == ("confirmed", True)
    assert 0.9 * 1200 < result.elapsed_seconds < 1200
    assert run.winner.shape.height > 128 and run.winner.decay == 0
    assert "silently decays" in run.changes["decay"].reason
    assert candidate_of(run.config) == run.winner
    for knob in ("batch_size", "resolution", "augmentations", "learning_rate", "epsilon"):
        assert len({getattr(trial.candidate, knob) for trial in result.trials}) > 1, knob
    at_last_common_rung = {score.fraction: score.ap for score in result.winner.measured.scores}
    assert (
        result.gain.ap == at_last_common_rung[result.baseline.score.fraction] - result.baseline.ap
    )
    assert result.winner.measured.peak_host_bytes == result.trials[-1].measured.peak_host_bytes


def test_every_probe_resumes_where_its_candidate_paused(search):
    reached = {}
    for trial in (t for t in search(budget=700, slots=2).result.trials if t.score):
        key = trial.candidate, trial.as_written
        assert trial.first_step == reached.get(key, 0)
        reached[key] = trial.measured.steps
    assert len(reached) > 5 and max(reached.values()) >= 8 * min(reached.values())


def test_the_confirmation_continues_the_winner(search):
    run = search(World(seconds_per_image=0.05), budget=600)
    trials = run.summary.winner.trials
    (at,) = (at for at, trial in enumerate(trials) if trial.stage is Stage.CONFIRM)
    assert trials[at].measured.steps > trials[at].first_step == trials[at - 1].measured.steps > 0
    assert run.summary.winner.saved_step == trials[-1].measured.steps >= trials[at].measured.steps


@pytest.mark.parametrize("seed", range(4))
def test_no_candidate_is_clearly_ahead_of_the_winner_at_its_rung_or_a_later_one(search, seed):
    result = search(World(noise=0.03), seed=seed, budget=500, slots=2).result
    own = result.winner.score
    rivals = [t.score for t in result.trials if t.score and t.score.fraction >= own.fraction]
    assert not any(is_clearly_higher(score, own) for score in rivals)


@pytest.mark.parametrize("best_step", [0.03, 15])
def test_the_learning_rate_walks_far_beyond_the_first_guesses(search, best_step):
    world = World(best_step=best_step, resolution_gain=0, rate_caps_accuracy=True)
    assert 1 / 3 < step_of(search(world, slots=2).winner) / best_step < 3


@pytest.mark.slow
def test_a_good_config_comes_back_byte_for_byte_despite_noise(project, search):
    project.edit("learning_rate_base: 0.004", GOOD_RATE)
    world = World(resolution_gain=0, noise=0.02)
    runs = [search(world, seed=seed, budget=700, batch_size=Range(8, 8)) for seed in range(20)]
    unchanged = [run.config.text == project.config.read_text() for run in runs]
    assert unchanged == ["the tuned config" not in run.result.verdict for run in runs]
    assert sum(unchanged) >= 19


def test_a_latency_limit_excludes_the_most_accurate_resolution(search):
    assert search(World(resolution_gain=0.6), budget=700).winner.shape.height > 160
    result = search(World(resolution_gain=0.6), budget=900, max_latency=0.035).result
    assert result.winner.candidate.shape.height == 160 and result.latency_seconds <= 0.035


def test_a_config_over_the_latency_limit_is_made_smaller_or_refused(search):
    run = search(budget=500, max_latency=0.015)
    assert (run.result.status, run.winner.shape.height < 128) == ("confirmed", True)
    result = search(budget=500, max_latency=0.0001).result
    assert result.status == "infeasible" and "--max-latency" in result.verdict


def test_an_augmentation_that_ruins_learning_is_dropped(project, search):
    project.edit("learning_rate_base: 0.004", GOOD_RATE)
    run = search(World(ruined_by="random_horizontal_flip", resolution_gain=0))
    assert "random_horizontal_flip" not in run.winner.augmentations


def test_a_diverging_baseline_is_recorded_and_optuna_is_told(project, search):
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.4")
    project.edit("epsilon: 1.0", "epsilon: 1e-6")
    run = search()
    assert (run.result.status, run.result.baseline.measured.outcome) == (
        "confirmed",
        Outcome.DIVERGED,
    )
    assert "diverged" in run.result.verdict and step_of(run.winner) < 3
    told = next(
        t for t in run.study.trials if t.user_attrs.get("trial", {}).get("outcome") == "diverged"
    )
    assert told.state is TrialState.PRUNED and told.params and told.constraints["diverged"] > 0


@pytest.mark.parametrize("slots", [1, 2])
def test_a_search_ends_well_if_the_disk_limit_holds_only_two_checkpoints(
    project, search, monkeypatch, slots
):
    def keep_two(backend, best_first):
        backend.disk.intersection_update(best_first[:2])

    monkeypatch.setattr(ReplayBackend, "keep_checkpoints", keep_two)
    project.edit("decay: 0\n", "decay: 0.9\n")
    run = search(slots=slots)
    assert run.result.status == "confirmed" and run.summary.winner.checkpoint in run.disk


def test_batch_1000_is_never_started_and_num_steps_is_kept(project, search):
    project.edit("batch_size: 8", "batch_size: 1000")
    run = search(gib=2.5, resolution=Range(128, 128))
    assert run.result.baseline is None and "yours was not run" in run.result.verdict
    assert max(trial.candidate.batch_size for trial in run.result.trials) <= 64
    assert run.result.status == "confirmed" and run.config.get(NUM_STEPS) == 3000
    assert run.result.winner.measured.peak_host_bytes <= 0.9 * 2.5 * GIB


def test_buffers_are_given_up_before_batch_and_resolution(project, search):
    write_records(
        project.train,
        [record({"padding": [bytes(3 << 20)]}, image=image_bytes(size=(3024, 4032)))] * 12,
    )
    run = search(World(resolution_gain=0), gib=3.3)
    assert (
        run.winner.batch_size,
        run.winner.shape.height,
        run.winner.buffers.shuffle_buffer_size,
    ) == (
        8,
        128,
        12,
    )
    assert "shuffle_buffer_size: 12" in run.config.text
    assert Outcome.HOST_OOM not in run.outcomes()
    assert any("autotune shrink" in finding.message for finding in run.result.findings)


@pytest.mark.parametrize(("seconds_per_image", "bottleneck"), [(0.1, True), (5, False)])
def test_photos_are_the_bottleneck_only_of_a_quick_model(
    project, search, seconds_per_image, bottleneck
):
    write_records(project.train, [record(image=image_bytes(size=(3024, 4032)))] * 2)
    findings = search(World(seconds_per_image=seconds_per_image), held_out=4).result.findings
    assert any("bottleneck" in finding.message for finding in findings) == bottleneck


@pytest.mark.slow
def test_resolution_goes_after_batch_and_batch_1_goes_last(search):
    kept = search(
        World(bytes_per_pixel=12_000, resolution_gain=0),
        gib=2.5,
        budget=400,
        resolution=Range(high=128),
    ).winner
    assert kept.shape.height == 128 and kept.batch_size < 8
    lowered = search(World(bytes_per_pixel=30_000), gib=2.5, budget=400)
    assert lowered.winner.shape.height < 128 and lowered.winner.batch_size > 1
    assert lowered.changes["resolution"].reason.startswith("even batch 2 at 128x128")
    last = search(World(bytes_per_pixel=100_000), gib=2.5, budget=400)
    assert last.winner.batch_size == 1
    assert any("batch norm" in finding.message for finding in last.result.findings)


def test_a_probe_that_runs_out_of_memory_does_not_end_the_search(search):
    run = search(World(bytes_per_pixel=12_000), gib=2.5)
    assert run.outcomes()[0] is Outcome.HOST_OOM and run.result.status == "confirmed"
    assert run.study.trials[0].params and run.study.trials[0].constraints["memory"] > 0


def test_a_shape_that_ran_out_of_memory_is_not_tried_again_for_a_small_saving(project, search):
    write_records(project.train, [record({"padding": [bytes(50_000)]})] * 12)
    run = search(World(bytes_per_pixel=30_000), gib=2.5, budget=400)
    killed = [t.candidate.shape for t in run.result.trials if t.measured.outcome.out_of_memory]
    assert killed and len(killed) == len(set(killed))


def test_after_a_failed_confirmation_the_next_candidate_is_confirmed(search):
    run = search(World(library_mib=800), gib=2.3, resolution=Range(160, 192))
    confirmations = [trial for trial in run.result.trials if trial.stage is Stage.CONFIRM]
    assert [trial.measured.outcome for trial in confirmations] == [Outcome.HOST_OOM, Outcome.OK]
    assert run.winner == confirmations[1].candidate and run.result.status == "confirmed"


def test_the_users_config_is_confirmed_again_with_smaller_buffers(project, search):
    project.edit("learning_rate_base: 0.004", GOOD_RATE)
    write_records(project.train, [record(image=image_bytes(size=(1500, 1500)))] * 12)
    run = search(
        World(library_mib=800),
        budget=600,
        gib=2.8,
        batch_size=Range(8, 8),
        resolution=Range(128, 128),
    )
    first, *_, last = (trial for trial in run.result.trials if trial.stage is Stage.CONFIRM)
    assert (first.as_written, first.measured.outcome) == (True, Outcome.HOST_OOM)
    assert last.measured.ok and last.candidate.learns_like(first.candidate)
    assert "kept, with smaller reader buffers" in run.result.verdict
    assert run.changes and all("larger buffers" in change.reason for change in run.result.changes)


def test_a_finished_winner_whose_checkpoint_is_gone_is_trained_again(search):
    store = new_store()
    assert search(held_out=4, store=store).summary.winner.finished
    store.disk.clear()
    run = search(held_out=4, store=store, budget=2400)
    assert run.summary.winner.saved_step == run.config.get(NUM_STEPS)


def test_if_nothing_fits_the_message_says_what_would(search):
    run = search(gib=1.2)
    assert (run.result.status, run.config, run.result.winner) == ("infeasible", None, None)
    assert "--host-memory of about 1.5" in run.result.verdict


@pytest.mark.parametrize(
    ("budget", "status"),
    [(10, "infeasible"), (60, "unconfirmed"), (150, "confirmed"), (360, "confirmed")],
)
def test_short_budgets_are_kept(search, budget, status):
    result = search(budget=budget).result
    assert (result.status, result.elapsed_seconds < budget) == (status, True)
    assert ("--budget" in result.verdict) == (status == "infeasible")


@pytest.mark.parametrize("job", [1, 2, 20])
def test_a_hung_probe_costs_neither_the_budget_nor_the_result(search, job):
    run = search(World(hangs_at_trial=job))
    assert Outcome.TIMEOUT in run.outcomes()
    assert run.result.status == "confirmed" and run.result.elapsed_seconds < 1200


def test_a_slow_model_ends_confirmed_with_accuracy_unresolved(search):
    run = search(World(seconds_per_image=2, start_seconds=30))
    assert run.result.status == "confirmed" and "accuracy unresolved" in run.result.verdict
    assert not run.changes and Stage.STRESS_TEST in stages(run)


def test_four_validation_images_are_too_few_to_compare_configs(search):
    run = search(held_out=4)
    assert "4 validation images, too few" in run.result.verdict and not run.changes
    assert run.summary.winner.finished


def test_pinned_and_bounded_knobs_hold_in_every_probe(search):
    run = search(
        batch_size=Range(4, 4),
        resolution=Range(96, 160),
        epsilon=Range(0.01, 0.01),
        augmentations=(("random_adjust_hue",),),
    )
    ours = [trial.candidate for trial in run.result.trials if trial.candidate.batch_size != 8]
    assert {(c.batch_size, c.epsilon, c.augmentations) for c in ours} == {
        (4, 0.01, ("random_adjust_hue",))
    }
    assert all(96 <= candidate.shape.height <= 160 for candidate in ours) and run.winner in ours
    assert run.config.get(NUM_STEPS) == 3000  # as 6,000 would be 2,000 epochs of these 12 images


@pytest.mark.parametrize("switch", [None, Optimizer.RMSPROP])
def test_a_momentum_config_is_tuned_as_it_is_or_switched(project, search, switch):
    project.edit("rms_prop_optimizer", "momentum_optimizer")
    project.edit("      epsilon: 1.0\n      decay: 0\n", "")
    run = search(optimizer=(switch or Optimizer.MOMENTUM,))
    assert run.result.gain.low > 0 and run.result.baseline.candidate.epsilon is None
    assert (run.winner.optimizer, run.winner.epsilon is None) == (
        switch or Optimizer.MOMENTUM,
        not switch,
    )
    assert candidate_of(run.config) == run.winner


def test_a_candidate_that_always_hangs_does_not_stop_the_others(project, search):
    project.edit("decay: 0\n", "decay: 0.9\n")
    run = search(World(users_config_hangs=True), resolution=Range(128, 128), batch_size=Range(8, 8))
    assert run.outcomes().count(Outcome.TIMEOUT) == 2
    assert run.summary.winner.finished and run.result.status == "confirmed"


@pytest.mark.parametrize("optimizer", [Optimizer.ADAM, Optimizer.RMSPROP])
def test_every_listed_epsilon_is_tried(search, optimizer):
    listed = (1e-10, 1e-3, 3.0)
    same_shape = {"resolution": Range(128, 128), "batch_size": Range(8, 8), "budget": 500}
    run = search(optimizer=(optimizer,), epsilon=Range.of(listed), **same_shape)
    assert {t.candidate.epsilon for t in run.result.trials if not t.as_written} == set(listed)


def test_one_slow_worker_tries_a_new_candidate_after_the_users_config(project, search):
    project.edit("decay: 0\n", "decay: 0.9\n")
    run = search(World(seconds_per_image=0.05, start_seconds=16), budget=360)
    assert run.winner.epsilon < 1 and run.result.status == "confirmed"
