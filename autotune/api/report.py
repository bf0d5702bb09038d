"""Provides `autotune.write_report`, and the function that `autotune report` calls."""

from pathlib import Path

from autotune.api.common import Log, PathLike, path_of, progress_of, read_value
from autotune.api.run import Run
from autotune.options import values
from autotune.store.run_folder import RunFolder
from autotune.study import reporting
from autotune.training import model_reports


def write_report(run_dir: PathLike, *, storage: str | None = None, log: Log = None) -> Run:
    """Regenerate a search's config, result.json and reports from its database. Return the run."""
    folder, address = RunFolder(path_of(run_dir)), read_value("storage", storage, values.address)
    return Run.of(folder, reporting.rebuild(folder, address, progress_of(log)))


def report_folder(folder: Path, storage: str | None, log: Log) -> Run | model_reports.Printable:
    """Write the result files of a search or of a training, according to what the folder holds."""
    if not RunFolder(folder).holds_a_run and model_reports.is_model_folder(folder):
        return model_reports.report_model(folder)
    return write_report(folder, storage=storage, log=log)
