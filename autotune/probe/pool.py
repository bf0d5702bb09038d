"""Keep workers warm, for as long as all of them together stay inside the memory limit."""

from collections.abc import Hashable
from pathlib import Path
from typing import Self

from autotune.core.errors import TrainerError
from autotune.core.units import GIB
from autotune.probe import host
from autotune.probe.limits import Limits
from autotune.probe.worker_process import Launch, Worker

_MAX_WORKERS = 5
_ROOM_FOR_A_SPARE_BYTES = 4 * GIB  # it holds about 0.7 GiB


class Pool:
    """One worker runs at a time. The others are idle, and are the first to go.

    A spare is a worker that has imported TensorFlow and has had no job. It imports while the worker
    before it traces, which keeps only one core busy. Its memory reads as any fresh process's does.
    """

    def __init__(self, launch: Launch, limits: Limits, log_folder: Path) -> None:
        self.limits = limits
        self._launch = limits.applied_to(launch)
        self._log_folder = log_folder
        self._workers: dict[Hashable, Worker] = {}  # the most recently used comes last
        self._spare: Worker | None = None
        self._started = len(list(log_folder.glob("worker-*.log")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def is_warm(self, key: Hashable) -> bool:
        return key in self._workers and self._workers[key].exit_status is None

    def take(self, key: Hashable, more_to_come: bool = False) -> Worker:
        """The warm worker for `key`, or a new one. With `more_to_come`, a spare follows a new one."""
        if not self.is_warm(key):
            self.discard(key)
            # A worker takes its whole share of a GPU. A spare has not yet taken any.
            while len(self._workers) >= (1 if self.limits.gpus else _MAX_WORKERS):
                self.discard(next(iter(self._workers)))
            if self._spare and self._spare.exit_status is not None:
                self._drop_spare()
            self._workers[key], self._spare = self._spare or self._start(), None
            room = self.limits.usable_host_bytes >= _ROOM_FOR_A_SPARE_BYTES
            if more_to_come and room and host.usable_cores() > 1:
                self._spare = self._start()
        self._workers[key] = self._workers.pop(key)
        return self._workers[key]

    def _start(self) -> Worker:
        self._started += 1
        try:
            return Worker(self._launch, self._log_folder / f"worker-{self._started}.log")
        except (FileNotFoundError, PermissionError) as error:
            raise TrainerError(f"a worker cannot be started: {error}") from error

    def idle_bytes(self) -> int:
        idle = [*list(self._workers.values())[:-1], self._spare]
        return sum(host.held_by(worker.pid).bytes for worker in idle if worker)

    def evict_idle(self) -> bool:
        """False if there was no idle worker left."""
        if self._spare:
            self._drop_spare()
        elif len(self._workers) > 1:
            self.discard(next(iter(self._workers)))
        else:
            return False
        return True

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.kill()
        self._spare = None

    def discard(self, key: Hashable) -> None:
        if worker := self._workers.pop(key, None):
            worker.kill()

    def close(self) -> None:
        self._drop_spare()
        for key in list(self._workers):
            self.discard(key)
