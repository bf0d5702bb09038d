"""A folder that we share with the user, in which we replace only the files that we wrote."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from autotune.core import interrupts
from autotune.core.errors import InputError
from autotune.core.files import replacing

_MANIFEST = ".autotune-files"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Outputs:
    """Names are relative to the folder. A file's digest is noted before the file is written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._noted: dict[str, set[str]] = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.folder / _MANIFEST).read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a line that was cut off
                    name, digest = json.loads(line)
                    self._noted.setdefault(name, set()).add(digest)

    def wrote(self, name: str) -> bool:
        """We made this file, though the user may have edited it since."""
        return name in self._noted and (self.folder / name).is_file()

    def may_write(self, name: str) -> bool:
        """Nothing is there, or only what we wrote. For a folder, that goes for all that it holds."""
        path = self.folder / name
        if path.is_dir() and not path.is_symlink():
            return all(self.may_write(f"{name}/{inner.name}") for inner in path.iterdir())
        return not os.path.lexists(path) or (
            self.wrote(name) and _digest(path) in self._noted[name]
        )

    def claim(self, names: Iterable[str]) -> None:
        """Make the folder. Raises InputError if one of these names is the user's."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _MANIFEST).touch()
        except OSError as error:
            message = f"the folder cannot be written: {error.strerror}. Name another with --out"
            raise InputError.of(message, self.folder) from error
        for name in names:
            if not self.may_write(name):
                message = "this would be replaced, and is not as autotune wrote it. Move it, or name another --out"
                raise InputError.of(message, self.folder / name)

    def write(self, name: str, content: bytes | str) -> Path:
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        self.claim([name])
        self._note(name, hashlib.sha256(data).hexdigest())
        with replacing(self.folder / name) as file:
            file.write(data)
        return self.folder / name

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the same disk, from which to move finished files in."""
        with tempfile.TemporaryDirectory(prefix=".autotune-", dir=self.folder) as folder:
            yield Path(folder)

    def move_in(self, source: Path, name: str) -> Path:
        """A file or a folder."""
        self.claim([name])
        for file in _files_of(source):
            self._note((name / file.relative_to(source)).as_posix(), _digest(file))
        with interrupts.deferred():
            self.remove(name)
            shutil.move(source, self.folder / name)
        return self.folder / name

    def remove(self, name: str) -> None:
        """Only if it is as we wrote it."""
        path = self.folder / name
        if self.may_write(name):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def _note(self, name: str, digest: str) -> None:
        if digest not in self._noted.setdefault(name, set()):
            self._noted[name].add(digest)
            with (self.folder / _MANIFEST).open("a") as manifest:
                manifest.write(json.dumps([name, digest]) + "\n")


def _files_of(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, [path, *path.rglob("*")])
