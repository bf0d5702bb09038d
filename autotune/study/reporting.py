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
    runs: list[tuple[RunFolder, Result]] = []
    for path in paths:
        history, folder = History(path), RunFolder(path)
        runs += (
            history.results(_MOST_RUNS_OF_A_HISTORY)
            if history.exists
            else [(folder, folder.published())]
        )
    if len(runs) < (1 if History(paths[0]).exists else 2):
        raise InputError.of(
            "compare needs two runs' folders, or a study's history with a run in it", paths[0]
        )
    common = os.path.commonpath([folder.path.parent for folder, _ in runs])
    compared = comparison.compare(
        [(str(run.path.relative_to(common)), result) for run, result in runs]
    )
    write_comparison(compared, out)
    return compared
