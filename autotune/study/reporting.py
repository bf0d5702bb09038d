"""The jobs that need only what runs have stored: rebuild a report, export a config, compare."""

import os
from collections.abc import Sequence
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.result import Result
from autotune.core.trial import Trial
from autotune.report import comparison
from autotune.report.comparison import Comparison
from autotune.report.comparison_files import write_comparison
from autotune.report.files import write_files
from autotune.store.database import Address
from autotune.store.history import History
from autotune.store.run_folder import RunFolder

_MOST_RUNS_OF_A_HISTORY = 30


def rebuild(folder: RunFolder, storage: Address | None) -> Result:
    stored = folder.stored(storage)
    write_files(folder, stored)
    return stored.result


def export(folder: RunFolder, number: int, storage: Address | None) -> tuple[Trial, str]:
    """A trial, and the config that its candidate would have been emitted as."""
    stored = folder.stored(storage)
    if number not in stored.configs:
        there = f"0 to {len(stored.configs) - 1}" if stored.configs else "none"
        raise InputError.of(f"this run has no trial {number}. It has {there}", folder.path)
    return stored.result.trials[number], stored.configs[number]


def compare(paths: Sequence[Path], out: Path) -> Comparison:
    """A study's history stands for its latest runs that are over."""
    folders: list[RunFolder] = []
    for path in paths:
        if (history := History(path)).exists:
            folders += [run for run in history.runs if not run.is_running][
                -_MOST_RUNS_OF_A_HISTORY:
            ]
        else:
            folders.append(RunFolder(path))
    if len(folders) < (1 if History(paths[0]).exists else 2):
        raise InputError.of(
            "compare needs two runs' folders, or a study's history with a run in it", paths[0]
        )
    common = os.path.commonpath([folder.path.parent for folder in folders])
    results = [(str(folder.path.relative_to(common)), folder.published()) for folder in folders]
    compared = comparison.compare(results)
    write_comparison(compared, out)
    return compared
