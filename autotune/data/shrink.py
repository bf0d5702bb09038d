"""Resizes the image in a record, and removes boxes from a record.

Boxes and keypoints are fractions of the image, so resizing leaves them alone. Masks, areas,
`image/height` and `image/width` are updated. All other features are kept.
"""

import hashlib
import io
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from PIL import Image

from autotune.data import example as ex
from autotune.pipeline import family
from autotune.pipeline.document import Document

_JPEG_QUALITY = 95
_EXTRA_CHANNELS = "image/additional_channels/encoded"
_DENSEPOSE = "image/object/densepose/"


def shrunk_size(size: tuple[int, int], config: Document, scale: float) -> tuple[int, int]:
    """Return the smallest height and width that still give `scale` times the model's input size."""
    height, width = family.size_of(config)
    if not height or not width:
        return size
    if family.padding_path(config):  # The tighter of min_dimension and max_dimension applies.
        ratio = scale * min(height / min(size), width / max(size))
    else:
        ratio = scale * max(height / size[0], width / size[1])
    return size if ratio >= 1 else (max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio)))


def resize(example: Any, old: tuple[int, int], new: tuple[int, int]) -> None:
    """Resize the image and masks in place. Bad data raises one of `images.DECODING_ERRORS`."""
    image = _resized_image(ex.values(example, ex.IMAGE, ex.BYTES)[0], new, "RGB")
    ex.put(example, ex.IMAGE, [image])
    dependent: dict[str, list[Any]] = {
        # A wrong stated size stays wrong, as it is the only sign of boxes drawn on a rotated image.
        ex.HEIGHT: [round(n * new[0] / old[0]) for n in ex.values(example, ex.HEIGHT, ex.INTEGERS)],
        ex.WIDTH: [round(n * new[1] / old[1]) for n in ex.values(example, ex.WIDTH, ex.INTEGERS)],
        ex.SHA256: [hashlib.sha256(image).hexdigest().encode()],
        ex.AREA: [
            area * new[0] * new[1] / (old[0] * old[1])
            for area in ex.values(example, ex.AREA, ex.FLOATS)
        ],
        _EXTRA_CHANNELS: [
            _resized_image(channel, new, "L")
            for channel in ex.values(example, _EXTRA_CHANNELS, ex.BYTES)
        ],
        ex.MASK: [_resized_png_mask(mask, new) for mask in ex.values(example, ex.MASK, ex.BYTES)]
        or _resized_float_masks(ex.values(example, ex.MASK, ex.FLOATS), old, new),
    }
    for key, items in dependent.items():
        if items and key in example.features.feature:
            ex.put(example, key, items)


def _resized_image(data: bytes, size: tuple[int, int], mode: str) -> bytes:
    """Resize an image, keeping its format. EXIF rotation is dropped, as the trainer ignores it."""
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
        kind = "JPEG" if image.format == "MPO" else image.format
        image.draft(None, (2 * size[1], 2 * size[0]))
        # TensorFlow keeps the high byte of 16-bit samples, where Pillow would clip them.
        is_16_bit = image.mode.startswith("I")
        source = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_16_bit else image
        small = source.convert(mode).resize(size[::-1], Image.Resampling.LANCZOS)
    return _encoded(small, kind, quality=_JPEG_QUALITY)


def _resized_png_mask(data: bytes, size: tuple[int, int]) -> bytes:
    with Image.open(io.BytesIO(data)) as mask:
        return _encoded(mask.resize(size[::-1], Image.Resampling.NEAREST), "PNG")


def _resized_float_masks(
    flat: list[float], old: tuple[int, int], new: tuple[int, int]
) -> list[float]:
    if len(flat) % (old[0] * old[1]):
        raise OSError("the masks are not of the image's size")
    rows, columns = (((np.arange(new[i]) + 0.5) * old[i] / new[i]).astype(int) for i in (0, 1))
    masks = np.array(flat, np.float32).reshape(-1, *old)
    resized: list[float] = masks[:, rows][:, :, columns].ravel().tolist()
    return resized


def _encoded(image: Image.Image, kind: str | None, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def drop_boxes(example: Any, count: int, dropped: Collection[int]) -> None:
    """Remove the boxes at the `dropped` indices, in place, from a record with `count` boxes."""
    points = ex.values(example, _DENSEPOSE + "num", ex.INTEGERS)
    for key, feature in example.features.feature.items():
        kind = feature.WhichOneof("kind")
        if not key.startswith("image/object/") or kind is None:
            continue
        items = getattr(feature, kind).value
        per_point = key.startswith(_DENSEPOSE) and not key.endswith("/num")
        lengths = points if per_point else [len(items) // count] * count
        if sum(lengths) == len(items) and len(lengths) == count:
            ends = np.cumsum(lengths).tolist()
            for box in sorted(dropped, reverse=True):
                del items[ends[box] - lengths[box] : ends[box]]
