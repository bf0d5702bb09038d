"""Named locks between drivers, the processes that share an Optuna study. Locks die with a driver."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
from sqlalchemy import URL, NullPool, create_engine

_POLL_SECONDS = 0.02
# The server releases the locks of a driver whose machine has been silent for 10 + 3 x 5 seconds.
_KEEPALIVES = {"tcp_keepalives_idle": 10, "tcp_keepalives_interval": 5, "tcp_keepalives_count": 3}


def _lock_key(name: str) -> int:
    """Hash a lock's name to a number that fits PostgreSQL's signed 64-bit keys."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


class Locks:
    """Locks that are always free, for a driver that has its database to itself."""

    def try_take(self, name: str) -> bool:
        return True

    def release(self, name: str) -> None:
        """Release a lock that this driver holds."""

    def check(self) -> None:
        """Raise an error if this driver may have lost its locks."""

    def close(self) -> None:
        """Release all of this driver's locks."""

    def is_free(self, name: str) -> bool:
        if taken := self.try_take(name):
            self.release(name)
        return taken

    @contextlib.contextmanager
    def held(self, name: str) -> Iterator[None]:
        """Wait for a lock, and hold it until the block ends."""
        while not self.try_take(name):
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.release(name)


class FileLocks(Locks):
    """Locks on the files in a folder, for drivers on one machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: dict[str, filelock.BaseFileLock] = {}

    def try_take(self, name: str) -> bool:
        lock = filelock.FileLock(self._folder / str(_lock_key(name)))
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            self._taken[name] = lock
        return lock.is_locked

    def release(self, name: str) -> None:
        self._taken.pop(name).release()

    def close(self) -> None:
        for name in list(self._taken):
            self.release(name)


class AdvisoryLocks(Locks):
    """PostgreSQL's advisory locks. They end with the connection, so drivers need no heartbeat."""

    def __init__(self, url: URL, arguments: dict[str, int]) -> None:
        engine = create_engine(url, connect_args=arguments, poolclass=NullPool)
        self._connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        for setting, value in _KEEPALIVES.items():
            self._connection.exec_driver_sql(f"SET {setting} = {value}")

    def _select(self, expression: str) -> bool:
        return bool(self._connection.exec_driver_sql(f"SELECT {expression}").scalar())

    def try_take(self, name: str) -> bool:
        return self._select(f"pg_try_advisory_lock({_lock_key(name)})")

    def release(self, name: str) -> None:
        self._select(f"pg_advisory_unlock({_lock_key(name)})")

    def check(self) -> None:
        self._select("1")

    def close(self) -> None:
        self._connection.close()
