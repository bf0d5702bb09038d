"""The table's tasks. A task is a data set together with the model and weights that train on it."""

import tempfile
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from autotune.check.inspected import Library
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.files import replacing, write_text
from autotune.core.progress import Progress
from autotune.data import tfrecord
from autotune.pipeline import paths
from autotune.pipeline.document import Document
from autotune.pipeline.schema import Schema
from autotune.space.problem import Problem

_VALIDATION_RECORDS = ("eval_input_reader", 0, "tf_record_input_reader", "input_path", 0)


class Weights(Enum):
    """The weights that a training starts from."""

    COCO = "coco"
    IMAGENET = "imagenet"
    RANDOM = "scratch"


@dataclass(frozen=True)
class Task:
    data_set: str
    weights: Weights = Weights.COCO

    @property
    def name(self) -> str:
        return f"{self.data_set}-{self.weights.value}"

    def given_config(self, material: Path, work: Path, schema: Schema) -> Document:
        """Return the config that a user would bring, with absolute paths."""
        folder = material.absolute() / self.data_set
        file = folder / ("pipeline.config" if self.weights is Weights.RANDOM else "coco.config")
        config = Document(file.read_text(encoding="utf-8"), schema.pipeline, self.name)
        if self.weights is Weights.IMAGENET:
            config = config.set(paths.CHECKPOINT, "../pretrained/mobilenet_v2/ckpt-1")
            config = config.set(("train_config", "fine_tune_checkpoint_type"), "classification")
        config = paths.with_resolved_paths(config, paths.inputs_of(config, (folder,)))
        return config.set(_VALIDATION_RECORDS, str(self.splits(material, work)[0]))

    def given(self, material: Path, work: Path, library: Library) -> Problem:
        """Return the given config together with the statistics of its training data."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pipeline.config")
            write_text(path, self.given_config(material, work, library.schema).text)
            inspection = inspect(path, library, Overrides(), Progress())
        assert inspection.train
        return Problem(inspection.config, inspection.train.scanned.summary)

    def splits(self, material: Path, work: Path) -> tuple[Path, Path]:
        """Return the validation and test records.

        A data set without a test split gives every second validation record to the test split.
        """
        folder = material.absolute() / self.data_set
        validation, test = folder / "val.record", folder / "test.record"
        if test.exists():
            return validation, test
        halves = [work.absolute() / f"{self.data_set}-{name}.record" for name in ("val", "test")]
        records = list(tfrecord.records(validation))
        for first, path in enumerate(halves):
            with replacing(path) as file:
                for record in records[first::2]:
                    tfrecord.write(file, record)
        return halves[0], halves[1]


_DATA_SETS = ("signs", "aquarium", "pears", "cards", "chess", "bccd", "snacks", "cables")
FINE_TUNING_TASKS = (*map(Task, _DATA_SETS), Task("cards", Weights.IMAGENET))
FROM_SCRATCH_TASK = Task("bccd", Weights.RANDOM)
# These tasks get the extra seeds and the comparison of schedules. They were chosen before any result:
# one data set each of large, mixed and small objects, all with a test split of their own.
REPEATED_TASKS = FINE_TUNING_TASKS[:3]
# These get the longer runs. Their boxes are large enough for a search to try every resolution.
LONGER_TASKS = tuple(map(Task, ("signs", "cards", "snacks")))
