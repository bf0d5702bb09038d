"""Probes are scored on validation images that represent the whole validation set."""

from collections import Counter
from pathlib import Path

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.limits import MemoryLimits
from autotune.core.progress import Progress
from autotune.data import example, tfrecord
from autotune.pipeline import paths
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.study.trial_inputs import prepare_trials
from tests.support.inputs import record, write_records

VALIDATION_PATH = (*paths.EVAL_READERS, 0, *paths.INPUT_PATH, 0)


def prepare(project, library, scratch):
    inspection = inspect(project.config, library, Overrides(), Progress())
    space = Space(Problem(inspection.config, inspection.train.scanned.summary))
    return prepare_trials(inspection, space, MemoryLimits(2**32), project.folder, scratch)


def test_the_first_hundred_of_300_sorted_records_have_every_class(project, library, tmp_path):
    classes = enumerate([b"disc", b"square", b"triangle"], start=1)
    labelled = [record({example.CLASS_ID: [n], example.CLASS_TEXT: [name]}) for n, name in classes]
    write_records(project.val, [data for data in labelled for _ in range(100)])
    inputs, setup, _ = prepare(project, library, tmp_path)
    scored = list(tfrecord.records(Path(inputs.probe_config.get(VALIDATION_PATH))))[:100]
    assert sorted(Counter(scored).values()) == [33, 33, 34]
    assert (setup.validation_sample, inputs.validation_records) == (
        f"stratified-{inputs.scored_images}",
        300,
    )
    assert inputs.confirmation_config.get(VALIDATION_PATH) == str(project.val)


def test_a_set_that_is_scored_whole_keeps_its_earlier_scores_comparable(project, library, tmp_path):
    inputs, setup, _ = prepare(project, library, tmp_path)
    assert setup.validation_sample is None
    assert inputs.probe_config.get(VALIDATION_PATH) == str(project.val)
