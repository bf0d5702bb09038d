"""Provides `autotune.init`, which `autotune init` calls."""

import os

from autotune.api.common import Log, PathLike, path_of, progress_of
from autotune.importer.project import Project, write_project
from autotune.options.settings import checked


def init(
    photos: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    python: PathLike | None = None,
    log: Log = None,
) -> Project:
    """Write records, a label map, a config and a study file into `out`, from labelled photos.

    `model` is a model zoo name, an archive or an unpacked folder. Calling this again with the same
    `out` updates the records and keeps the files that you edited. Bad input raises InputError.
    """
    model = None if model is None else os.fspath(model)
    python = checked({"python": python}).python
    return write_project(path_of(photos), path_of(out), model, progress_of(log), python)
