"""Predict a candidate's peak memory, for both the search and `autotune estimate`.

    probe    = process + reader buffers
    training = probe + what the Object Detection API's training script adds

The two commands differ only in how they extrapolate `process` to a new shape (batch size and input
size). The search has measured whole processes, at shapes near the new one. `estimate` runs only
small shapes, but knows how much of each peak was tensors.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from autotune.core.candidate import Buffers, Shape
from autotune.core.generation import ScriptOverhead
from autotune.costs.reader import ReaderModel

_SSD_OPERATIONS_PER_IMAGE = 254  # a Faster R-CNN has six times as many
_BYTES_PER_OPERATION = 40 << 10  # in a probe's graph; fitted on a Faster R-CNN at batches 2 and 10
# With only one size measured, this fraction of the memory beyond TensorFlow's own is assumed to
# grow with the shape. It was 0.3 to 0.6 for SSD MobileNetV2 at 128 to 256 pixels.
_GROWING_FRACTION = 0.4


class MemoryModel(ABC):
    """Adds up the parts of a candidate's host memory.

    `graph_sizes` pairs batch sizes with the number of operations in their training step. The
    Object Detection API unrolls its code for each image, so graphs grow with the batch.
    """

    def __init__(
        self,
        reader: ReaderModel,
        script: ScriptOverhead,
        graph_sizes: Iterable[tuple[int, int | None]],
    ) -> None:
        self.reader, self._script = reader, script
        self.operations_per_image: float = _SSD_OPERATIONS_PER_IMAGE
        if len(counts := {batch_size: count for batch_size, count in graph_sizes if count}) > 1:
            low, high = min(counts), max(counts)
            self.operations_per_image = max(counts[high] - counts[low], 0) / (high - low)

    @abstractmethod
    def process_bytes(self, shape: Shape) -> float:
        """Return the peak of a probe's process, without the reader's buffers."""

    @abstractmethod
    def model_bytes(self, shape: Shape) -> float:
        """Return the part of `process_bytes` that is the model's weights and activations."""

    def probe_bytes(self, shape: Shape, buffers: Buffers) -> float:
        return self.process_bytes(shape) + self.reader.bytes(buffers, shape)

    def script_bytes(self, batch_size: int, model_bytes: float) -> float:
        """Return what the training script adds to a probe whose tensors take `model_bytes` of RAM."""
        return self._script.bytes(batch_size * self.operations_per_image, model_bytes)

    def training_bytes(self, shape: Shape, buffers: Buffers) -> float:
        """Return the peak of a real training, run by the Object Detection API's script."""
        script = self.script_bytes(shape.batch_size, self.model_bytes(shape))
        return self.probe_bytes(shape, buffers) + script


def extrapolate_peak(peaks: Mapping[Shape, float], fixed_bytes: float, shape: Shape) -> float:
    """Return the peak at `shape`, from a fit of a + b * batch + c * batch * pixels to `peaks`."""
    if shape in peaks:
        return peaks[shape]
    sizes = {known: known.batch_size * known.pixels for known in (*peaks, shape)}
    nearest = min(peaks, key=lambda known: abs(math.log(sizes[known] / sizes[shape])))
    if len({sizes[known] for known in peaks}) == 1:
        growing = max(peaks[nearest] - fixed_bytes, 0) * _GROWING_FRACTION
        return peaks[nearest] + growing * (sizes[shape] / sizes[nearest] - 1)

    pixels, batches = {known.pixels for known in peaks}, {known.batch_size for known in peaks}
    has_batch_term = len(pixels) > 1 and len(batches) > 1 and len(peaks) > 2

    def terms(known: Shape) -> list[float]:
        return [1.0, known.batch_size * has_batch_term, sizes[known] / sizes[nearest]]

    weights, _ = nnls(np.array([terms(known) for known in peaks]), np.array(list(peaks.values())))
    # Starting from the nearest measurement cancels the fit's own error at that point.
    return peaks[nearest] + float(weights @ np.subtract(terms(shape), terms(nearest)))


@dataclass(frozen=True)
class Footprint:
    """The memory of one shape, measured in a new process. The fields are JSON keys."""

    batch_size: int
    height: int | None
    width: int | None
    pixels: int  # of each image, as the model received it
    allocator_bytes: int  # the peak of all tensors
    state_bytes: int  # the part of `allocator_bytes` that is weights and optimizer state
    weight_bytes: int
    host_bytes: int
    reader_bytes: int  # the part of `host_bytes` that `ReaderModel` attributes to the reader
    seconds: float  # how long the measurement took
    graph_operations: int | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.batch_size, self.height, self.width)


class FootprintModel(MemoryModel):
    """Predicts any shape's memory from the footprints of a few small ones, smallest first."""

    def __init__(
        self, footprints: Sequence[Footprint], reader: ReaderModel, script: ScriptOverhead
    ) -> None:
        super().__init__(reader, script, ((f.batch_size, f.graph_operations) for f in footprints))
        self._footprints = footprints

    def process_bytes(self, shape: Shape) -> int:
        return self.runtime_bytes(shape.batch_size) + self.model_bytes(shape)

    def runtime_bytes(self, batch_size: int) -> int:
        """Return what TensorFlow and a probe's graph take, without any tensors."""
        first = self._footprints[0]
        operations = (batch_size - first.batch_size) * self.operations_per_image
        measured = first.host_bytes - first.allocator_bytes - first.reader_bytes
        return max(measured + int(_BYTES_PER_OPERATION * operations), 0)

    def model_bytes(self, shape: Shape) -> int:
        """Return the tensors' bytes, fitted as fixed + batch * (per_image + per_pixel * pixels).

        Scratch memory of the CPU's kernels inflates small footprints, so only the largest are
        used. If they give no plausible slope, `per_image` is taken as 0, which errs high.
        """
        largest, *others = sorted(self._footprints, key=lambda f: -f.allocator_bytes)
        fixed = largest.state_bytes + largest.weight_bytes  # gradients are as large as the weights
        other = next((f for f in others if f.pixels != largest.pixels), largest)
        low, high = sorted((largest, other), key=lambda f: f.pixels)
        low_bytes, high_bytes = (
            max(f.allocator_bytes - fixed, 0) / f.batch_size for f in (low, high)
        )
        slope = (high_bytes - low_bytes) / (high.pixels - low.pixels or 1)
        per_pixel = slope if 0 < slope < high_bytes / high.pixels else high_bytes / high.pixels
        more_pixels = self.reader.framing.tensor(shape).pixels - high.pixels
        return int(fixed + shape.batch_size * (high_bytes + per_pixel * more_pixels))
