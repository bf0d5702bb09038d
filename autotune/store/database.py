"""Connect to an Optuna study's database, and explain its errors without showing a password.

A run's own SQLite file is never written in place, because its folder may be on a slow or
synchronised drive, such as Google Drive on Colab. The connection works on a copy on local disk, and
`Database.save` replaces the run's file atomically with a snapshot of that copy.
"""

import contextlib
import errno
import importlib.util
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import optuna
import sqlalchemy
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from autotune.core.errors import InputError, StorageError
from autotune.core.files import replacing, scratch_folder
from autotune.core.units import MIB
from autotune.store.locks import AdvisoryLocks, FileLocks, Locks

DATABASE_ERRORS = (SQLAlchemyError, sqlite3.Error, optuna.exceptions.StorageInternalError)

_SECRET_PARAMETERS = ("password", "sslpassword")
_CONNECT_SECONDS = 10
_BUSY_SECONDS = 60


@dataclass(frozen=True)
class Address:
    """The URL of a database. `shared` is true for `--storage`, which several processes may use.

    `str(address)` leaves out the password. libpq must then find it in PGPASSWORD or ~/.pgpass.
    """

    url: sqlalchemy.URL = field(repr=False)
    shared: bool

    @classmethod
    def of_file(cls, path: Path) -> "Address":
        return cls(sqlalchemy.URL.create("sqlite", database=str(path)), shared=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parse a `--storage` URL. A ValueError never quotes the URL, which may hold a password."""
        if text.count("@") > 1:
            raise ValueError("the URL has more than one @. In a name or password, write it as %40")
        with contextlib.suppress(ArgumentError, ValueError):
            url = sqlalchemy.make_url(text)
            kind = url.get_backend_name()
            if kind == "sqlite" and url.database and url.database != ":memory:":
                file = Path(os.path.expanduser(url.database)).absolute()
                return cls(url.set(database=str(file)), shared=True)
            if kind in ("postgresql", "postgres") and "@" not in (url.database or ""):
                return cls(url.set(drivername="postgresql"), shared=True)
        raise ValueError(
            "autotune cannot use this URL. Write postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///FILE"
        )

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername.startswith("sqlite") else None

    def __str__(self) -> str:
        bare = self.url._replace(password=None).difference_update_query(_SECRET_PARAMETERS)
        return bare.render_as_string()

    def without_secrets(self, text: str) -> str:
        """Return the text with this URL's passwords masked."""
        in_query = (s for key in _SECRET_PARAMETERS for s in self.url.normalized_query.get(key, ()))
        for secret in filter(None, (self.url.password, *in_query)):
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class Database:
    """An open database. `save` copies it to the run's SQLite file, or does nothing if it is shared."""

    storage: optuna.storages.BaseStorage
    locks: Locks
    save: Callable[[], None] = lambda: None

    @property
    def study_names(self) -> list[str]:
        return optuna.get_all_study_names(self.storage)


@contextlib.contextmanager
def connected(address: Address) -> Iterator[Database]:
    """Open a database. Its errors inside the block become a StorageError, or OSError on a full disk."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url, file, arguments = address.url, address.file, {"timeout": _BUSY_SECONDS}
    try:
        with contextlib.ExitStack() as stack:
            locks, copy = Locks(), None
            if file is None:
                url, arguments = _postgres_url(url), {"connect_timeout": _CONNECT_SECONDS}
                locks = AdvisoryLocks(url, arguments)
            elif address.shared:
                locks = FileLocks(Path(f"{file}.locks"))
            else:
                copy = _WorkingCopy(file, stack.enter_context(scratch_folder()))
                url = url.set(database=str(copy.path))
            stack.callback(locks.close)
            with locks.held("tables"):  # Two processes may try to create Optuna's tables at once.
                rdb = optuna.storages.RDBStorage(
                    url.render_as_string(hide_password=False),
                    {"connect_args": arguments, "pool_pre_ping": True},
                )
            stack.callback(rdb.engine.dispose)
            storage = optuna.storages.get_storage(rdb)
            yield Database(storage, locks, copy.save) if copy else Database(storage, locks)
    except DATABASE_ERRORS as error:
        raise _explained(error, address) from None


def _postgres_url(url: sqlalchemy.URL) -> sqlalchemy.URL:
    if not importlib.util.find_spec("psycopg"):
        message = "--storage postgresql:// needs the `postgres` extra. Install autotune with it: pip install '.[postgres]'"
        raise InputError.of(message)
    return url.set(drivername="postgresql+psycopg")


class _WorkingCopy:
    """A copy of a SQLite file in a local folder, which can be saved back over the original."""

    def __init__(self, original: Path, folder: Path) -> None:
        self._original, self.path = original, folder / "study.db"
        self._saving = threading.Lock()
        if original.is_file():
            _back_up(original, self.path)

    def save(self) -> None:
        snapshot = self.path.with_suffix(".snapshot")
        with self._saving, replacing(self._original) as file:
            _back_up(self.path, snapshot)
            file.write(snapshot.read_bytes())


def _back_up(source: Path, target: Path) -> None:
    """Copy through SQLite, which waits for a live writer and undoes a dead writer's partial write."""
    with (
        contextlib.closing(sqlite3.connect(source, timeout=_BUSY_SECONDS)) as reader,
        contextlib.closing(sqlite3.connect(target)) as writer,
    ):
        reader.backup(writer)


def _explained(error: BaseException, address: Address) -> Exception:
    while error.__cause__:
        error = error.__cause__
    cause = address.without_secrets(str(error)).strip().partition("\n")[0]
    if address.file is None:
        message = f"the storage {address} cannot be used: {cause}. What was stored is safe. When the server is back, continue with --resume"
        return StorageError(message)
    # SQLite reports some failures to grow a file as an I/O error.
    folder = address.file.parent if address.shared else Path(tempfile.gettempdir())
    if "is full" in cause or (folder.is_dir() and shutil.disk_usage(folder).free < MIB):
        return OSError(errno.ENOSPC, cause)
    return StorageError(f"the storage {address.file} cannot be used: {cause}")
