"""Compare runs and histories, from what they have published."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autotune.core.errors import AutotuneError, InputError
from autotune.core.result import Result, Status
from autotune.report import comparison
from autotune.report.comparison import Comparison
from autotune.report.comparison_files import write_comparison
from autotune.store.history import History
from autotune.store.run_folder import RunFolder

_MOST_RUNS_OF_A_HISTORY = 30

_Runs = list[tuple[RunFolder, Result]]


def compare(paths: Sequence[Path], out: Path | None) -> Comparison:
    """A study's history stands for its latest runs that are over. Files are written into `out`."""
    runs: _Runs = []
    left_out: list[str] = []
    for path in paths:
        history, folder = History(path), RunFolder(path)
        runs += _latest(history, left_out) if history.exists else [(folder, folder.published())]
    if len(runs) < (1 if paths and History(paths[0]).exists else 2):
        raise InputError.of(
            "compare needs two runs' folders, or a study's history with a run that is over",
            paths[0] if paths else None,
        )
    folders = [Path(os.path.normpath(folder.path)) for folder, _ in runs]
    common = os.path.commonpath([folder.parent for folder in folders])
    names = (str(folder.relative_to(common)) for folder in folders)
    compared = comparison.compare(list(zip(names, (result for _, result in runs), strict=True)))
    compared = replace(compared, left_out=tuple(reversed(left_out)))
    if out:
        write_comparison(compared, out)
    return compared


def _latest(history: History, left_out: list[str]) -> _Runs:
    """The oldest first. The drivers of a shared study have a folder each, and count once.

    The verdict is on the last run, so that one must be readable.
    """
    found: dict[object, tuple[RunFolder, Result]] = {}
    for run in reversed(history.runs):
        if len(found) == _MOST_RUNS_OF_A_HISTORY:
            break
        if run.is_running:
            left_out.append(f"{run.path.name} is still running")
            continue
        try:
            result = run.published()
        except AutotuneError as error:
            if not found:
                raise
            left_out.append(f"{run.path.name} cannot be read: {error}")
            continue
        key = result.started_at or run.path
        if key not in found or found[key][1].status is Status.INTERRUPTED:
            found[key] = run, result
    return list(reversed(found.values()))
