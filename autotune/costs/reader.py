"""Estimate the memory of the input reader's buffers, and find smaller settings for them."""

import bisect
import functools
import sys
from dataclasses import dataclass, field, replace

from scipy.special import bdtrc

from autotune.core.candidate import Buffers, QueuedBuffers, Shape
from autotune.data.framing import Framing
from autotune.data.summary import Summary
from autotune.data.tfrecord import Frame
from autotune.pipeline.knobs import TRAIN_READER
from autotune.space.lengths import keeping_images
from autotune.space.space import Space

# With fewer records than this in the buffer, a batch mostly holds neighbours from the file.
_ADEQUATE_SHUFFLE = 256
_MIN_SHUFFLE = 64
# In the Object Detection API's reader, each open file has a read buffer and two blocks of 32
# records waiting. For each file that is being read, two more are opened ahead.
_FILE_BUFFER_BYTES = 8_000_000
_RECORDS_WAITING_PER_FILE = 64
_OPEN_FILES_PER_READER = 3
_DECODED_BYTES_PER_PIXEL = 3
_FLOAT_BYTES_PER_PIXEL = 12
_MASK_BYTES_PER_PIXEL = 4
_COPIES_WHILE_AUGMENTING = 3  # measured with 12-megapixel photos under a flip and a crop
_MIN_SAVING_BYTES = 32 << 20


@dataclass(frozen=True)
class ReaderModel:
    """Calculates the input reader's memory from its settings and the sizes of the records."""

    data: Summary
    cores: int
    planned_images: int  # how many images the whole training reads
    framing: Framing = field(default_factory=Framing)
    mask_slots: int = 0  # if masks are loaded, TF2 pads each image to this many

    def bytes(self, buffers: Buffers, shape: Shape) -> int:
        """Return the reader's estimated peak. The rest of a measured peak is the model's."""
        data = self.data
        # The reader repeats before it shuffles, so the buffer fills however few the records are.
        shuffled = buffers.shuffle_buffer_size * data.mean_record_bytes
        file_bytes = data.total_bytes / data.files
        per_file = min(file_bytes, _FILE_BUFFER_BYTES) + min(
            file_bytes, _RECORDS_WAITING_PER_FILE * data.mean_record_bytes
        )
        open_files = _OPEN_FILES_PER_READER * min(buffers.num_readers, data.files)
        decoding = _decoded_images(buffers, shape)
        masks = _MASK_BYTES_PER_PIXEL * data.boxes / max(data.records, 1) if self.mask_slots else 0
        decoded = self._pixels_of(decoding) * (_DECODED_BYTES_PER_PIXEL + masks)
        if isinstance(buffers, QueuedBuffers):
            threads = buffers.num_batch_queue_threads
            copied = min(threads, self.cores) * (_COPIES_WHILE_AUGMENTING - 1)
            float_pixels = self._pixels_of(threads + copied + buffers.batch_queue_capacity)
            # A batch is padded to its largest image. Two more are in use outside the queue.
            batches = buffers.prefetch_queue_capacity + 2
            large = min(batches, self._peak_large_images(batches * shape.batch_size))
            float_pixels += shape.batch_size * self._pixels_of(batches, large)
            resized = 0
        else:
            copies = min(self._peak_large_images(decoding), self.cores) * _COPIES_WHILE_AUGMENTING
            float_pixels = copies * data.by_pixels.highest
            waiting = decoding + max(buffers.num_prefetch_batches, 1) * shape.batch_size
            per_pixel = _FLOAT_BYTES_PER_PIXEL + self.mask_slots * _MASK_BYTES_PER_PIXEL
            resized = waiting * self.framing.tensor(shape).pixels * per_pixel
        unresized = float_pixels * (_FLOAT_BYTES_PER_PIXEL + masks)
        return int(shuffled + open_files * per_file + decoded + unresized + resized)

    def _pixels_of(self, images: int, large: int | None = None) -> float:
        """Return a likely maximum for the total pixels of this many images, before resizing."""
        large = large or self._peak_large_images(images)
        return max(images * self.data.mean_pixels, large * self.data.by_pixels.highest)

    def levels(self, initial: Buffers, shape: Shape) -> list[Buffers]:
        """Return the user's buffers, then ever smaller ones. The most harmful cuts come last."""
        # Each setting's upper bound at each of four levels, or None where it does not change.
        # A shuffle buffer that holds every record shuffles as well as any larger one.
        min_shuffle = max(_MIN_SHUFFLE, 2 * shape.batch_size)
        bounds = {
            "num_parallel_batches": (None, 2, 1, None),
            "num_readers": (None, 8, 4, None),
            "num_prefetch_batches": (None, 2, None, 1),
            "shuffle_buffer_size": (self._records, None, _ADEQUATE_SHUFFLE, min_shuffle),
            "num_parallel_map_calls": (None, 8, 2, 1),
            "batch_queue_capacity": (None, max(8, shape.batch_size), 2, 1),
            "prefetch_queue_capacity": (None, 2, 1, None),
            "num_batch_queue_threads": (None, 4, 2, 1),
        }
        levels = [initial]
        for level in zip(*bounds.values(), strict=True):
            smaller = levels[-1]
            for name, bound in zip(bounds, level, strict=True):
                if bound and getattr(smaller, name, 0) > bound:
                    lowered = replace(smaller, **{name: bound})
                    saved = self.bytes(smaller, shape) - self.bytes(lowered, shape)
                    smaller = lowered if saved > _MIN_SAVING_BYTES else smaller
            if smaller != levels[-1]:
                levels.append(smaller)
        return levels

    @property
    def _records(self) -> int:
        return sys.maxsize if self.data.is_sample else max(self.data.total_records, 1)

    def shuffles_poorly(self, buffers: Buffers) -> bool:
        return buffers.shuffle_buffer_size < min(self._records, _ADEQUATE_SHUFFLE)

    def worst_records(self) -> list[Frame]:
        """List the largest images' records twice over, then those with the most bytes or boxes."""
        data = self.data
        heavy = {*data.by_bytes.frames, *data.by_boxes.frames} - {*data.by_pixels.frames}
        return [*data.by_pixels.frames * 2, *sorted(heavy, key=lambda frame: -frame.size)]

    def worst_spacing(self, buffers: Buffers, shape: Shape) -> int:
        """Return how many ordinary images lie between large ones in a training's worst stretch."""
        in_flight = _decoded_images(buffers, shape)
        if isinstance(buffers, QueuedBuffers):
            in_flight += buffers.batch_queue_capacity
            in_flight += buffers.prefetch_queue_capacity * shape.batch_size
        return in_flight // self._peak_large_images(in_flight) - 1

    def _peak_large_images(self, in_flight: int) -> int:
        """Return how many of `in_flight` consecutive images are large, in the worst case."""
        chance = min(in_flight / self.planned_images, 0.5)
        return _binomial_quantile(in_flight, self.data.large_image_share, chance)


def reader_of(space: Space, cores: int) -> ReaderModel:
    """Return the model of the training reader for the user's config and data."""
    problem, batch_size = space.problem, space.user.batch_size
    settings = problem.config.get(TRAIN_READER)
    mask_slots = settings.max_number_of_boxes if settings.load_instance_masks else 0
    planned_images = keeping_images(problem, batch_size).allowed_steps * batch_size
    return ReaderModel(problem.data, cores, planned_images, problem.framing, mask_slots)


@functools.cache
def _binomial_quantile(draws: int, share: float, chance: float) -> int:
    """Return the count that Binomial(draws, share) exceeds with at most this chance."""
    # scipy.stats has this quantile, but is slow to import.
    count = bisect.bisect_left(range(draws), True, key=lambda k: bdtrc(k, draws, share) <= chance)
    return max(1, count)


def _decoded_images(buffers: Buffers, shape: Shape) -> int:
    """Return how many images the reader holds that are decoded but not yet resized."""
    if isinstance(buffers, QueuedBuffers):
        return max(buffers.num_parallel_map_calls, 1) + max(buffers.num_prefetch_batches, 1)
    return buffers.num_parallel_batches * shape.batch_size
