"""Reads the host's memory and CPU limits, and how much memory a process holds.

All code that is specific to Linux is here. On other systems, this module falls back to psutil.
"""

import contextlib
import math
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from autotune.core.units import counted

_PROC = Path("/proc")
# For each cgroup version: the limit's files, the usage's file, and the keys for reclaimable cache.
_CGROUP_FILES = {
    "cgroup2": (("memory.max", "memory.high"), "memory.current", ("inactive_file", "active_file")),
    "cgroup": (
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
}
# For each cgroup version: the files with the CPU quota and its period.
_QUOTA_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


@dataclass(frozen=True)
class Held:
    """A process's memory. `bytes` includes swap, and `peak_bytes` is the kernel's high-water mark."""

    bytes: int
    peak_bytes: int


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _numbers(path: Path) -> dict[str, int]:
    return {
        key: int(value) for key, value in re.findall(r"^(\w+):?\s+(\d+)", _text(path), re.MULTILINE)
    }


def held_by(pid: int, proc: Path = _PROC) -> Held:
    """Return the memory that a process holds, which is zero once it has ended."""
    status = _numbers(proc / str(pid) / "status")
    if "VmRSS" in status:
        held = 1024 * (status["VmRSS"] + status.get("VmSwap", 0))
        return Held(held, max(held, 1024 * status.get("VmHWM", 0)))
    try:
        resident = psutil.Process(pid).memory_info().rss
    except psutil.Error:
        resident = 0
    return Held(resident, resident)


def reset_peak(pid: int) -> bool:
    """Reset a process's high-water mark. Returns whether the system allowed it."""
    with contextlib.suppress(OSError):
        (_PROC / str(pid) / "clear_refs").write_text("5")
        return True
    return False


def offer_to_oom_killer(pid: int) -> None:
    """Make the kernel's OOM killer choose this process before the user's other programs."""
    with contextlib.suppress(OSError):
        (_PROC / str(pid) / "oom_score_adj").write_text("1000")


def oom_kills() -> int | None:
    """Return how many processes the kernel's OOM killer has ended since boot."""
    return _numbers(_PROC / "vmstat").get("oom_kill")


def usable_cpus() -> tuple[int, ...]:
    """Return the numbers of the CPUs in this process's affinity mask."""
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")
    return tuple(process.cpu_affinity() if has_affinity else range(psutil.cpu_count() or 1))


def pin(pid: int, cpus: tuple[int, ...]) -> None:
    """Pin every thread of a process to these CPUs. Threads that start later inherit the setting."""
    if hasattr(os, "sched_setaffinity"):
        with contextlib.suppress(psutil.Error):
            for thread in psutil.Process(pid).threads():
                with contextlib.suppress(OSError):  # the thread has ended meanwhile
                    os.sched_setaffinity(thread.id, cpus)


def usable_cores(proc: Path = _PROC) -> int:
    """Return how many cores the affinity mask and the tightest cgroup's CPU quota allow."""
    cores = [len(usable_cpus())]
    for folder, version in _cgroup_folders(proc, "cpu"):
        words = " ".join(_text(folder / name) for name in _QUOTA_FILES[version]).split()
        if len(words) == 2 and all(map(str.isdigit, words)):  # "max" or -1 means no quota
            cores.append(math.ceil(int(words[0]) / int(words[1])))
    return min(cores)


def description() -> str:
    model = re.search(r"^model name\s*:\s*(.+)", _text(_PROC / "cpuinfo"), re.MULTILINE)
    name = model[1] if model else platform.processor() or platform.machine()
    return f"{name}, {counted(usable_cores(), 'core')}"


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def is_x86_without_avx512() -> bool:
    """Whether this is an x86 CPU on which oneDNN cannot use AVX-512, or whose flags are unreadable."""
    capped = re.match("(?i)SSE|AVX2|AVX$", os.environ.get("ONEDNN_MAX_CPU_ISA", ""))
    absent = "avx512bw" not in _text(_PROC / "cpuinfo")
    return is_x86() and bool(capped or absent)


class HostMemory:
    """The memory of the machine, or of this process's tightest cgroup, parent groups included."""

    def __init__(self, proc: Path = _PROC) -> None:
        physical = int(psutil.virtual_memory().total)
        self._cgroups = [
            (int(limit), folder, version)
            for folder, version in _cgroup_folders(proc, "memory")
            for name in _CGROUP_FILES[version][0]
            if (limit := _text(folder / name).strip()).isdigit() and int(limit) < 2 * physical
        ]
        self.total_bytes = min([physical, *(limit for limit, _, _ in self._cgroups)])

    def available_bytes(self) -> int:
        free = (limit - _cgroup_usage(folder, version) for limit, folder, version in self._cgroups)
        return min([int(psutil.virtual_memory().available), *free])


def _cgroup_usage(folder: Path, version: str) -> int:
    """Return the bytes that a cgroup uses, not counting the file cache that it can give back."""
    _, usage, cache_keys = _CGROUP_FILES[version]
    statistics = _numbers(folder / "memory.stat")
    cache = sum(statistics.get(key, 0) for key in cache_keys)
    return max(0, int(_text(folder / usage) or 0) - cache)


def _cgroup_folders(proc: Path, controller: str) -> Iterator[tuple[Path, str]]:
    """Yield the folder and the version of this process's cgroup, and of each of its parents."""
    memberships = {}
    for line in _text(proc / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(proc / "self/mountinfo").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        version = filesystem[0]
        if version not in memberships or (
            version == "cgroup" and controller not in filesystem[-1].split(",")
        ):
            continue
        # In a container, the mount's root is often the container's own group.
        own, root, mount_point = memberships[version], mount[3], Path(mount[4])
        inside = own.relative_to(root) if own.is_relative_to(root) else Path()
        yield from ((mount_point / level, version) for level in (inside, *inside.parents))
