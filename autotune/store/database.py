"""Open the database behind a study, say clearly when it fails, and never show its password."""

import contextlib
import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import optuna
import sqlalchemy
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from autotune.core.errors import InputError, StorageError
from autotune.core.files import FULL_DISK
from autotune.core.units import MIB
from autotune.store.locks import AdvisoryLocks, FileLocks, Locks

_SECRET_PARAMETERS = ("password", "sslpassword")
_CONNECT_SECONDS = 10
_BUSY_SECONDS = 60


@dataclass(frozen=True)
class Address:
    """Its `str` has no password, and works as a URL where libpq finds one by itself."""

    url: sqlalchemy.URL = field(repr=False)
    shared: bool

    @classmethod
    def of_file(cls, path: Path) -> "Address":
        return cls(sqlalchemy.URL.create("sqlite", database=str(path)), shared=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Raises ValueError, which does not quote the text."""
        if text.count("@") > 1:
            raise ValueError("the URL has more than one @. In a name or password, write it as %40")
        try:
            url = sqlalchemy.make_url(text)
        except (ArgumentError, ValueError):
            url = sqlalchemy.URL.create("unknown")
        kind = url.get_backend_name()
        if kind == "sqlite" and url.database not in (None, "", ":memory:"):
            return cls(url.set(database=str(Path(str(url.database)).absolute())), shared=True)
        if kind in ("postgresql", "postgres") and "@" not in (url.database or ""):
            return cls(url.set(drivername="postgresql"), shared=True)
        raise ValueError(
            "this is no URL that autotune can use. Write postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///FILE"
        )

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername.startswith("sqlite") else None

    def __str__(self) -> str:
        bare = self.url._replace(password=None).difference_update_query(_SECRET_PARAMETERS)
        return bare.render_as_string()

    def without_secrets(self, text: str) -> str:
        given = (self.url.normalized_query.get(name, ()) for name in _SECRET_PARAMETERS)
        for secret in filter(None, (self.url.password, *(s for some in given for s in some))):
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class Database:
    storage: optuna.storages.BaseStorage
    locks: Locks


@contextlib.contextmanager
def connected(address: Address) -> Iterator[Database]:
    """Whatever the database raises inside the block comes out as a StorageError."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if address.file:
        url, arguments = address.url, {"timeout": _BUSY_SECONDS}
    elif importlib.util.find_spec("psycopg"):
        url = address.url.set(drivername="postgresql+psycopg")
        arguments = {"connect_timeout": _CONNECT_SECONDS}
    else:
        raise InputError.of(
            "--storage postgresql:// needs the `postgres` extra. Install autotune with it: pip install '.[postgres]'"
        )
    try:
        with contextlib.closing(_locks(address, url, arguments)) as locks:
            with locks.held("tables"):  # two drivers may meet an empty database at once
                storage = optuna.storages.RDBStorage(
                    url.render_as_string(hide_password=False),
                    {"connect_args": arguments, "pool_pre_ping": True},
                )
            try:
                yield Database(optuna.storages.get_storage(storage), locks)
            finally:
                storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise _explained(error, address) from None


def _locks(address: Address, url: sqlalchemy.URL, arguments: dict[str, int]) -> Locks:
    if address.file is None:
        return AdvisoryLocks(
            sqlalchemy.create_engine(url, connect_args=arguments, poolclass=sqlalchemy.NullPool)
        )
    return FileLocks(Path(f"{address.file}.locks")) if address.shared else Locks()


def _explained(error: BaseException, address: Address) -> Exception:
    while error.__cause__:
        error = error.__cause__
    said = address.without_secrets(str(error)).strip().partition("\n")[0]
    if address.file is None:
        return StorageError(
            f"the storage {address} cannot be used: {said}. What was stored is safe. Once the server answers, --resume goes on from there"
        )
    folder = address.file.parent
    # SQLite calls some failures to grow a file an I/O error.
    if "is full" in said or (folder.is_dir() and shutil.disk_usage(folder).free < MIB):
        return OSError(FULL_DISK[0], said, str(folder))
    return StorageError(f"the storage {address.file} cannot be used: {said}")
