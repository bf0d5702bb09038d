"""Provides `autotune.compare`, and the function that `autotune compare` calls."""

from collections.abc import Sequence
from pathlib import Path

from autotune.api.common import PathLike, path_of
from autotune.report.comparison import Comparison
from autotune.store.run_folder import RunFolder
from autotune.study import comparing
from autotune.training import model_reports


def compare(*runs: PathLike, out: PathLike | None = None) -> Comparison:
    """Compare the folders of several searches, oldest first, or all searches in a history folder.

    The table, the plot and the page are written only if `out` is given. A regression raises nothing:
    it is listed in the result's `regressions`. Bad input raises InputError.
    """
    return comparing.compare([path_of(run) for run in runs], path_of(out) if out else None)


def compare_folders(folders: Sequence[Path], out: Path) -> Comparison | model_reports.Printable:
    """Compare trainings if the first folder is a model folder, and otherwise compare searches."""
    if not RunFolder(folders[0]).holds_a_run and model_reports.is_model_folder(folders[0]):
        return model_reports.compare_models(folders, path_of(out))
    return compare(*folders, out=out)
