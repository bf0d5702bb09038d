"""A model folder: the library's checkpoints, and what `train` keeps beside them."""

import dataclasses
import glob
import json
import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

import cattrs
import filelock

from autotune.core.errors import InputError
from autotune.core.files import replacing, write_text
from autotune.core.training import Training
from autotune.data import checkpoint
from autotune.store.formats import refuse_if_newer
from autotune.store.outputs import Outputs

FORMAT = 1
CONFIG, LABEL_MAP, PAGE, CURVES = "pipeline.config", "label_map.pbtxt", "report.html", "curves.png"

_BEST_PREFIX = "step-"


def training_json(training: Training) -> dict[str, object]:
    return {"format": FORMAT, **dataclasses.asdict(training)}


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.logs = self.path / "logs"
        self.record = self.path / "training.json"
        self.best = self.path / "best"
        self.evaluation = self.path / "evaluation"
        # The config and the label map behind the latest checkpoint.
        self.as_trained = self.logs / "as-trained.config"
        self.labels_as_trained = self.logs / "as-trained.pbtxt"

    @property
    def outputs(self) -> Outputs:
        """Read afresh, as `report` may write here while a training runs."""
        return Outputs(self.path)

    def claim(self) -> AbstractContextManager[object]:
        """Two trainings in one folder would delete each other's checkpoints."""
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            return filelock.FileLock(self.logs / "train.lock").acquire(timeout=0)
        except filelock.Timeout as error:
            message = "another training is running in this folder. Wait for it, or name another --model-dir"
            raise InputError.of(message, self.path) from error
        except OSError as error:
            message = f"the folder cannot be made: {error.strerror}. Name another --model-dir"
            raise InputError.of(message, self.path) from error

    def latest(self) -> str | None:
        """The newest checkpoint, unless it is the one without weights that TF2 saves at step 0."""
        prefix = checkpoint.latest_in(self.path)
        saved = checkpoint.read_checkpoint(prefix) if prefix else None
        return None if saved and saved.intact and not saved.has_weights else prefix

    def training(self) -> Training | None:
        """None for a folder of the library's own. Its paths are those of the folder as it now lies."""
        if not self.record.exists():
            return None
        try:
            document = json.loads(self.record.read_bytes())
            refuse_if_newer(document["format"], FORMAT, self.record)
            training = cattrs.Converter(detailed_validation=False).structure(document, Training)
        except (ValueError, TypeError, KeyError) as error:
            message = "this is damaged, or not a file that `autotune train` wrote. Move it away; the checkpoints work without it"
            raise InputError.of(message, self.record) from error

        def under(folder: Path, path: str | None) -> str | None:
            return path and str(folder / Path(path).name)

        return dataclasses.replace(
            training,
            checkpoint=under(self.path, training.checkpoint),
            best_checkpoint=under(self.best, training.best_checkpoint),
            report=under(self.path, training.report),
        )

    def save(self, training: Training) -> None:
        text = json.dumps(training_json(training), indent=1, allow_nan=False)
        write_text(self.record, text + "\n")

    def add_config(self, text: str) -> Path:
        """Every config that runs is kept, numbered in order."""
        kept = [path.stem.removeprefix("run-") for path in self.logs.glob("run-*.config")]
        last = max(map(int, filter(str.isdecimal, kept)), default=0)
        if not last and self.as_trained.exists():  # of a release that kept only that one
            last = 1
            shutil.copyfile(self.as_trained, self.logs / "run-1.config")
        write_text(path := self.logs / f"run-{last + 1}.config", text)
        return path

    def adopt(self, config: str, label_map: str | None) -> None:
        """From now on the latest checkpoint is this config's."""
        copies = {CONFIG: (config, self.as_trained), LABEL_MAP: (label_map, self.labels_as_trained)}
        for name, (text, in_logs) in copies.items():
            if text is not None:
                write_text(in_logs, text)
                if self.outputs.may_write(name):
                    self.outputs.write(name, text)

    def copy_as_best(self, prefix: str, step: int) -> str:
        """The library deletes all but its latest checkpoints, and looks at no other folder."""
        copy = str(self.best / f"{_BEST_PREFIX}{step}")
        for source in [*glob.glob(glob.escape(prefix) + ".data-*"), prefix + ".index"]:
            target = Path(copy + source.removeprefix(prefix))
            with open(source, "rb") as original, replacing(target) as file:
                shutil.copyfileobj(original, file)
        return copy

    def settle_best(self, prefix: str, replaced: str | None) -> None:
        """Call once the record names the new copy. The library's exporters can then take `best/`."""
        if self.outputs.may_write("best/checkpoint"):
            self.outputs.write("best/checkpoint", f'model_checkpoint_path: "{Path(prefix).name}"\n')
        if replaced and replaced != prefix:
            for ending in (".index", ".data-?????-of-?????"):
                for file in glob.glob(glob.escape(replaced) + ending):
                    os.unlink(file)
