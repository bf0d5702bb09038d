"""Defines how much memory a training may use, and how much headroom it must leave."""

from dataclasses import dataclass, field

from autotune.core.trial import Measurement
from autotune.core.units import GIB, MIB

HEADROOM = 0.1  # the fraction of each limit that a tuned config must leave unused
# CUDA's context takes this before TensorFlow sizes its memory pool. JAX's took 628 MiB on an H100.
GPU_CONTEXT_BYTES = 768 * MIB
GPU_FRAGMENTATION = 1.1  # a guess at the pool's loss to fragmentation
_RESERVE_MIB_BY_COMPUTE_MAJOR = {6: 500, 7: 1050, 8: 1536, 9: 1800}  # CUDA's compute capability
_SMALL_RESERVE_BYTES = 225 * MIB


def gpu_reserve_bytes(memory_bytes: int, compute_major: int | None) -> int:
    """Return the memory that TensorFlow leaves out of its pool for cuDNN's and cuBLAS's kernels.

    This is `MinSystemMemory` in TensorFlow's gpu_device.cc. An unknown GPU counts as the newest.
    """
    if memory_bytes - GPU_CONTEXT_BYTES < 2 * GIB:
        return _SMALL_RESERVE_BYTES
    return _RESERVE_MIB_BY_COMPUTE_MAJOR[min(max(compute_major or 9, 6), 9)] * MIB


def _pool_needed_for(peak_bytes: float) -> float:
    return max(peak_bytes - GPU_CONTEXT_BYTES, 0) * GPU_FRAGMENTATION / (1 - HEADROOM)


@dataclass(frozen=True)
class MemoryLimits:
    """The memory that workers may use. Each limit is the user's cap, or else the free memory."""

    host_bytes: int  # for all workers together
    gpu_bytes: int | None = None  # for each GPU, or None if no GPU is used
    gpu_reserve_bytes: int = field(default=0, kw_only=True)  # see `gpu_reserve_bytes()` above

    @property
    def usable_host_bytes(self) -> int:
        return int(self.host_bytes * (1 - HEADROOM))

    @property
    def gpu_pool_bytes(self) -> int | None:
        """The size of TensorFlow's memory pool on a GPU that has `gpu_bytes` free."""
        if not self.gpu_bytes:
            return None
        return self.gpu_bytes - GPU_CONTEXT_BYTES - self.gpu_reserve_bytes

    def gpu_load(self, peak_bytes: float | None) -> float:
        """Return the fraction of the usable GPU pool that a peak (with CUDA's context) needs."""
        if not peak_bytes or not self.gpu_pool_bytes:
            return 0.0
        return _pool_needed_for(peak_bytes) / self.gpu_pool_bytes

    def gpu_limit_for(self, peak_bytes: float) -> float:
        """Return a GPU limit under which a peak would fit, with its headroom."""
        pool, reserve = _pool_needed_for(peak_bytes), self.gpu_reserve_bytes
        if reserve == _SMALL_RESERVE_BYTES:  # A higher limit may bring a higher reserve.
            reserve = gpu_reserve_bytes(int(pool + GPU_CONTEXT_BYTES + reserve), None)
        return pool + GPU_CONTEXT_BYTES + reserve

    def load(self, measured: Measurement) -> float:
        """Return the fraction of usable host or GPU memory that was used, whichever is larger."""
        host_load = (measured.peak_host_bytes or 0) / self.usable_host_bytes
        return max(host_load, self.gpu_load(measured.peak_gpu_bytes))
