"""Convert labelled photos to upright, scaled-down images with checked boxes, and write them out."""

import hashlib
import io
import math
import os
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageDraw

from autotune.core.progress import Progress
from autotune.core.text import printable
from autotune.core.units import counted
from autotune.data import example, photos, shrink, tfrecord
from autotune.importer.folder import LabelledPhoto, PhotoFolder
from autotune.importer.formats import Box, Labels, Unusable
from autotune.pipeline.document import Document
from autotune.report import pictures

# Photos keep twice the model's input size, for random crops and for trials of a higher resolution.
_SCALE = 2
_JPEG_QUALITY = 95
_MAX_OVERHANG = 0.1  # A box that reaches further outside was probably drawn on another image.
# For each EXIF orientation that swaps width and height: (flips y, flips x) after the swap.
_FLIPS_AFTER_TRANSPOSE = {5: (False, False), 6: (False, True), 7: (True, True), 8: (True, False)}
_SHEET_PHOTOS, _SHEET_COLUMNS, _TILE_PIXELS, _CAPTION_PIXELS = 24, 4, 400, 24


@dataclass(frozen=True)
class Sample:
    """A photo, ready to be written as a record. Its boxes are fractions of the upright image."""

    photo: LabelledPhoto
    jpeg: Path
    size: tuple[int, int]  # The width and height of `jpeg`.
    boxes: list[Box]
    digest: str  # The SHA-256 of the user's file.
    thumbnail: bytes  # 16 x 16 RGB pixels, by which copies of a photo are recognised.
    has_exif_rotation: bool

    @property
    def classes(self) -> set[str]:
        return {box.name for box in self.boxes}


def convert_all(
    labelled: list[LabelledPhoto],
    folder: PhotoFolder,
    config: Document,
    scratch: Path,
    progress: Progress,
) -> list[Sample]:
    """Return the usable photos, as JPEGs in `scratch`. What is left out goes to `folder.skipped`."""
    progress.stage("Converting the photos")
    samples = []
    for done, photo in enumerate(labelled):
        progress.advance(done, len(labelled))
        try:
            samples.append(_convert(photo, config, scratch))
        except (Unusable, photos.Unreadable) as error:
            folder.skip(photo.path, error)
            continue
        if lost := len(photo.labels.boxes) - len(samples[-1].boxes):
            reason = f"{counted(lost, 'box', 'boxes')} of zero size. The rest of {photo.path.name} is used"
            folder.skip(photo.labels.file, reason)
    if not any(sample.boxes for sample in samples):
        raise folder.error("no photo has a box that can be used")
    return samples


def _convert(photo: LabelledPhoto, config: Document, scratch: Path) -> Sample:
    """Store the photo in `scratch` as a JPEG that suits the model. Raise Unusable to leave it out."""
    image = photos.upright(photo.path)
    data = photo.path.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as stored:
        is_plain_jpeg = (stored.format, stored.mode) == ("JPEG", "RGB")
        orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
    boxes = _checked_boxes(photo.labels, image.size, orientation)
    size = shrink.shrunk_size((image.height, image.width), config, _SCALE)[::-1]
    jpeg = scratch / f"{digest}.jpg"
    if is_plain_jpeg and orientation == 1 and size == image.size:
        jpeg.write_bytes(data)
    else:
        image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
        image.save(jpeg, quality=_JPEG_QUALITY)
    thumbnail = image.resize((16, 16), Image.Resampling.BILINEAR).tobytes()
    return Sample(photo, jpeg, size, boxes, digest, thumbnail, orientation in range(2, 9))


def _checked_boxes(labels: Labels, size: tuple[int, int], orientation: int) -> list[Box]:
    """Return the boxes as fractions of the upright photo, without those that have no area.

    Current labelling tools apply a photo's EXIF rotation. Older tools did not, which shows as a
    swapped width and height in the labels, so such boxes are rotated here. A box that has no class
    or lies outside the photo raises Unusable, because its object would be learnt as background.
    """
    is_stated = all(0 < side < math.inf for side in labels.size)
    width, height = labels.size if is_stated else size
    flips = None
    if labels.size != (1, 1) and not math.isclose(width / height, size[0] / size[1], rel_tol=0.02):
        flips = _FLIPS_AFTER_TRANSPOSE.get(orientation)
        if not flips or not math.isclose(height / width, size[0] / size[1], rel_tol=0.02):
            reason = f"it is {size[0]}x{size[1]}, but {labels.file.name} labels an image of {width:g}x{height:g}. Label it again"
            raise Unusable(reason)
    boxes = []
    for number, box in enumerate(labels.boxes, start=1):
        ys, xs = [y / height for y in box.sides[::2]], [x / width for x in box.sides[1::2]]
        if flips:
            ys, xs = [1 - x if flips[0] else x for x in xs], [1 - y if flips[1] else y for y in ys]
        if not (name := unicodedata.normalize("NFC", box.name.strip())):
            raise Unusable(f"its box {number} in {labels.file.name} has no class name")
        if not all(-_MAX_OVERHANG <= side <= 1 + _MAX_OVERHANG for side in (*ys, *xs)):
            raise Unusable(f"its box {number} in {labels.file.name} does not lie within the photo")
        top, bottom, left, right = (min(max(side, 0.0), 1.0) for side in sorted(ys) + sorted(xs))
        if round(min((bottom - top) * size[1], (right - left) * size[0]), 1) >= 1:
            boxes.append(replace(box, name=name, sides=(top, left, bottom, right)))
    if labels.boxes and not boxes:
        raise Unusable(f"each of its boxes in {labels.file.name} is under a pixel wide or high")
    return boxes


def write_records(path: Path, samples: Sequence[Sample], class_ids: Mapping[str, int]) -> None:
    """Write a TFRecord file. Sorting by file hash shuffles the photos in a repeatable way."""
    with path.open("wb") as file:
        for sample in sorted(samples, key=lambda sample: sample.digest):
            boxes, name = sample.boxes, os.fsencode(sample.photo.name)
            features: dict[str, Sequence[Any]] = {
                example.IMAGE: [sample.jpeg.read_bytes()],
                example.FORMAT: [b"jpeg"],
                example.FILENAME: [name],
                example.SOURCE_ID: [name],
                example.WIDTH: sample.size[:1],
                example.HEIGHT: sample.size[1:],
                example.CLASS_TEXT: [box.name.encode() for box in boxes],
                example.CLASS_ID: [class_ids[box.name] for box in boxes],
                example.IS_CROWD: [int(box.is_crowd) for box in boxes],
                example.DIFFICULT: [int(box.is_difficult) for box in boxes],
            }
            for index, key in enumerate(example.BOX_SIDES):
                features[key] = [box.sides[index] for box in boxes]
            tfrecord.write(file, example.serialize(features))


def contact_sheet(samples: Sequence[Sample], class_ids: Mapping[str, int]) -> bytes:
    """Return a JPEG grid of photos with their boxes: EXIF-rotated ones, one per class, then others."""
    mixed = sorted(samples, key=lambda sample: sample.digest)
    rotated = [sample for sample in mixed if sample.has_exif_rotation][:_SHEET_COLUMNS]
    by_class = {name: sample for sample in mixed for name in sorted(sample.classes)}
    by_digest = {sample.digest: sample for sample in (*rotated, *by_class.values(), *mixed)}
    shown = list(by_digest.values())[:_SHEET_PHOTOS]
    row_height = _TILE_PIXELS + _CAPTION_PIXELS
    rows = math.ceil(len(shown) / _SHEET_COLUMNS)
    sheet = Image.new("RGB", (_SHEET_COLUMNS * _TILE_PIXELS, rows * row_height), "white")
    for index, sample in enumerate(shown):
        boxes = [(class_ids[box.name], box.name, box.sides) for box in sample.boxes]
        image = photos.upright(sample.jpeg)
        # Shrinking the photo before drawing keeps the labels large enough to read.
        image.thumbnail((_TILE_PIXELS, _TILE_PIXELS))
        tile = Image.open(io.BytesIO(pictures.photo_with(image, boxes)))
        tile.thumbnail((_TILE_PIXELS - 6, _TILE_PIXELS))
        left, top = index % _SHEET_COLUMNS * _TILE_PIXELS, index // _SHEET_COLUMNS * row_height
        caption = printable(sample.photo.name)[-44:]
        ImageDraw.Draw(sheet).text((left, top + 5), caption, "black", font_size=14)
        sheet.paste(tile, (left, top + _CAPTION_PIXELS))
    return pictures.jpeg_of(sheet)
