"""Provides `autotune.explain`, which `autotune explain` calls."""

import os
from pathlib import Path

from autotune.core.errors import InputError
from autotune.diagnosis import event_files
from autotune.diagnosis.explain import explain_log
from autotune.diagnosis.explanation import Explanation


def explain(log: str | os.PathLike[str]) -> Explanation:
    """Say why the last training in a log, a notebook or a model folder failed or did not learn.

    "-" means standard input. A path that cannot be read raises InputError.
    """
    log = os.path.expanduser(log)
    try:
        if log != "-" and (os.path.isdir(log) or event_files.is_event_file(Path(log))):
            # These are slow to import, and a log does not need them.
            from autotune.diagnosis.model_folder import explain_path, model_folder_of
            from autotune.store.model_folder import ModelFolder

            return explain_path(Path(log), ModelFolder(model_folder_of(Path(log))).training())
        with open(0 if log == "-" else log, "rb", closefd=log != "-") as stream:
            return explain_log(stream)
    except OSError as error:
        raise InputError.of(f"cannot be read: {error.strerror}. Check the path", log) from error
