"""Trials are continued only on the inputs that they were measured on."""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.core.trial import TrainingLength
from autotune.options import settings
from autotune.options.request import SearchRequest
from autotune.runtime import limits
from autotune.store.database import Address
from autotune.store.history import History
from autotune.store.run_folder import STUDY_NAME, RunFolder
from autotune.store.trial_store import Key
from autotune.study.fingerprint import fingerprint_of
from autotune.study.history import take_over
from autotune.study.open_study import open_study

RUN = Path(__file__).parents[1] / "store/run-1"


@pytest.fixture
def opened(project, library, trainer, tmp_path):
    """Open a run's study on three shards, given by a training and a validation pattern."""
    for name, source in zip("abc", (project.train, project.train, project.val), strict=True):
        shutil.copy(source, tmp_path / f"shard-{name}")
    machine = limits.resolve(limits.Request(None, None, True))

    @contextlib.contextmanager
    def opened(run, train, validation, **changes):
        files = Overrides(*((f"{tmp_path}/shard-[{names}]",) for names in (train, validation)))
        inspection = inspect(project.config, library, files, Progress())
        fingerprint = replace(fingerprint_of(inspection, trainer, machine), **changes)
        folder, request = RunFolder(tmp_path / run), SearchRequest(settings.checked({}), "")
        address = Address.of_file(folder.storage)
        with open_study(address, STUDY_NAME, request, fingerprint, inspection) as study:
            yield folder, study, fingerprint

    return opened


def test_a_run_does_not_resume_after_a_shard_has_moved_to_the_validation_set(opened):
    for _ in range(2):
        with opened("run", "ab", "c"):
            pass
    refusal = pytest.raises(InputError, match="training and validation files")
    with refusal, opened("run", "a", "bc"):
        pass


def test_a_format_2_run_resumes_though_its_added_validation_reader_had_fewer_fields(
    opened, project
):
    text = project.config.read_text().partition("eval_input_reader")[0]
    text += "train_input_reader { max_number_of_boxes: 300 }\n"
    project.config.write_text(text + "eval_input_reader { shuffle: false num_epochs: 1 }")
    with opened("run", "ab", "c") as (_, study, before), study.store.locked():
        study.store.put(Key.FORMAT, 2)
    project.config.write_text(text)
    with opened("run", "ab", "c") as (_, study, now):
        assert now.model != before.model and study.spent_seconds is not None


@pytest.fixture
def history(opened, tmp_path):
    """A history whose only run has one paused training."""
    history, result = History(tmp_path), RunFolder(RUN).published()
    paused = replace(result.winner.measured, checkpoint="paused")
    trial = replace(result.winner, measured=paused, first_step=0, length=TrainingLength(90, 90))
    with opened("first", "ab", "c") as (folder, study, fingerprint), study.store.locked():
        study.store.carry_over(trial, "")
        study.store.put_result(replace(result, fingerprint=fingerprint), "")
    (folder.checkpoints.path / "paused").mkdir(parents=True)
    history.add_run(folder)
    return history


@pytest.mark.parametrize(("train", "validation", "carried"), [("ab", "c", 1), ("a", "bc", 0)])
def test_a_night_is_not_scored_on_a_shard_that_it_trained_on(
    opened, history, train, validation, carried
):
    with opened("second", train, validation) as (folder, study, fingerprint):
        take_over(history, folder, study, fingerprint, Progress())
        assert len(study.store.trials) == len(folder.checkpoints.names()) == carried


@pytest.mark.parametrize("had_taken_over", [False, True])
def test_a_night_that_is_killed_before_its_first_result_loses_no_paused_training(
    opened, history, had_taken_over
):
    with opened("killed", "ab", "c") as (folder, study, fingerprint), folder.occupied():
        history.add_run(folder)
        if had_taken_over:
            take_over(history, folder, study, fingerprint, Progress())
    with opened("third", "ab", "c") as (folder, study, fingerprint):
        take_over(history, folder, study, fingerprint, Progress())
        assert [trial.measured.checkpoint for trial in study.store.trials] == ["paused"]
    assert folder.checkpoints.names() == {"paused"}
    assert [run.checkpoints.names() for run in history.runs] == [set(), set()]


def test_a_refusal_says_what_differs_without_bare_digests(opened):
    with opened("run", "ab", "c", data="0123abcd", trainer="TensorFlow 2.9, schema 1a2b3c4d"):
        pass
    with pytest.raises(InputError) as raised, opened("run", "ab", "c"):
        pass
    message = str(raised.value)
    assert "other data" in message and "0123abcd" not in message
    assert "TensorFlow 2.9, Object Detection API protos 1a2b3c4d" in message
