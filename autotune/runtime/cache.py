"""The cache folder, which holds the built-in trainer, trainers' schemas and model build errors."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from autotune.core.files import write_text
from autotune.core.progress import Progress


def cache_folder() -> Path:
    chosen = os.environ.get("AUTOTUNE_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("autotune")


def save(path: Path, value: object, progress: Progress) -> None:
    """Write a value as JSON. If that fails, tell the user and carry on without the cache."""
    try:
        write_text(path, json.dumps(value))
    except OSError:
        progress.say(
            f"The cache {path.parent} cannot be written. Set AUTOTUNE_CACHE to a writable folder."
        )


def stamps(files: Iterable[str | Path]) -> list[list[int]]:
    """Return numbers that change whenever one of the files does."""
    return [[stat.st_ino, stat.st_size, stat.st_mtime_ns] for stat in map(os.stat, files)]
