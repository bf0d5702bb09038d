"""Measures a running worker's host memory, and kills the worker when it breaks a limit."""

import threading
import time

from autotune.core.units import GIB, format_size
from autotune.runtime import host
from autotune.runtime.limits import MACHINE_RESERVE_BYTES
from autotune.runtime.pool import Pool
from autotune.runtime.worker_process import Worker

# A generous bound: memory was seen to grow by 0.5 GiB/s, and page faults allow a few times that.
_FASTEST_BYTES_PER_SECOND = 16 * GIB
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.01, 0.1
_MACHINE_INTERVAL_SECONDS = 0.05  # between readings of the other workers and of the machine


class MemoryGuard:
    """Watches one job from a thread of its own, so the limits hold while the main thread is busy.

    After a kill, `violation` says why. If this worker is under the limit, but all busy workers
    together are over it, the guard kills this worker only if `expendable` is true.
    """

    def __init__(
        self, worker: Worker, pool: Pool, machine: host.HostMemory, expendable: bool
    ) -> None:
        self.held_bytes = self.peak_bytes = 0
        self.violation: str | None = None
        self._worker, self._pool, self._machine = worker, pool, machine
        self._expendable = expendable
        # The kernel's peak catches spikes between readings, but must not include an earlier job.
        self._trust_kernel_peak = not worker.jobs_sent or host.reset_peak(worker.pid)
        self._others_bytes = self._available_bytes = 0
        self._next_machine_reading = 0.0
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def check(self) -> None:
        """Take a reading now, and kill the worker if it breaks a limit."""
        with self._pool.lock:
            if self._stopped.is_set() or self._worker.exit_status is not None:
                self._stopped.set()
            elif violation := self._find_violation():
                self.violation = violation
                self._worker.kill()

    def stop(self) -> None:
        with self._pool.lock:
            self._stopped.set()

    def _watch(self) -> None:
        """Take readings until stopped, less often when far from the limit, to save CPU time."""
        interval = _MIN_INTERVAL_SECONDS
        while not self._stopped.wait(interval):
            self.check()
            room = self._pool.limits.host_bytes - self.held_bytes - self._others_bytes
            seconds = min(room, self._available_bytes) / _FASTEST_BYTES_PER_SECOND
            interval = min(max(seconds, _MIN_INTERVAL_SECONDS), _MAX_INTERVAL_SECONDS)

    def _find_violation(self) -> str | None:
        """Return why the worker must be killed, or None. Evicts an idle worker if that helps."""
        held, limits = host.held_by(self._worker.pid), self._pool.limits
        self.held_bytes = held.bytes
        peak_bytes = held.peak_bytes if self._trust_kernel_peak else held.bytes
        self.peak_bytes = max(self.peak_bytes, peak_bytes)
        over_limit = f"over the limit of {format_size(limits.host_bytes)}"
        if self.peak_bytes > limits.host_bytes:
            return f"stopped at {format_size(self.peak_bytes)}, {over_limit}"
        if time.monotonic() >= self._next_machine_reading:
            self._next_machine_reading = time.monotonic() + _MACHINE_INTERVAL_SECONDS
            self._others_bytes = self._pool.bytes_of_others(self._worker.pid)
            self._available_bytes = self._machine.available_bytes()
            if self._available_bytes < MACHINE_RESERVE_BYTES and not self._evict_idle():
                return f"stopped at {format_size(held.bytes)}, which is under the limit, because other programs left the machine no free memory"
        crowded = self._others_bytes and held.bytes + self._others_bytes > limits.usable_host_bytes
        if crowded and not self._evict_idle():
            together = held.bytes + self._others_bytes
            if self._expendable and together > limits.host_bytes:
                return f"stopped because the workers together held {format_size(together)}, {over_limit}"
        return None

    def _evict_idle(self) -> bool:
        evicted = self._pool.evict_idle()
        self._others_bytes = self._pool.bytes_of_others(self._worker.pid)
        return evicted
