"""What NVML says of the GPUs that a worker will see. No driver is an ordinary case."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil
import pynvml

_T = TypeVar("_T")


@dataclass(frozen=True)
class Holder:
    pid: int
    name: str
    used_bytes: int | None  # containers, WSL and Windows' WDDM do not tell


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    total_bytes: int
    free_bytes: int
    holders: tuple[Holder, ...]


def _or(default: _T, query: Callable[..., Any], *arguments: object) -> Any | _T:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return default


def visible_gpus() -> list[Gpu]:
    """In CUDA's order, which for a worker is the PCI bus's, as NVML's is."""
    if _or(False, pynvml.nvmlInit) is False:
        return []
    try:
        indices = range(_or(0, pynvml.nvmlDeviceGetCount))
        handles = [_or(None, pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices]
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        if chosen is not None:
            handles = _selected(handles, chosen)
        return [gpu for handle in handles if handle and (gpu := _or(None, _describe, handle))]
    finally:
        _or(None, pynvml.nvmlShutdown)


def _selected(handles: list[Any], chosen: str) -> list[Any]:
    """CUDA takes indices, leading parts of UUIDs and MIG names, up to the first that is not valid."""
    selected = []
    for name in map(str.strip, chosen.split(",")):
        if name.isdigit():
            matches = handles[int(name) : int(name) + 1]
        elif name.startswith("MIG-"):
            matches = [_or(None, pynvml.nvmlDeviceGetHandleByUUID, name)]
        else:
            uuids = [
                (handle, _or("", pynvml.nvmlDeviceGetUUID, handle)) for handle in handles if handle
            ]
            matches = [
                handle
                for handle, uuid in uuids
                if name.startswith("GPU-") and uuid.startswith(name)
            ]
        if len(matches) != 1 or matches[0] is None:
            break
        selected += matches
    return selected


def _describe(handle: Any) -> Gpu:
    # A chip that shares the host's memory has no figures of its own.
    memory = _or(None, pynvml.nvmlDeviceGetMemoryInfo, handle) or psutil.virtual_memory()
    processes: list[Any] = _or([], pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    holders = tuple(Holder(p.pid, _process_name(p.pid), p.usedGpuMemory) for p in processes)
    uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
    return Gpu(
        uuid, name, int(memory.total), int(getattr(memory, "available", memory.free)), holders
    )


def _process_name(pid: int) -> str:
    try:
        return str(psutil.Process(pid).name())
    except psutil.Error:
        return "a process outside this container"


def held_by(pid: int, before: tuple[Gpu, ...]) -> int | None:
    """The most that a process holds on one GPU: its pool and its context.

    Without a per-process figure, it is how far the card's free memory has fallen since `before`.
    """
    free_before = {gpu.uuid: gpu.free_bytes for gpu in before}
    now = [gpu for gpu in visible_gpus() if gpu.uuid in free_before]
    own = [h.used_bytes for gpu in now for h in gpu.holders if h.pid == pid and h.used_bytes]
    fallen = [free_before[gpu.uuid] - gpu.free_bytes for gpu in now]
    return max(own or [drop for drop in fallen if drop > 0], default=None)
