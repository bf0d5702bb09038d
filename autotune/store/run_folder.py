"""A run's folder: where each file is, who may write there, and where its study is stored."""

import contextlib
import itertools
import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import optuna

from autotune.core.errors import InputError
from autotune.core.files import FULL_DISK, write_text
from autotune.core.result import Result
from autotune.store import formats
from autotune.store.database import Address, connected
from autotune.store.trial_store import Stored, TrialStore

STUDY_NAME = "autotune"
WORST_RECORDS = "worst.record"  # every scratch folder has this, which shows it to be ours

_SCRATCH_PREFIX = "scratch-"
_MADE_WHEN_NEEDED = ("label_map.utf8-*.pbtxt",)
_OWN_NAMES = (
    *("pipeline.config", "result.json", "trials.csv", "report.html", "report.md"),
    *("study.db", "shared-study.json", "plots", "logs"),
)


class RunFolder:
    """A driver of a shared study keeps its address in `pointer`, and a copy of it once it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.config, self.result, self.table, self.page, self.summary, *rest = (
            self.path / name for name in _OWN_NAMES
        )
        self.storage, self.pointer, self.plots, self.logs = rest
        self.demo = self.path / "demo"

    @classmethod
    def refuse_if_used(cls, path: Path | None, for_demo: bool = False) -> None:
        """Neither an earlier run nor the user's own pipeline.config is ever overwritten."""
        if path and path.exists() and not path.is_dir():
            raise InputError.of(
                "--out must be a folder, and this is a file. Name a new folder", path
            )
        names = (*_OWN_NAMES, *_MADE_WHEN_NEEDED, *["demo"] * for_demo)
        if path and (taken := [found.name for name in names for found in path.glob(name)]):
            cure = ", or go on with its run by --resume" * cls(path).holds_a_run
            raise InputError.of(
                f"--out already holds {taken[0]}, which a search would overwrite. Name a new folder{cure}",
                path,
            )

    @classmethod
    def create(cls, path: Path | None, parent: Path) -> "RunFolder":
        """Making the logs folder claims the run's folder, should two searches race for it."""
        stamp = time.strftime("%Y-%m-%d-%H%M%S")
        for attempt in itertools.count(1):
            cls.refuse_if_used(path)
            folder = cls(path or parent / (stamp if attempt == 1 else f"{stamp}-{attempt}"))
            if re.search("[\ud800-\udfff]", str(folder.path)):
                raise InputError.of(
                    "this path is not UTF-8, and TensorFlow takes no other. Rename the folder, or name another with --out",
                    folder.path,
                )
            try:
                folder.path.mkdir(parents=True, exist_ok=True)
                if folder._claim():
                    return folder
            except OSError as error:
                if error.errno in FULL_DISK:
                    raise
                raise InputError.of(
                    f"the run's folder cannot be made: {error.strerror}. Name another with --out",
                    folder.path,
                ) from error
        raise AssertionError

    def _claim(self) -> bool:
        try:
            self.logs.mkdir()
        except FileExistsError:
            return False
        return True

    @property
    def holds_a_run(self) -> bool:
        return self.storage.is_file() or self.pointer.is_file()

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.logs / "run.lock", blocking=False)

    def occupied(self) -> contextlib.AbstractContextManager[object]:
        try:
            return self._lock().acquire()
        except filelock.Timeout:
            raise InputError.of(
                "a search is running in this folder. Wait for it to end", self.path
            ) from None

    @property
    def is_running(self) -> bool:
        try:
            with self._lock() if self.logs.is_dir() else contextlib.nullcontext():
                return False
        except filelock.Timeout:
            return True

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """For probe weights and checkpoints."""
        self.remove_scratch()
        with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=self.path) as name:
            Path(name, WORST_RECORDS).touch()
            yield Path(name)

    def remove_scratch(self) -> None:
        """What a killed driver left."""
        for left in self.path.glob(f"{_SCRATCH_PREFIX}{'?' * 8}/{WORST_RECORDS}"):
            shutil.rmtree(left.parent, ignore_errors=True)

    def point_to(self, address: Address, name: str) -> None:
        pointer = {"format": formats.FORMAT, "storage": str(address), "study": name}
        write_text(self.pointer, json.dumps(pointer, indent=1) + "\n")

    def shares_a_study_with(self, other: "RunFolder") -> bool:
        return self.pointer.is_file() and self.study_at() == other.study_at()

    def study_at(self, with_password: Address | None = None) -> tuple[Address, str]:
        """The storage and the study's name in it."""
        if self.pointer.is_file():
            with damage_of(self.pointer):
                pointer = json.loads(self.pointer.read_bytes())
                formats.refuse_if_newer(pointer["format"], formats.FORMAT, self.pointer)
                return with_password or Address.parse(pointer["storage"]), pointer["study"]
        if not self.storage.is_file():
            raise InputError.of(
                "this folder holds no run: it has no study.db. Name a folder that `autotune search` made",
                self.path,
            )
        return Address.of_file(self.storage), STUDY_NAME

    @contextlib.contextmanager
    def opened(self, with_password: Address | None = None) -> Iterator[TrialStore]:
        address, name = self.study_at(with_password)
        with connected(address) as database:
            if name not in optuna.get_all_study_names(database.storage):
                raise InputError.of(
                    f"the storage {address} has no study `{name}`: the search died before it began. Start a new one",
                    self.path,
                )
            yield TrialStore(database, name)

    def stored(self, with_password: Address | None = None) -> Stored:
        with self.opened(with_password) as store, damage_of(self.storage):
            return store.stored()

    def published(self) -> Result:
        """From result.json, or from the storage where a crash left none."""
        if not self.result.is_file():
            return self.stored().result
        with damage_of(self.result, f"Rebuild it with `autotune report {self.path}`"):
            document = json.loads(self.result.read_bytes())
            formats.refuse_if_newer(document["format"], formats.FORMAT, self.result)
            return formats.result_of(document)

    def keep_copy(self, store: TrialStore) -> None:
        """Of a shared study. If that is finished, the folder then stands without the server."""
        partial = self.path / f".{self.storage.name}.partial"
        partial.unlink(missing_ok=True)
        finished = store.finished  # before the copy, as another driver may finish it meanwhile
        with connected(Address.of_file(partial)) as own:
            store.copy_to(own, STUDY_NAME)
        partial.replace(self.storage)
        if finished:
            self.pointer.unlink()


@contextlib.contextmanager
def damage_of(path: Path, cure: str = "Restore it from a backup") -> Iterator[None]:
    """For reading one of our own files."""
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        raise InputError.of(
            f"this file is damaged ({type(error).__name__}: {error}). {cure}", path
        ) from error
