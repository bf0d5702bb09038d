"""Watch a running worker's memory, and say when it must be stopped."""

import time

from autotune.core.units import format_size
from autotune.probe import host
from autotune.probe.limits import MACHINE_RESERVE_BYTES
from autotune.probe.pool import Pool

# Memory was seen to grow by 0.5 GiB/s, and page faults allow a few times that.
POLL_SECONDS = 0.01
_SURVEY_SECONDS = 0.05


class Meter:
    def __init__(self, pid: int, pool: Pool, fresh: bool, machine: host.HostMemory) -> None:
        self.held_bytes = 0
        self.peak_bytes = 0
        self._pid = pid
        self._pool = pool
        self._machine = machine
        # The kernel's mark catches spikes between polls, but is this job's only if it starts here.
        self._mark_is_ours = fresh or host.reset_peak(pid)
        self._idle_bytes = pool.idle_bytes()
        self._next_survey = 0.0

    def breach(self) -> str | None:
        """Take a reading. Returns the reason if the worker has to go."""
        held = host.held_by(self._pid)
        self.held_bytes = held.bytes
        self.peak_bytes = max(
            self.peak_bytes, held.peak_bytes if self._mark_is_ours else held.bytes
        )
        limits = self._pool.limits
        if self.peak_bytes > limits.host_bytes:
            return f"stopped at {format_size(self.peak_bytes)}, over the limit of {format_size(limits.host_bytes)}"
        if self._idle_bytes and held.bytes + self._idle_bytes > limits.usable_host_bytes:
            self._evict()
        if time.monotonic() >= self._next_survey:
            self._next_survey = time.monotonic() + _SURVEY_SECONDS
            self._idle_bytes = self._pool.idle_bytes()  # a spare grows while it imports
            if self._machine.available_bytes() < MACHINE_RESERVE_BYTES and not self._evict():
                return f"stopped at {format_size(held.bytes)}, under its limit, because other programs left the machine no memory"
        return None

    def _evict(self) -> bool:
        evicted = self._pool.evict_idle()
        self._idle_bytes = self._pool.idle_bytes()
        return evicted
