"""Reads and writes a model folder: its checkpoints, and the files that `train` puts beside them."""

import dataclasses
import glob
import json
import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

import filelock

from autotune.core.errors import InputError
from autotune.core.files import replacing, write_text
from autotune.core.training import Training
from autotune.data import checkpoint
from autotune.store import formats
from autotune.store.outputs import Outputs

FORMAT = 1
CONFIG, LABEL_MAP, PAGE, CURVES = "pipeline.config", "label_map.pbtxt", "report.html", "curves.png"


def training_json(training: Training) -> dict[str, object]:
    return {"format": FORMAT, **dataclasses.asdict(training)}


class ModelFolder:
    """The paths of a model folder's files, and the operations on them."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.logs = self.path / "logs"
        self.record = self.path / "training.json"
        self.best = self.path / "best"
        self.evaluation = self.path / "evaluation"
        # These are the config and the label map that trained the latest checkpoint.
        self.as_trained = self.logs / "as-trained.config"
        self.labels_as_trained = self.logs / "as-trained.pbtxt"

    @property
    def outputs(self) -> Outputs:
        """A writer that spares the user's files. It is made anew to see what other writers have added."""
        return Outputs(self.path)

    def claim(self) -> AbstractContextManager[object]:
        """Lock the folder, since two trainings in it would delete each other's checkpoints."""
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
        """Return the newest checkpoint's prefix, if any. TF2's empty checkpoint of step 0 gives None."""
        prefix = checkpoint.latest_in(self.path)
        saved = checkpoint.read_checkpoint(prefix) if prefix else None
        return None if saved and saved.intact and not saved.has_weights else prefix

    def training(self) -> Training | None:
        """Read training.json, if there is one, and adjust its paths in case the folder has moved."""
        if not self.record.exists():
            return None
        try:
            document = formats.read_json(self.record, FORMAT)
            return self.with_own_paths(formats.converter().structure(document, Training))
        except (ValueError, TypeError, KeyError) as error:
            message = "this is damaged, or not a file that `autotune train` wrote. Move it away; the checkpoints work without it"
            raise InputError.of(message, self.record) from error

    def with_own_paths(self, training: Training) -> Training:
        """Return `training` with the paths of its checkpoints and report changed to this folder."""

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
        """Keep a config that is about to run as logs/run-N.config, and return that path."""
        kept = [path.stem.removeprefix("run-") for path in self.logs.glob("run-*.config")]
        last = max(map(int, filter(str.isdecimal, kept)), default=0)
        write_text(path := self.logs / f"run-{last + 1}.config", text)
        return path

    def adopt(self, config: str, label_map: str | None) -> None:
        """Save the texts of the config and the label map that trained the latest checkpoint."""
        copies = {CONFIG: (config, self.as_trained), LABEL_MAP: (label_map, self.labels_as_trained)}
        for name, (text, in_logs) in copies.items():
            if text is not None:
                write_text(in_logs, text)
                if self.outputs.may_write(name):
                    self.outputs.write(name, text)

    def copy_as_best(self, prefix: str, step: int) -> str:
        """Copy a checkpoint to best/, where the training will not delete it. Return the new prefix."""
        copy = str(self.best / f"step-{step}")
        for source in [*glob.glob(glob.escape(prefix) + ".data-*"), prefix + ".index"]:
            target = Path(copy + source.removeprefix(prefix))
            with open(source, "rb") as original, replacing(target) as file:
                shutil.copyfileobj(original, file)
        return copy

    def kept_best(self) -> tuple[int, str] | None:
        """Return the step and the prefix of the latest checkpoint in best/, if there is one."""
        steps = (path.stem.removeprefix("step-") for path in self.best.glob("step-*.index"))
        step = max(map(int, filter(str.isdecimal, steps)), default=0)
        return (step, str(self.best / f"step-{step}")) if step else None

    def replace_best(self, prefix: str, replaced: str | None) -> None:
        """Point best/checkpoint, which exporters read, at `prefix`. Delete checkpoint `replaced`."""
        if self.outputs.may_write("best/checkpoint"):
            self.outputs.write("best/checkpoint", f'model_checkpoint_path: "{Path(prefix).name}"\n')
        if replaced and replaced != prefix:
            for ending in (".index", ".data-?????-of-?????"):
                for file in glob.glob(glob.escape(replaced) + ending):
                    os.unlink(file)
