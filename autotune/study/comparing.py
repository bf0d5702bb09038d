"""The `compare` command: load the results of runs or of a history, and compare them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.result import Result
from autotune.report import comparison
from autotune.report.comparison_files import write_comparison
from autotune.store.history import History
from autotune.store.run_folder import RunFolder

_MAX_RUNS_OF_A_HISTORY = 30  # A history is the folder that collects a series of nightly runs.


def compare(paths: Sequence[Path], out: Path | None) -> comparison.Comparison:
    """Compare run folders, or the latest runs of a history, and write the files into `out`."""
    runs: list[tuple[RunFolder, Result]] = []
    left_out: list[str] = []
    for path in paths:
        if (history := History(path)).exists:
            # The verdict is about the latest run, so that one must be readable.
            ended, unreadable = history.results(_MAX_RUNS_OF_A_HISTORY, require_latest=True)
            runs += ended
            left_out += unreadable
            left_out += (f"{r.path.name} is still running" for r in history.runs if r.is_running)
        else:
            runs.append((RunFolder(path), RunFolder(path).published()))
    if len(runs) < (1 if paths and History(paths[0]).exists else 2):
        message = "compare needs two run folders, or a history folder with a run that has ended"
        raise InputError.of(message, paths[0] if paths else None)
    common = os.path.commonpath([folder.path.parent for folder, _ in runs])
    named = [(str(folder.path.relative_to(common)), result) for folder, result in runs]
    compared = replace(comparison.compare(named), left_out=tuple(left_out))
    if out:
        write_comparison(compared, out)
    return compared
