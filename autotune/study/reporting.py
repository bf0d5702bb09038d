"""The `report` and `export` commands, which need only what a run has stored."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.core.result import Result
from autotune.core.trial import Trial
from autotune.report.files import write_files
from autotune.store.database import Address
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Stored
from autotune.study import winners_model


def rebuild(folder: RunFolder, storage: Address | None, progress: Progress) -> Result:
    """Write a run's files again from its database."""
    return write_report(folder, folder.stored(storage), progress)


def write_report(folder: RunFolder, stored: Stored, progress: Progress) -> Result:
    """Write a run's files, and return its result with new paths, as the folder may have moved."""
    result = replace(stored.result, model=winners_model.read(folder, stored.result))
    if result.train_command:
        options = shlex.split(result.train_command)[len(shlex.split(train_command(folder))) :]
        model_dir = winners_model.folder_to_train_in(folder, result)
        command = next_command = train_command(folder, options, model_dir)
        if result.model and result.model.finished:
            model, out = _relative(model_dir), _relative(model_dir / "export")
            next_command = shlex.join(["autotune", "export-model", model, "--out", out, *options])
        result = replace(result, train_command=command, next_command=next_command)
    write_files(folder, replace(stored, result=result), progress)
    return result


def train_command(
    folder: RunFolder, options: Sequence[str] = (), model_dir: Path | None = None
) -> str:
    """Return the shell command that trains the run's config, or continues its training."""
    config, model = _relative(folder.config), _relative(model_dir or folder.path / "model")
    return shlex.join(["autotune", "train", config, "--model-dir", model, *options])


def _relative(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def export(folder: RunFolder, number: int, storage: Address | None) -> tuple[Trial, str]:
    """Return a trial, and the pipeline.config that the search would write if that trial had won."""
    stored = folder.stored(storage)
    if number not in stored.configs:
        numbers = f"trials 0 to {len(stored.configs) - 1}" if stored.configs else "no trials"
        raise InputError.of(f"this run has no trial {number}. It has {numbers}", folder.path)
    return stored.result.trials[number], stored.configs[number]
