"""Write into a folder that is shared with the user, without ever overwriting the user's work."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from autotune.core import interrupts
from autotune.core.errors import InputError
from autotune.core.files import remove_leftovers, replacing, scratch_folder
from autotune.core.finding import Finding, Severity

_MANIFEST = ".autotune-files"
_DIGEST_LENGTH = 16


def digest(content: bytes) -> str:
    """Return the short SHA-256 digest by which autotune recognises a file that it wrote."""
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


class Outputs:
    """A folder in which autotune replaces a file only if it is still as autotune wrote it.

    Names are relative to the folder. A hidden manifest lists the digest of every version written,
    and a digest is listed before its file is written, so a crash cannot make a file look edited.
    A caller that stores digests elsewhere, as a run's database does, passes them as `written`.
    """

    def __init__(self, folder: Path, written: Mapping[str, Iterable[str]] | None = None) -> None:
        self.folder = folder.absolute()
        self._digests = defaultdict(set, {name: set(d) for name, d in (written or {}).items()})
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.folder / _MANIFEST).read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # A crash can cut a line short.
                    name, recorded = json.loads(line)
                    self._digests[name].add(recorded[:_DIGEST_LENGTH])

    def wrote(self, name: str) -> bool:
        """Return whether autotune made this file, even if the user has edited it since."""
        return bool(self._digests[name]) and (self.folder / name).is_file()

    def may_write(self, name: str) -> bool:
        """Return whether `name` is free, or holds only files that are still as autotune wrote them."""
        path = self.folder / name
        if os.path.isdir(path) and not path.is_symlink():
            return all(self.may_write(f"{name}/{child.name}") for child in path.iterdir())
        if not os.path.lexists(path):
            return True
        return self.wrote(name) and file_digest(path) in self._digests[name]

    def claim(self, names: Iterable[str]) -> None:
        """Make the folder and delete stale temporary files. Raise InputError if the user owns a name."""
        paths = {name: self.folder / name for name in names}
        for folder in {self.folder, *(path.parent for path in paths.values())}:
            remove_leftovers(folder)
        self._require_writable(paths)

    def write(self, name: str, content: bytes | str) -> Path:
        """Write a file atomically. Raise InputError if the name holds the user's work."""
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        self._require_writable([name])
        self._record(name, digest(data))
        with replacing(self.folder / name, clean_folder=False) as file:
            file.write(data)
        return self.folder / name

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        """Make a temporary folder on the same disk, in which to prepare files for `move_in`."""
        return scratch_folder(self.folder)

    def move_in(self, source: Path, name: str) -> Path:
        """Move a finished file or folder to `name`. Raise InputError if that holds the user's work."""
        self._require_writable([name])
        for file in filter(Path.is_file, [source, *source.rglob("*")]):
            self._record((name / file.relative_to(source)).as_posix(), file_digest(file))
        with interrupts.deferred():
            self.remove(name)
            shutil.move(source, self.folder / name)
        return self.folder / name

    def remove(self, name: str) -> None:
        """Remove a file or folder, unless it holds the user's work."""
        path = self.folder / name
        if self.may_write(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def set_aside_if_edited(self, name: str) -> Finding | None:
        """Free a name by renaming the user's edit to `STEM.edited-N`, and return a warning about it."""
        if self.may_write(name):
            return None
        path = self.folder / name
        numbered = (path.with_stem(f"{path.stem}.edited-{n}") for n in itertools.count(1))
        kept = path.rename(next(free for free in numbered if not free.exists()))
        message = f"this file was edited after autotune wrote it. Your version is now {kept.name}"
        return Finding(Severity.WARNING, message, str(path))

    def _require_writable(self, names: Iterable[str]) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _MANIFEST).touch()
        except OSError as error:
            message = f"the folder cannot be written: {error.strerror}. Name another with --out"
            raise InputError.of(message, self.folder) from error
        for name in names:
            if not self.may_write(name):
                message = "this would be overwritten, but autotune did not write it, or it has been edited since. Move it, or name another --out"
                raise InputError.of(message, self.folder / name)

    def _record(self, name: str, new_digest: str) -> None:
        if new_digest not in self._digests[name]:
            self._digests[name].add(new_digest)
            with (self.folder / _MANIFEST).open("a") as manifest:
                # The first newline ends any line that a crash or a full disk cut short.
                manifest.write(f"\n{json.dumps([name, new_digest])}\n")
