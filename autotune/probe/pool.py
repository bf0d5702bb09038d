"""Keep workers warm, for as long as all of them together stay inside the memory limit."""

from collections.abc import Hashable
from pathlib import Path
from typing import Self

from autotune.core.errors import TrainerError
from autotune.probe import host
from autotune.probe.limits import Limits
from autotune.probe.worker_process import Launch, Worker

_MAX_WORKERS = 5


class Pool:
    """One worker runs at a time. The others are idle, and are the first to go."""

    def __init__(self, launch: Launch, limits: Limits, log_folder: Path) -> None:
        self.limits = limits
        self._launch = limits.applied_to(launch)
        self._log_folder = log_folder
        self._workers: dict[Hashable, Worker] = {}  # the most recently used comes last
        self._started = len(list(log_folder.glob("worker-*.log")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def is_warm(self, key: Hashable) -> bool:
        return key in self._workers and self._workers[key].exit_status is None

    def take(self, key: Hashable) -> Worker:
        """The warm worker for `key`, or a new one."""
        if not self.is_warm(key):
            self.discard(key)
            most = (
                1 if self.limits.gpus else _MAX_WORKERS
            )  # a worker takes its whole share of a GPU
            while len(self._workers) >= most:
                self.discard(next(iter(self._workers)))
            self._started += 1
            try:
                self._workers[key] = Worker(
                    self._launch, self._log_folder / f"worker-{self._started}.log"
                )
            except (FileNotFoundError, PermissionError) as error:
                raise TrainerError(f"a worker cannot be started: {error}") from error
        self._workers[key] = self._workers.pop(key)
        return self._workers[key]

    def idle_bytes(self) -> int:
        return sum(host.held_by(worker.pid).bytes for worker in list(self._workers.values())[:-1])

    def evict_idle(self) -> bool:
        """False if there was no idle worker left."""
        if len(self._workers) < 2:
            return False
        self.discard(next(iter(self._workers)))
        return True

    def discard(self, key: Hashable) -> None:
        if worker := self._workers.pop(key, None):
            worker.kill()

    def close(self) -> None:
        for key in list(self._workers):
            self.discard(key)
