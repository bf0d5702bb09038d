"""Summarises the sizes of a set of records, images and boxes, using constant memory."""

import bisect
import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from autotune.core.units import significant
from autotune.data.record_problems import Examined
from autotune.data.tfrecord import Frame

TINY_SIDE_PIXELS = 16  # a box with less area than a square of this side is tiny (as in AI-TOD)

# An input size "makes boxes tiny" if more than this share of a class's boxes become tiny, on
# average over the classes. The value was chosen by judgement, not by measurement.
_MORE_TINY_BOXES = 0.05
_SIDE_BINS = 4096  # histogram bins for the square root of the share of its image that a box covers
_BINS_PER_OCTAVE = 6  # histogram bins for each doubling of a box's height or width
_MAX_CLASSES = 50_000
_EXTREMES_KEPT = 4


def _bin(share: float) -> int:
    return round(math.log2(share) * _BINS_PER_OCTAVE)


class Extremes:
    """Keeps the few records with the highest values of some measure, highest first."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, Frame]] = []

    def offer(self, value: int, location: Frame) -> None:
        bisect.insort(self._kept, (value, location), key=lambda item: -item[0])
        del self._kept[_EXTREMES_KEPT:]

    @property
    def highest(self) -> int:
        return self._kept[0][0] if self._kept else 0

    @property
    def frames(self) -> list[Frame]:
        return [location for _, location in self._kept]


@dataclass
class Summary:
    """Collects the statistics. `records` and the fields below it cover only fully read records."""

    is_sample: bool = False  # Only the start of some remote files was read.
    files: int = 0
    total_bytes: int = 0
    counted_records: int = 0  # includes records of which only the header was read
    counted_bytes: int = 0
    records: int = 0
    record_bytes: int = 0
    boxes: int = 0
    without_objects: int = 0  # records that have no box
    pixels: int = 0  # of all images together
    smallest_image: tuple[int, int] | None = None  # height and width
    largest_image: tuple[int, int] | None = None
    sizes_differ: bool = False
    boxes_per_class: Counter[int] = field(default_factory=Counter)
    by_pixels: Extremes = field(default_factory=Extremes)
    by_bytes: Extremes = field(default_factory=Extremes)
    by_boxes: Extremes = field(default_factory=Extremes)
    _box_sides: Counter[int] = field(default_factory=Counter)  # boxes, by bin of `_SIDE_BINS`
    _box_shapes: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # class, size bins
    _pixel_octaves: Counter[int] = field(default_factory=Counter)  # images, by log2 of pixels
    _aspect_ratios: Counter[float] = field(default_factory=Counter)  # images, by width over height

    def add(self, location: Frame, found: Examined) -> None:
        self.records += 1
        self.record_bytes += location.size
        self.boxes += len(found.boxes)
        self.without_objects += not (found.boxes or found.unusable)
        self.by_bytes.offer(location.size, location)
        self.by_boxes.offer(len(found.boxes), location)
        if len(self.boxes_per_class) < _MAX_CLASSES:
            self.boxes_per_class.update(found.class_ids)
            labelled = zip(found.class_ids, found.boxes, strict=False)
            self._box_shapes.update(
                (class_id, _bin(ymax - ymin), _bin(xmax - xmin))
                for class_id, (ymin, xmin, ymax, xmax) in labelled
                if 0 < ymax - ymin <= 1 and 0 < xmax - xmin <= 1
            )
        areas = [(ymax - ymin) * (xmax - xmin) for ymin, xmin, ymax, xmax in found.boxes]
        self._box_sides.update([int(area**0.5 * _SIDE_BINS) for area in areas if 0 <= area <= 1])
        if found.size:
            pixels = math.prod(found.size)
            self.pixels += pixels
            self.sizes_differ |= found.size != (self.largest_image or found.size)
            self._pixel_octaves[pixels.bit_length()] += 1
            self._aspect_ratios[significant(found.size[1] / found.size[0], 3)] += 1
            if pixels > self.by_pixels.highest:
                self.largest_image = found.size
            if not self.smallest_image or pixels < math.prod(self.smallest_image):
                self.smallest_image = found.size
            self.by_pixels.offer(pixels, location)

    @property
    def total_records(self) -> int:
        """The number of records. It is estimated from the bytes if the scan was cut short."""
        return round(self.counted_records * self.total_bytes / max(self.counted_bytes, 1))

    @property
    def all_one_size(self) -> bool:
        """Whether every record was read, and all the images have the same size."""
        return not (self.sizes_differ or self.is_sample) and self.records == self.total_records

    @property
    def median_aspect_ratio(self) -> float:
        """The median of the images' width over their height."""
        return statistics.median_low([*self._aspect_ratios.elements()] or [1.0])

    @property
    def mean_record_bytes(self) -> float:
        return self.counted_bytes / max(self.counted_records, 1)

    @property
    def mean_pixels(self) -> float:
        return self.pixels / max(self.records, 1)

    @property
    def large_image_share(self) -> float:
        """The share of images whose pixel count is in the top two power-of-two bins."""
        top = self.by_pixels.highest.bit_length()
        return (self._pixel_octaves[top] + self._pixel_octaves[top - 1]) / max(self.records, 1)

    @cached_property
    def box_shapes(self) -> dict[tuple[float, float], float]:
        """A weighted histogram of the boxes, by height and width as fractions of the image.

        The boxes of each class weigh the same in total, as they do in the mean AP.
        """
        weights: dict[tuple[float, float], float] = defaultdict(float)
        for (class_id, height, width), count in self._box_shapes.items():
            shape = 2 ** (height / _BINS_PER_OCTAVE), 2 ** (width / _BINS_PER_OCTAVE)
            weights[shape] += count / self.boxes_per_class[class_id]
        return weights

    def makes_boxes_tiny(self, input_pixels: float, usual_pixels: float) -> bool:
        """Tell whether clearly more boxes are tiny at `input_pixels` than at `usual_pixels`."""
        weights = self.box_shapes
        newly_tiny = sum(
            weight
            for (height, width), weight in weights.items()
            if input_pixels < TINY_SIDE_PIXELS**2 / (height * width) <= usual_pixels
        )
        return newly_tiny > _MORE_TINY_BOXES * sum(weights.values())

    def tiny_boxes(self, input_pixels: float, side_pixels: int = TINY_SIDE_PIXELS) -> int:
        """Count the boxes smaller than a square of `side_pixels`, at an input of `input_pixels`."""
        below = side_pixels / math.sqrt(input_pixels) * _SIDE_BINS
        return sum(count for side, count in self._box_sides.items() if side + 0.5 < below)
