"""Stand-ins for NVML and for TensorFlow's GPU memory pool, following their docs and source."""

import os
from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml

from autotune.worker import messages

MIB, GIB = 1 << 20, 1 << 30
CONTEXT_BYTES = 400 * MIB
OUT_OF_MEMORY = """Graph execution error:

Detected at node Conv2D defined at (most recent call last):
  File "model.py", line 1, in call
OOM when allocating tensor with shape[64,96,160,160] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc"""


@dataclass(eq=False)
class Card:
    """`total` is None for a chip that shares the host's memory. With `slices`, MIG is on."""

    uuid: str
    free: int
    total: int | None = 24 * GIB
    name: str = "Card"
    major: int = 8
    slices: list | None = None
    processes: list = field(default_factory=list)


def refuse(code):
    def call(*arguments):
        raise pynvml.NVMLError(code)

    return call


def install(monkeypatch, cards):
    unsupported = refuse(pynvml.NVML_ERROR_NOT_SUPPORTED)
    invalid = refuse(pynvml.NVML_ERROR_INVALID_ARGUMENT)
    absent = refuse(pynvml.NVML_ERROR_NOT_FOUND)

    def parents():
        return {part: card for card in cards for part in card.slices or () if part}

    def memory(card):
        if card.slices is not None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return SimpleNamespace(total=card.total, free=card.free) if card.total else unsupported()

    functions = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": cards.__getitem__,
        "nvmlDeviceGetHandleByUUID": lambda uuid: (
            {device.uuid: device for device in (*cards, *parents())}.get(uuid) or absent()
        ),
        "nvmlDeviceGetUUID": lambda card: card.uuid,
        "nvmlDeviceGetName": lambda card: card.name,
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetComputeRunningProcesses": lambda card: card.processes,
        "nvmlDeviceGetCudaComputeCapability": lambda card: (
            (card.major, 0) if card in cards else invalid()
        ),
        "nvmlDeviceGetMigMode": lambda card: unsupported() if card.slices is None else [1, 1],
        "nvmlDeviceGetMaxMigDeviceCount": lambda card: len(card.slices),
        "nvmlDeviceGetMigDeviceHandleByIndex": lambda card, index: card.slices[index] or absent(),
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": lambda part: (
            parents().get(part) or invalid()
        ),
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, name, function)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", messages.CUDNN_WORKSPACE_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    return cards


def peak_bytes(need, free, reserve, tells_peaks=True):
    """Return a fake step's peak. cuDNN borrows as much of the rest of the pool as it is allowed."""
    pool = messages.gpu_cap_bytes(tells_peaks) or free - CONTEXT_BYTES - reserve
    if need > pool:
        raise MemoryError(OUT_OF_MEMORY)
    scratch = min(pool - need, int(os.environ.get(messages.CUDNN_WORKSPACE_VARIABLE, 8192)) * MIB)
    return need + scratch if tells_peaks else None
