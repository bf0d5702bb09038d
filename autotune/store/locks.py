"""Named locks among a study's drivers. A lock goes with its holder, however that ends."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import sqlalchemy

_POLL_SECONDS = 0.02
# The server lets go of a driver whose machine has been silent for 10 + 3 x 5 seconds.
_KEEPALIVES = {"tcp_keepalives_idle": 10, "tcp_keepalives_interval": 5, "tcp_keepalives_count": 3}


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


class Locks:
    """This base class is for a driver that has its storage to itself."""

    def try_take(self, name: str) -> bool:
        return True

    def release(self, name: str) -> None:
        """Only of a lock that was taken."""

    def check(self) -> None:
        """Raises if our locks may have been lost."""

    def close(self) -> None:
        """Release them all."""

    def is_free(self, name: str) -> bool:
        if taken := self.try_take(name):
            self.release(name)
        return taken

    @contextlib.contextmanager
    def held(self, name: str) -> Iterator[None]:
        while not self.try_take(name):
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.release(name)


class FileLocks(Locks):
    """For drivers on one machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: dict[str, filelock.BaseFileLock] = {}

    def try_take(self, name: str) -> bool:
        lock = filelock.FileLock(self._folder / str(_number(name)))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        self._taken[name] = lock
        return True

    def release(self, name: str) -> None:
        self._taken.pop(name).release()

    def close(self) -> None:
        for name in list(self._taken):
            self.release(name)


class AdvisoryLocks(Locks):
    """PostgreSQL's own, which it drops with the connection. So no heartbeats or clocks are compared."""

    def __init__(self, engine: sqlalchemy.Engine) -> None:
        self._connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        for setting, value in _KEEPALIVES.items():
            self._connection.exec_driver_sql(f"SET {setting} = {value}")

    def _select(self, expression: str) -> bool:
        return bool(self._connection.exec_driver_sql(f"SELECT {expression}").scalar())

    def try_take(self, name: str) -> bool:
        return self._select(f"pg_try_advisory_lock({_number(name)})")

    def release(self, name: str) -> None:
        self._select(f"pg_advisory_unlock({_number(name)})")

    def check(self) -> None:
        self._select("1")

    def close(self) -> None:
        self._connection.close()
