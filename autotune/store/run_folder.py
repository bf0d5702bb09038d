"""A run's folder: the names of its files, the lock on it, and where its Optuna study is stored."""

import contextlib
import fcntl
import itertools
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from autotune.core.errors import InputError
from autotune.core.files import FULL_DISK, write_text
from autotune.core.result import Result
from autotune.store import formats
from autotune.store.checkpoints import Checkpoints
from autotune.store.database import Address, connected
from autotune.store.outputs import Outputs, digest
from autotune.store.trial_store import Stored, TrialStore

STUDY_NAME = "autotune"


class RunFolder:
    """The folder of one search.

    The Optuna study is in the SQLite file `storage`. A search that shares a database (`--storage`)
    keeps the database's address in the file `pointer`, and copies the study to `storage` on exit.
    """

    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.config = path / "pipeline.config"
        self.result = path / "result.json"
        self.table = path / "trials.csv"
        self.page = path / "report.html"
        self.summary = path / "report.md"
        self.storage = path / "study.db"
        self.pointer = path / "shared-study.json"
        self.plots = path / "plots"
        self.logs, self._lock = path / "logs", path / "logs/run.lock"
        self.demo = path / "demo"
        self.checkpoints = Checkpoints(path / "paused-trials")

    def refuse_if_used(self, for_demo: bool = False) -> None:
        """Raise InputError if a new search here would overwrite an earlier run or the user's files."""
        if self.path.exists() and not self.path.is_dir():
            message = "--out must be a folder, and this is a file. Name a new folder"
            raise InputError.of(message, self.path)
        needed = [self.config, self.result, self.table, self.page, self.summary, self.storage]
        needed += [self.pointer, self.plots, self.checkpoints.path]
        needed += self.path.glob("label_map.utf8-*.pbtxt")
        # A search that was killed before it stored anything leaves only its lock, which is harmless.
        if any(log != self._lock for log in self.logs.glob("*")):
            needed.append(self.logs)
        if for_demo:
            needed.append(self.demo)
        if taken := next(filter(Path.exists, needed), None):
            resume = ", or continue its run with --resume" if self.holds_a_run else ""
            message = f"--out already holds {taken.name}, which a search would overwrite. Name a new folder{resume}"
            raise InputError.of(message, self.path)

    @classmethod
    def create(cls, path: Path | None, parent: Path) -> "RunFolder":
        """Make the folder `path`, or else a new folder in `parent` that is named after the time."""
        stamp = time.strftime("%Y-%m-%d-%H%M%S")
        for attempt in itertools.count(1):
            folder = cls(path or parent / (stamp if attempt == 1 else f"{stamp}-{attempt}"))
            if re.search("[\ud800-\udfff]", str(folder.path)):
                message = "this path is not UTF-8, which TensorFlow requires. Rename the folder, or name another with --out"
                raise InputError.of(message, folder.path)
            if path:
                folder.refuse_if_used()
            try:
                folder.logs.mkdir(parents=True, exist_ok=bool(path))
                break
            except OSError as error:
                if error.errno in FULL_DISK:
                    raise
                # If another search has just taken this time's name, the loop tries the next one.
                if path or not folder.logs.is_dir():
                    message = f"the run's folder cannot be made: {error.strerror}. Name another with --out"
                    raise InputError.of(message, folder.path) from error
        return folder

    @property
    def holds_a_run(self) -> bool:
        return self.storage.is_file() or self.pointer.is_file()

    def occupied(self) -> contextlib.AbstractContextManager[object]:
        """Lock the folder for one search. Raise InputError if another is running in it."""
        try:
            return filelock.FileLock(self._lock).acquire(blocking=False)
        except filelock.Timeout:
            message = "a search is running in this folder. Wait for it to end"
            raise InputError.of(message, self.path) from None

    @property
    def is_running(self) -> bool:
        """Whether a search holds the lock. Unlike filelock, this needs no write permission."""
        with contextlib.suppress(FileNotFoundError), self._lock.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError:
                return True
        return False

    def outputs(self, stored: Stored) -> Outputs:
        """Return a writer for this folder that knows which configs this run wrote itself."""
        latest = digest((stored.emitted_config or "").encode())
        return Outputs(self.path, {self.config.name: [*stored.emitted_digests, latest]})

    def point_to(self, address: Address, name: str) -> None:
        """Record the database and the name of the shared study that this run takes part in."""
        pointer = {"format": formats.FORMAT, "storage": str(address), "study": name}
        write_text(self.pointer, json.dumps(pointer, indent=1) + "\n")

    def shares_a_study_with(self, other: "RunFolder") -> bool:
        return self.pointer.is_file() and self.study_at() == other.study_at()

    def study_at(self, with_password: Address | None = None) -> tuple[Address, str]:
        """Return the run's database and study name.

        A shared database's stored address has no password, so `with_password` is used if given.
        """
        if self.pointer.is_file():
            with reporting_damage(self.pointer):
                pointer = formats.read_json(self.pointer, formats.FORMAT)
                return with_password or Address.parse(pointer["storage"]), pointer["study"]
        if not self.storage.is_file():
            message = "this folder holds no run: it has no study.db. Name a folder that `autotune search` made"
            raise InputError.of(message, self.path)
        return Address.of_file(self.storage), STUDY_NAME

    @contextlib.contextmanager
    def opened(self, with_password: Address | None = None) -> Iterator[TrialStore]:
        """Open the run's study. Changes are saved only if they are made inside `store.locked()`."""
        address, name = self.study_at(with_password)
        with connected(address) as database:
            if name not in database.study_names:
                message = f"the storage {address} has no study `{name}`: the search died before it started. Start a new one"
                raise InputError.of(message, self.path)
            yield TrialStore(database, name)

    def stored(self, with_password: Address | None = None) -> Stored:
        with self.opened(with_password) as store, reporting_damage(self.storage):
            return store.stored()

    def published(self) -> Result:
        """Return the result from result.json, or from the database if a crash left no such file."""
        if not self.result.is_file():
            return self.stored().result
        with reporting_damage(self.result, f"Rebuild it with `autotune report {self.path}`"):
            return formats.result_of(formats.read_json(self.result, formats.FORMAT))

    def keep_copy(self, store: TrialStore) -> None:
        """Copy a shared study into this folder, so that a finished run needs no server."""
        if self.pointer.exists():
            finished = store.finished  # Read first, as another driver may finish during the copy.
            with connected(Address.of_file(self.storage)) as database:
                store.copy_to(database, STUDY_NAME)
            if finished:
                self.pointer.unlink()


@contextlib.contextmanager
def reporting_damage(path: Path, advice: str = "Restore it from a backup") -> Iterator[None]:
    """Turn an error in parsing one of autotune's own files into an InputError that names the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        message = f"this file is damaged ({type(error).__name__}: {error}). {advice}"
        raise InputError.of(message, path) from error
