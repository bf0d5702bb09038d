"""Provides `autotune.tune`, which `autotune search` calls."""

import time
from typing import Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of
from autotune.api.run import Run
from autotune.core import interrupts
from autotune.options import settings
from autotune.options.request import request_of
from autotune.options.table import Options
from autotune.study.search import search


def tune(
    pipeline: PathLike | None = None,
    *,
    study: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    log: Log = None,
    started: float | None = None,
    **options: Unpack[Options],
) -> Run:
    """Search for the best config. `study` is a TOML file of options, which `options` override.

    `log`, such as `print`, is given the lines of progress. The budget counts from `started`, a
    reading of `time.monotonic()`, or else from now. Bad input raises InputError, and other failures
    raise another AutotuneError. Ctrl-C writes the best config so far, then raises
    KeyboardInterrupt.
    """
    started = time.monotonic() if started is None else started
    given = settings.checked({"pipeline": pipeline, **options})
    study_file, folder = path_of(study) if study else None, path_of(out) if out else None
    finished = search(request_of(given, study_file, folder, resume), progress_of(log), started)
    run = Run.of(finished.folder, finished.result)
    if finished.interrupted_by:
        interrupts.raise_again(finished.interrupted_by, run)
    return run
