"""Asks NVML which GPUs a worker will see. A machine with no NVIDIA driver simply has none."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil
import pynvml

_T = TypeVar("_T")
# The device files of NVIDIA's driver, of a Jetson, of ROCm and of WSL.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/nvmap", "/dev/kfd", "/dev/dxg")
_INDEX = re.compile(r"\s*\+?[0-9]+")  # CUDA ignores what follows an index, so "0 1" means GPU 0.


@dataclass(frozen=True)
class GpuProcess:
    """Another process that holds memory on a GPU."""

    pid: int
    name: str
    used_bytes: int | None  # containers, WSL and Windows' WDDM do not report it


@dataclass(frozen=True)
class Gpu:
    """A GPU or a MIG slice. `uuid` is its name in CUDA_VISIBLE_DEVICES."""

    uuid: str
    name: str
    total_bytes: int
    free_bytes: int
    processes: tuple[GpuProcess, ...]
    compute_major: int | None = None  # the major number of its CUDA compute capability
    shares_host_memory: bool = False

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")


def _query_or(default: _T, query: Callable[..., Any], *arguments: object) -> Any | _T:
    """Run an NVML query, or return the default. Some WSL2 drivers return text that is not UTF-8."""
    try:
        return query(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):
        return default


@contextmanager
def _handles() -> Iterator[list[Any]]:
    """Yield NVML's handles in PCI bus order, with None for a GPU that may not be opened."""
    if _query_or(False, pynvml.nvmlInit) is False:
        yield []
        return
    try:
        indices = range(_query_or(0, pynvml.nvmlDeviceGetCount))
        yield [_query_or(None, pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices]
    finally:
        _query_or(None, pynvml.nvmlShutdown)


def visible_gpus() -> list[Gpu]:
    """Return the GPUs in CUDA_VISIBLE_DEVICES, or only the first MIG slice if there is any."""
    with _handles() as handles:
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        if handles and chosen is not None:
            handles = _selected(handles, chosen)
        usable = (_usable_part(handle) for handle in handles if handle)
        gpus = [gpu for handle in usable if handle and (gpu := _query_or(None, _describe, handle))]
    return [gpu for gpu in gpus if gpu.is_slice][:1] or gpus


def order_may_differ() -> bool:
    """Whether CUDA, which puts the fastest GPU first, may number the GPUs differently from NVML."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    by_number = any(map(_INDEX.match, chosen.split(",")))
    if not by_number or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return False
    with _handles() as handles:
        return len({_query_or("", pynvml.nvmlDeviceGetName, gpu) for gpu in handles if gpu}) > 1


def may_have_unlisted() -> bool:
    """Whether TensorFlow might find a GPU here where NVML finds none."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (sys.platform != "linux" or any(map(os.path.exists, _DRIVER_FILES)))


def unlisted(count: int) -> tuple[Gpu, ...]:
    """Return placeholders for GPUs that only TensorFlow sees. Only their indices are known."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = chosen.split(",") if chosen else [str(index) for index in range(count)]
    return tuple(Gpu(name, "GPU that NVML does not list", 0, 0, ()) for name in names[:count])


def _selected(handles: list[Any], chosen: str) -> list[Any]:
    """Read CUDA_VISIBLE_DEVICES as CUDA does, to the first invalid entry. No GPU counts twice."""
    selected = []
    for name in map(str.strip, chosen.split(",")):
        if index := _INDEX.match(name):
            matches = handles[int(index[0]) :][:1]
        elif name.startswith("MIG-"):
            matches = [_query_or(None, pynvml.nvmlDeviceGetHandleByUUID, name)]
        elif prefix := re.fullmatch("GPU-(.+)", name):
            start = f"GPU-{prefix[1].lower()}"
            matches = [
                handle
                for handle in handles
                if handle and _query_or("", pynvml.nvmlDeviceGetUUID, handle).startswith(start)
            ]
        else:
            break
        if len(matches) != 1 or matches[0] is None or matches[0] in selected:
            break
        selected += matches
    return selected


def _usable_part(handle: Any) -> Any:
    """Return the GPU's handle. In MIG mode, return its first slice's, or None if it has none."""
    mode, _pending = _query_or((None, None), pynvml.nvmlDeviceGetMigMode, handle)
    if mode != pynvml.NVML_DEVICE_MIG_ENABLE:
        return handle
    indices = range(_query_or(0, pynvml.nvmlDeviceGetMaxMigDeviceCount, handle))
    slices = (
        _query_or(None, pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, n) for n in indices
    )
    return next(filter(None, slices), None)


def _describe(handle: Any) -> Gpu:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        total, free, shared = memory.total, memory.free, False
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
        memory = psutil.virtual_memory()  # the chip has no memory of its own
        total, free, shared = memory.total, memory.available, True
    running: list[Any] = _query_or([], pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    processes = tuple(GpuProcess(p.pid, _process_name(p.pid), p.usedGpuMemory) for p in running)
    parent = _query_or(handle, pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle)
    major, _minor = _query_or((None, None), pynvml.nvmlDeviceGetCudaComputeCapability, parent)
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    name = _query_or("NVIDIA GPU", pynvml.nvmlDeviceGetName, handle)
    return Gpu(uuid, name, int(total), int(free), processes, major, shared)


def _process_name(pid: int) -> str:
    try:
        return str(psutil.Process(pid).name())
    except psutil.Error:
        return "a process outside this container"
