"""The model folder that a search writes for its winner."""

from dataclasses import replace
from pathlib import Path

import pytest

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.data.checkpoint import latest_in
from autotune.store.model_folder import ModelFolder
from autotune.store.run_folder import RunFolder
from autotune.study import winners_model
from tests.support.inputs import write_checkpoint
from tests.support.simulation import simulate


def save(prefix):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    write_checkpoint(prefix)
    (prefix.parent / "checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')


@pytest.fixture
def run(project, library):
    """A search whose winner has 3,000 steps."""
    return simulate(project, library, held_out=4)


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def write(run, folder, project, library):
    """Write the winner's model from a checkpoint at `step`, with averaged weights of step 100."""
    inspection = inspect(project.config, library, Overrides(), Progress())

    def write(step, result=run.result):
        save(folder.checkpoints.path / str(step) / "ckpt-1")
        save(folder.checkpoints.path / str(step) / "best/step-100")
        winner = replace(run.summary.winner, checkpoint=str(step), saved_step=step)
        winners_model.write(folder, result, winner, run.config, inspection, False)
        return winners_model.read(folder, result)

    return write


def test_a_finished_training_is_used_instead_of_earlier_averaged_weights(write):
    model = ModelFolder(Path(write(3000).path))
    assert model.training().best_checkpoint is None and not model.best.exists()


def test_a_confirmation_that_ran_past_the_end_counts_as_the_last_step(write):
    assert write(3040).step == 3000


def test_a_later_training_can_point_the_best_folder_at_its_own_checkpoint(write):
    model = ModelFolder(Path(write(100).path))
    better = model.copy_as_best(model.latest(), 200)
    model.replace_best(better, model.training().best_checkpoint)
    assert latest_in(model.best) == better


def test_a_training_that_began_again_does_not_replace_its_further_trained_model(write, run, folder):
    first = write(2000)
    assert write(100) == first and not (folder.path / "model-2").exists()
    other_trial = replace(run.result, winner=run.summary.winner.trials[-1])
    assert other_trial.winner.number != run.result.winner.number
    assert write(200, other_trial).path == f"{first.path}-2"
    assert winners_model.read(folder, run.result) == first
    assert write(2500).path == first.path


def test_a_report_sees_that_the_user_has_finished_the_training(write, run, folder):
    model = ModelFolder(Path(write(100).path))
    model.save(replace(model.training(), checkpoint_step=3000, best_ap=0.7))
    found = winners_model.read(folder, run.result)
    assert (found.step, found.finished, found.ap) == (3000, True, 0.7)
