"""The answer of `autotune estimate`. The fields of these records are its JSON keys."""

from dataclasses import dataclass

from autotune.core.candidate import Buffers, Shape
from autotune.core.finding import Finding
from autotune.core.limits import GPU_CONTEXT_BYTES, GPU_FRAGMENTATION, gpu_reserve_bytes
from autotune.core.units import GIB
from autotune.costs.memory_model import Footprint, MemoryModel
from autotune.sizing.gpus import GpuAdvice

# Each pair is a factor on the tensors' peak, and a GPU's compute capability. The low and high factors
# allow for GPU kernels that use memory differently from the CPU's, and have not been measured.
_LOW, _LIKELY, _HIGH = (0.85, 6), (GPU_FRAGMENTATION, 7), (1.4, 9)
_MIN_SAVING = 0.03  # as a fraction of the host memory


@dataclass(frozen=True)
class Saving:
    """A change to the config, and the host memory needed with that change alone."""

    change: str
    host_bytes: int


@dataclass(frozen=True)
class Evaluation:
    """The memory of an evaluation process. The `_beside` fields add a concurrent training's."""

    host_bytes: int
    gpu_bytes: int
    host_bytes_beside: int
    gpu_bytes_beside: int


@dataclass(frozen=True)
class GpuCheck:
    """A training step on a real GPU. The last two fields are None if it ran out of memory."""

    card: str  # the GPU's name
    batch_size: int
    projected_bytes: int  # the tensors' peak, as extrapolated from the measurements on the CPU
    allocator_bytes: int | None = None
    host_bytes: int | None = None


@dataclass(frozen=True)
class Needs:
    """The estimated memory that a config needs. docs/estimate.md describes each field."""

    batch_size: int
    height: int | None
    width: int | None
    host_bytes: int
    program_bytes: int
    allocator_bytes: int
    reader_bytes: int
    host_bytes_with_gpu: int
    savings: tuple[Saving, ...]
    gpu_bytes: int
    gpu_bytes_low: int
    gpu_bytes_high: int
    cards: tuple[GpuAdvice, ...]
    evaluation: Evaluation | None
    gpu_checks: tuple[GpuCheck, ...]
    probes: tuple[Footprint, ...]
    method: str
    findings: tuple[Finding, ...]
    plot: str | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.batch_size, self.height, self.width)


def gpu_range(allocator_bytes: float) -> tuple[int, int, int]:
    """Return the low, likely and high estimates of the GPU memory that these tensors need."""
    low, likely, high = (
        int(allocator_bytes * factor) + GPU_CONTEXT_BYTES + gpu_reserve_bytes(4 * GIB, major)
        for factor, major in (_LOW, _LIKELY, _HIGH)
    )
    return low, likely, high


def savings(
    model: MemoryModel, shape: Shape, buffers: Buffers, min_batch_size: int
) -> list[Saving]:
    """Return the changes that would save a useful amount of host memory, largest saving first."""
    options = {}
    if (half := shape.batch_size // 2) >= min_batch_size:
        options[f"batch_size: {half}"] = model.training_bytes(shape.at_batch(half), buffers)
    # This suggests the smallest reader buffers that do not make the shuffling poor.
    *_, smaller = (
        level
        for level in model.reader.levels(buffers, shape)
        if level.shuffle_buffer_size == buffers.shuffle_buffer_size
        or not model.reader.shuffles_poorly(level)
    )
    changed = (f"{k}: {v}" for k, v in vars(smaller).items() if v != getattr(buffers, k))
    options[", ".join(changed)] = model.training_bytes(shape, smaller)
    cutoff = int(model.training_bytes(shape, buffers)) * (1 - _MIN_SAVING)
    useful = (Saving(change, int(size)) for change, size in options.items() if int(size) < cutoff)
    return sorted(useful, key=lambda saving: saving.host_bytes)
