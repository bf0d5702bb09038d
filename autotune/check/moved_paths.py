"""Guesses which local file is meant by a path that was written on another machine."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

from autotune.pipeline import paths
from autotune.pipeline.document import Document
from autotune.pipeline.paths import Input


def find(config: Document, missing: Input, folders: tuple[Path, ...]) -> Input | None:
    """Drop leading folders from a missing path until it exists under one of `folders`.

    The path is read as Windows would: either slash separates names, and case does not matter.
    The result's `written` is the path to suggest, valid from the working directory, `folders[0]`.
    """
    path = missing.written
    if not path.isprintable():  # In "D:\tf\a", protobuf took the separators for escapes.
        path = config.source_of(missing.field)[1:-1]
    names = [name for name in re.split(r"[\\/]+", path) if name not in ("", ".", "..")]
    # A tail that starts with a wildcard, such as *.record, would match unrelated files.
    tails = (names[start:] for start, name in enumerate(names) if name[0] not in "*?[")
    for tail in tails:
        for folder in folders:
            local = _with_case_on_disk(folder, tail)
            resolved, files = paths.resolve(local, missing.role, (folder,))
            if files:
                written = local if folder.absolute() == folders[0].absolute() else resolved
                return replace(missing, written=written, resolved=resolved, files=files)
    return None


def _with_case_on_disk(folder: Path, names: list[str]) -> str:
    """Join names into a relative path, with the letter case that they have under `folder`."""
    path = ""
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            if name not in (entries := os.listdir(folder / path)):
                name = next((entry for entry in entries if entry.lower() == name.lower()), name)
        path = os.path.join(path, name)
    return path
