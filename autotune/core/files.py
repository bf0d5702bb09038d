"""Write files atomically, and remove the temporary files that a killed process left behind.

Every temporary file or folder is named `.NAME.NUMBER.partial`, and its owner holds a lock on
`.NAME.NUMBER.partial.lock` while it is in use. The system releases that lock however the owner
ends, so anything with such a name whose lock is free is a leftover.
"""

import contextlib
import errno
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)

_TEMPORARY_NAME = re.compile(r"(\..+\.\d+\.partial)(\.lock)?")


@contextlib.contextmanager
def replacing(path: Path, *, clean_folder: bool = True) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` when the block ends, so that no reader sees it half written.

    Looking for leftovers lists the folder. To write thousands of files, call `remove_leftovers`
    once and pass `clean_folder=False`.
    """
    if clean_folder:
        remove_leftovers(path.parent)
    with _temporary_path(path.parent) as partial:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # Otherwise a power cut could leave an empty file at `path`.
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write text atomically as UTF-8, keeping its line endings.

    The text may hold a file name that is not valid UTF-8. Those bytes are written as escapes.
    """
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a hidden temporary folder in `parent`, or else in the system's temporary folder.

    It is removed when the block ends. If this process is killed, the next run removes it.
    """
    parent = parent or Path(tempfile.gettempdir())
    remove_leftovers(parent)
    with _temporary_path(parent) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files and folders in `folder` whose owner is no longer running."""
    with contextlib.suppress(OSError):  # The folder may not exist yet.
        for match in filter(None, map(_TEMPORARY_NAME.fullmatch, os.listdir(folder))):
            # OSError means that the path is still in use, or belongs to another user.
            with contextlib.suppress(OSError), _owning(folder / match[1], timeout=0):
                pass


def _temporary_path(folder: Path) -> contextlib.AbstractContextManager[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return _owning(folder / f".autotune.{secrets.randbits(64)}.partial", timeout=-1)


@contextlib.contextmanager
def _owning(path: Path, timeout: float) -> Iterator[Path]:
    """Hold the lock of a temporary path, and remove the path and its lock when the block ends."""
    lock = Path(f"{path}.lock")
    with filelock.FileLock(lock, timeout):
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            for file in (path, lock):
                with contextlib.suppress(OSError):
                    file.unlink()
