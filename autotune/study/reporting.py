"""The jobs that need only what runs have stored: rebuild a report, and export a config."""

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


def rebuild(folder: RunFolder, storage: Address | None, progress: Progress) -> Result:
    return write_report(folder, folder.stored(storage), progress)


def write_report(folder: RunFolder, stored: Stored, progress: Progress) -> Result:
    """The command to train names the folder as it lies now, wherever it was made."""
    result = stored.result
    if result.train_command:
        options = shlex.split(result.train_command)[len(_train_words(folder)) :]
        result = replace(result, train_command=train_command(folder, options))
    write_files(folder, replace(stored, result=result), progress)
    return result


def train_command(folder: RunFolder, options: Sequence[str]) -> str:
    return shlex.join([*_train_words(folder), *options])


def _train_words(folder: RunFolder) -> list[str]:
    here = Path.cwd()
    shown = folder.path.relative_to(here) if folder.path.is_relative_to(here) else folder.path
    return [
        "autotune",
        "train",
        str(shown / folder.config.name),
        "--model-dir",
        str(shown / "model"),
    ]


def export(folder: RunFolder, number: int, storage: Address | None) -> tuple[Trial, str]:
    """A trial, and the config that its candidate would have been emitted as."""
    stored = folder.stored(storage)
    if number not in stored.configs:
        there = f"0 to {len(stored.configs) - 1}" if stored.configs else "none"
        raise InputError.of(f"this run has no trial {number}. It has {there}", folder.path)
    return stored.result.trials[number], stored.configs[number]
