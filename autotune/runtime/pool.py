"""Keeps workers alive between jobs, so that a later job skips the imports and the tracing."""

import threading
from collections.abc import Hashable
from contextlib import AbstractContextManager
from pathlib import Path

from autotune.core.errors import TrainerError
from autotune.core.units import GIB
from autotune.runtime import host
from autotune.runtime.limits import Limits
from autotune.runtime.slots import Slot
from autotune.runtime.worker_process import Launch, Worker

_MAX_IDLE_WORKERS = 4
_MIN_BYTES_FOR_A_SPARE = 4 * GIB  # usable host memory; the spare worker takes about 0.7 GiB
_SPARE = object()  # the spare worker's key


class Pool(AbstractContextManager["Pool"]):
    """Holds workers by key. A worker is busy from `take` to `release`, and idle (warm) after it.

    Tracing a model keeps only one core busy, so meanwhile a spare worker may import TensorFlow for
    the next model. The spare is a new process, not a fork, so it uses memory as a real training does.

    Each `MemoryGuard` runs in its own thread, and holds `lock` while it evicts an idle worker.
    """

    def __init__(
        self, launch: Launch, limits: Limits, log_folder: Path, slots: tuple[Slot, ...] = ()
    ) -> None:
        self.limits, self.slots = limits, slots
        self.has_event = threading.Event()  # set whenever any worker reports an event
        self.lock = threading.RLock()
        self._launch, self._log_folder = launch, log_folder
        self._workers: dict[Hashable, Worker] = {}  # the most recently used comes last
        self.slot_of: dict[Hashable, Slot | None] = {}  # the slot that each worker started in
        self._busy: set[Hashable] = set()
        self._started = len(list(log_folder.glob("worker-*.log")))

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def is_warm(self, key: Hashable) -> bool:
        worker = self._workers.get(key)
        return worker is not None and worker.exit_status is None

    def warm_keys(self) -> list[Hashable]:
        """Return the keys of the live workers, with the most recently used last."""
        return [key for key in list(self._workers) if self.is_warm(key)]

    def take(self, key: Hashable, for_probes: bool = False, slot: Slot | None = None) -> Worker:
        """Return the live worker for `key`. Failing that, start one or give a probe the spare."""
        with self.lock:
            if not self.is_warm(key):
                self._make_room(key, slot)
                if for_probes and self.is_warm(_SPARE) and self.slot_of[_SPARE] == slot:
                    self._workers[key], self.slot_of[key] = self._workers.pop(_SPARE), slot
                else:
                    self._start(key, slot, for_probes)
                if for_probes and not slot and self._has_room_for_spare():
                    self._start(_SPARE, self.slots[0] if self.slots else None, for_probes)
            worker = self._workers[key] = self._workers.pop(key)  # now the most recently used
            self._busy.add(key)
        if self.slots:
            host.pin(worker.pid, slot.cpus if slot else host.usable_cpus())
        return worker

    def release(self, key: Hashable) -> None:
        self._busy.discard(key)

    def bytes_of_others(self, pid: int) -> int:
        """Return the host memory of all workers except `pid`, whether busy or idle."""
        pids = {worker.pid for worker in self._workers.values()} - {pid}
        return sum(host.held_by(other).bytes for other in pids)

    def evict_idle(self) -> bool:
        """Kill the spare, or else the least recently used idle worker. False if there is neither."""
        idle = [_SPARE] if _SPARE in self._workers else self._idle()
        if idle:
            self.discard(idle[0])
        return bool(idle)

    def discard(self, key: Hashable) -> None:
        with self.lock:
            self.release(key)
            if worker := self._workers.pop(key, None):
                worker.kill()

    def close(self) -> None:
        """Kill every worker. The pool can still start new ones."""
        for key in list(self._workers):
            self.discard(key)

    def _idle(self) -> list[Hashable]:
        return [key for key in self._workers if key not in self._busy and key is not _SPARE]

    def _make_room(self, key: Hashable, slot: Slot | None) -> None:
        """Kill surplus idle workers. With GPUs, kill the idle workers on the new worker's GPUs."""
        self.discard(key)
        unwanted = self._idle()[:-_MAX_IDLE_WORKERS]
        if self.limits.gpus:  # a worker that has run a job holds all the memory of its GPUs
            unwanted = [k for k in self._idle() if not slot or self.slot_of[k] in (slot, None)]
        for other in unwanted:
            self.discard(other)

    def _has_room_for_spare(self) -> bool:
        has_memory = self.limits.usable_host_bytes >= _MIN_BYTES_FOR_A_SPARE
        return has_memory and host.usable_cores() > 1 and not self.is_warm(_SPARE)

    def _start(self, key: Hashable, slot: Slot | None, for_probes: bool) -> None:
        self.discard(key)
        self._started += 1
        limits, log = self.limits, self._log_folder / f"worker-{self._started}.log"
        launch = slot.applied_to(self._launch, limits) if slot else limits.applied_to(self._launch)
        launch = launch.with_environment(**launch.probe_environment) if for_probes else launch
        try:
            self._workers[key], self.slot_of[key] = Worker(launch, log, self.has_event), slot
        except (FileNotFoundError, PermissionError) as error:
            raise TrainerError(f"a worker cannot be started: {error}") from error
