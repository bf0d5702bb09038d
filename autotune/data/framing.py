"""Works out how the config's resizer turns the records' images, of any shape, into a batch."""

import math
import re
from dataclasses import dataclass

from autotune.core.candidate import Shape, Size
from autotune.data.summary import Summary
from autotune.pipeline import family, knobs
from autotune.pipeline.document import Document


def changes_shape(augmentation: str) -> bool:
    return bool(re.search("crop|pad|rotation|concat|image_scale|downscale", augmentation))


@dataclass(frozen=True)
class Framing:
    """Describes the resizing and padding of images before they are batched."""

    batches_as_written: bool = True  # whether the user's resizer and data allow a batch above 1
    any_shape_batches: bool = True  # False if an augmentation that reshapes would break batching
    keeps_ratio: bool = False  # whether it is a keep_aspect_ratio_resizer, which can pad
    always_padded: bool = False  # whether the user's config sets pad_to_max_dimension
    stored_size: tuple[int, int] = (1, 1)  # the height and width of the records' largest image
    aspect_ratio: float = 1.0  # the median of the images' width over their height

    @property
    def can_batch(self) -> bool:
        return self.batches_as_written or self.keeps_ratio

    def padded(self, batch_size: int) -> bool:
        """Say whether images are padded. Padding is added only if batching needs it."""
        needed = self.keeps_ratio and not self.batches_as_written and batch_size > 1
        return self.always_padded or needed

    def tensor(self, shape: Shape) -> Shape:
        """Return the shape of the batch that the model is given, which decides its memory use."""
        if shape.height is None or shape.width is None:
            return Shape(shape.batch_size, *self.stored_size)
        if not self.keeps_ratio:
            return shape
        if self.padded(shape.batch_size):
            return Shape(shape.batch_size, shape.width, shape.width)
        return Shape(shape.batch_size, *sorted(self._resized(shape.size, self.stored_size)))

    def image_size(self, size: Size) -> tuple[int, int]:
        """Return the height and width that a typical image is resized to, before padding."""
        return self._resized(size, (1, self.aspect_ratio))

    def image_pixels(self, size: Size) -> int:
        """Return how many pixels of an input of this size show a typical image, not its padding."""
        return max(1, math.prod(self.image_size(size)))

    def _resized(self, size: Size, image: tuple[float, float]) -> tuple[int, int]:
        if size.height is None or size.width is None:
            return self.stored_size
        if not self.keeps_ratio:
            return size.height, size.width
        scale = min(size.height / min(image), size.width / max(image))
        return round(image[0] * scale), round(image[1] * scale)


def framing_of(config: Document, data: Summary) -> Framing:
    """Work out the framing from the config's resizer and the sizes of the stored images."""
    one_size, users_batch = family.gives_one_size(config), config.get(knobs.BATCH_SIZE)
    same_size = data.all_one_size and not any(map(changes_shape, family.augmentation_names(config)))
    # With an unknown resizer, the user's own batch size is the only sign that batching works.
    as_written = one_size or (users_batch > 1 and (same_size or not family.knows_resizer(config)))
    return Framing(
        batches_as_written=as_written,
        any_shape_batches=one_size or not as_written,
        keeps_ratio=family.padding_path(config) is not None,
        always_padded=family.is_padded(config),
        stored_size=data.largest_image or (1, 1),
        aspect_ratio=data.median_aspect_ratio,
    )
