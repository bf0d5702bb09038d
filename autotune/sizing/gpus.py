"""Work out the largest batch on common GPUs, with the headroom that a search would leave."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autotune.core.candidate import Shape, Size
from autotune.core.limits import GPU_CONTEXT_BYTES, MemoryLimits, gpu_reserve_bytes
from autotune.core.units import MIB

_MAX_BATCH_SIZE = 1 << 16
_MIN_PIXEL_SHARE = 1 / 4  # no image size is suggested with a smaller fraction of the wanted pixels
# Each GPU's memory in MiB, and its major compute capability. The T4, L4, L40S and H100 report less
# than their nominal size.
_GPUS = {
    "GTX 1650, 4 GB": (4096, 7),
    "RTX 2060, 6 GB": (6144, 7),
    "RTX 4060, 8 GB": (8192, 8),
    "RTX 3060, 12 GB": (12288, 8),
    "T4, 16 GB": (15360, 7),
    "V100, 16 GB": (16384, 7),
    "L4, 24 GB": (23034, 8),
    "RTX 4090, 24 GB": (24576, 8),
    "A100, 40 GB": (40960, 8),
    "L40S, 48 GB": (46068, 8),
    "H100, 80 GB": (81559, 9),
}


@dataclass(frozen=True)
class GpuAdvice:
    """How a config fits on one GPU. `change` would make the config fit, or is None if it fits."""

    name: str
    memory_bytes: int
    pool_bytes: int  # the part of the memory that TensorFlow can use for tensors
    largest_batch: int
    change: str | None


@dataclass(frozen=True)
class GpuFit:
    """Works out whether the `wanted` batch size and image size fit on a GPU, and what else would."""

    wanted: Shape
    sizes: Sequence[Size]  # the image sizes to consider, rising to the wanted one
    min_batch_size: int  # the smallest batch size to suggest, which is 2 if batch norm is trained
    can_batch: bool  # False if the resizer gives images of different sizes
    tensor_bytes: Callable[[Shape], int]  # the peak size of a training step's tensors

    def common_gpus(self) -> tuple[GpuAdvice, ...]:
        return tuple(self._fit_on(name, mib * MIB, major) for name, (mib, major) in _GPUS.items())

    def largest_batch(self, limits: MemoryLimits, size: Size) -> int:
        def load(batch_size: int) -> float:
            peak = self.tensor_bytes(Shape(batch_size, *size)) + GPU_CONTEXT_BYTES
            return limits.gpu_load(peak)

        batches = range(1, (_MAX_BATCH_SIZE if self.can_batch else 1) + 1)
        return bisect.bisect_right(batches, 1.0, key=load)

    def _fit_on(self, name: str, memory: int, major: int) -> GpuAdvice:
        limits = MemoryLimits(0, memory, gpu_reserve_bytes=gpu_reserve_bytes(memory, major))
        sizes = [s for s in self.sizes if s.pixels >= _MIN_PIXEL_SHARE * self.wanted.pixels]
        largest = {size: self.largest_batch(limits, size) for size in reversed(sizes)}
        pool = limits.gpu_pool_bytes or 0
        return GpuAdvice(name, memory, pool, largest[self.wanted.size], self._change(largest))

    def _change(self, largest: dict[Size, int]) -> str | None:
        """Suggest a smaller batch, or smaller images. `largest` maps sizes to largest batches."""
        wanted = self.wanted
        if largest[wanted.size] >= wanted.batch_size:
            return None
        least = min(self.min_batch_size, wanted.batch_size)
        trainable = [size for size, batch in largest.items() if batch >= least][:1]
        full_batch = [size for size, batch in largest.items() if batch >= wanted.batch_size][:1]
        changes = (
            f"batch {largest[size]}"
            if size == wanted.size
            else str(Shape(min(largest[size], wanted.batch_size), *size))
            for size in dict.fromkeys(trainable + full_batch)
        )
        return ", or ".join(changes) or "a smaller model"
