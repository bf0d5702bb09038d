"""The environment variables that set up a worker's devices, and the job that tests its GPUs."""

from __future__ import annotations

import os
from dataclasses import dataclass

from .wire import Job

TF1_VARIABLE = "AUTOTUNE_TF1"  # set for a TF1 config
CAP_VARIABLE = "AUTOTUNE_GPU_CAP_BYTES"  # the size of TensorFlow's memory pool on each GPU
HEADROOM_CAP_VARIABLE = "AUTOTUNE_GPU_HEADROOM_CAP_BYTES"  # that size, less a safety margin
CUDNN_WORKSPACE_VARIABLE = "TF_CUDNN_WORKSPACE_LIMIT_IN_MB"
ONEDNN_VARIABLE = "TF_ENABLE_ONEDNN_OPTS"
FAST_KERNELS_VARIABLE = "AUTOTUNE_FAST_KERNELS"  # see worker/fast_kernels.py
FAST_KERNELS = {ONEDNN_VARIABLE: "1", FAST_KERNELS_VARIABLE: "1"}
# Two cores train faster by running two operations at once than by splitting each operation.
ONE_THREAD_PER_OPERATION = {"TF_NUM_INTRAOP_THREADS": "1"}

# These make the CPU use the GPU's allocator, which counts the bytes in use. oneDNN is off because
# it would add copies of tensors in its own layouts.
POOLED_CPU = {"TF_CPU_ALLOCATOR_USE_BFC": "true", ONEDNN_VARIABLE: "0"}

CPU_ONLY_BUILD = "TensorFlow was built without CUDA"  # a line that CheckGpus may write to the log


@dataclass(frozen=True)
class CheckGpus(Job):
    """Run one small convolution on each GPU, which fails if CUDA or cuDNN is badly installed."""


def gpu_cap_bytes(reports_peaks: bool) -> int:
    """Return the size of the GPU memory pool, or 0 to let TensorFlow size the pool itself.

    If TensorFlow cannot report peak memory, the pool shrinks by the safety margin. A job that does
    not run out of memory has then shown that it leaves the margin free.
    """
    smaller = None if reports_peaks else os.environ.get(HEADROOM_CAP_VARIABLE)
    return int(smaller or os.environ.get(CAP_VARIABLE, "0"))
