"""The memory that a training may use, and the headroom that it must leave."""

from dataclasses import dataclass

from autotune.core.trial import Measurement
from autotune.core.units import MIB

HEADROOM = 0.1
# These two are allowances, not measurements: the CUDA context with cuDNN's and cuBLAS's kernels,
# where NVML cannot show it, and the pool's loss to fragmentation.
GPU_CONTEXT_BYTES = 768 * MIB
_GPU_FRAGMENTATION = 1.1


@dataclass(frozen=True)
class MemoryLimits:
    """The host limit covers all workers together. The GPU limit is for each card."""

    host_bytes: int
    gpu_bytes: int | None = None

    @property
    def usable_host_bytes(self) -> int:
        return int(self.host_bytes * (1 - HEADROOM))

    def gpu_load(self, peak_bytes: float | None) -> float:
        """Above 1, a peak leaves too little headroom."""
        if not peak_bytes or not self.gpu_bytes:
            return 0.0
        return peak_bytes * _GPU_FRAGMENTATION / (self.gpu_bytes * (1 - HEADROOM))

    def load(self, measured: Measurement) -> float:
        host_load = (measured.peak_host_bytes or 0) / self.usable_host_bytes
        return max(host_load, self.gpu_load(measured.peak_gpu_bytes))
