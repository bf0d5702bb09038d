"""A search corrects a config that contradicts itself, even if no probe is scored."""

import pytest

from autotune.pipeline.schedule import NUM_STEPS
from autotune.space.bounds import Length, Range
from tests.support.simulation import World, simulate, step_of

TOO_SLOW_TO_SCORE = World(seconds_per_image=2, start_seconds=30)


@pytest.fixture
def search(project, library):
    """Search a config as tutorials leave it: the zoo's schedule for batch 128, at batch 4."""
    project.edit("rms_prop_optimizer", "momentum_optimizer")
    project.edit("      epsilon: 1.0\n      decay: 0\n", "")
    project.edit("batch_size: 8", "batch_size: 4")
    project.edit("learning_rate_base: 0.004", "learning_rate_base: .08")
    project.edit("warmup_learning_rate: 0.0004", "warmup_learning_rate: .026666")
    project.edit("warmup_steps: 100", "warmup_steps: 1000")
    project.edit("total_steps: 3000", "total_steps: 50000")
    return lambda world=TOO_SLOW_TO_SCORE, **options: simulate(project, library, world, **options)


def changes(run):
    return {
        name: (change.before, change.after, change.basis) for name, change in run.changes.items()
    }


def test_rules_apply_even_if_no_probe_is_scored(search):
    run = search()
    assert run.result.status == "confirmed" and "contradicted itself" in run.result.verdict
    assert changes(run) == {
        "learning_rate": ("0.08", "0.014", "rule"),
        "warm-up steps": ("1000", "300", "rule"),
        "total_steps": ("50000", "3000", "rule"),
    }


def test_a_rate_that_probes_moved_is_measured_and_the_schedule_is_still_by_rule(search):
    found = changes(search(World(best_step=0.02, resolution_gain=0), batch_size=Range(4, 4)))
    assert float(found["learning_rate"][1]) < 0.005
    assert (found["learning_rate"][2], found["total_steps"][2]) == ("measured", "rule")


def test_only_measured_makes_no_change_without_a_measurement(project, search):
    assert search(only_measured=True).config.text == project.config.read_text()
    found = changes(search(World(best_step=0.1), only_measured=True))
    assert "learning_rate" in found and "total_steps" not in found
    assert {basis for _, _, basis in found.values()} == {"measured"}


def test_only_measured_still_lets_decay_0_win(project, library):
    project.edit("decay: 0\n", "decay: 0.9\n")
    assert changes(simulate(project, library, only_measured=True))["decay"][1:] == ("0", "measured")
    assert not simulate(project, library, TOO_SLOW_TO_SCORE, only_measured=True).changes


def test_an_absurd_length_is_cut_unless_it_was_asked_for(project, search):
    project.edit("num_steps: 3000", "num_steps: 50000")
    run = search()
    assert changes(run)["num_steps"] == ("50000", "2000", "rule") and run.result.plan.steps == 2000
    assert "total_steps: 2000" in run.config.text
    assert search(length=Length(50_000)).config.get(NUM_STEPS) == 50_000
    longer = search(only_measured=True, batch_size=Range(2, 2)).changes["num_steps"]
    assert longer.after == "100000" and "as many images as before" in longer.reason


def test_the_learning_rate_goes_back_up_if_that_scores_clearly_higher(search):
    run = search(World(best_step=1.1, resolution_gain=0), batch_size=Range(4, 4))
    assert 0.5 < step_of(run.winner) < 2.5 and "total_steps: 50000" not in run.config.text
