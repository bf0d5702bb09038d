"""Draw detections on photos, and draw validation images with their labels beside the detections."""

import functools
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from google.protobuf.message import DecodeError
from PIL import Image, ImageDraw, ImageFont

from autotune.core.units import counted
from autotune.data import example, tfrecord
from autotune.metrics.evaluation import Detections, Pairing, threshold_or_usual
from autotune.report import style

WORST, TYPICAL = "worst", "typical"
IMAGES_PER_KIND = 4
KEY = "The ground truth is on the left, and the detections are on the right. Blue boxes are found objects and correct detections. Orange boxes are missed objects and wrong detections."

_PANEL_SIDE = 520
_MIN_PHOTO_SIDE, _MAX_PHOTO_SIDE = 520, 1600
_HEADING_HEIGHT = 26
_GAP = 8
_CLASS_COLOURS = (style.BLUE, style.VERMILION, style.GREEN, style.PURPLE, style.ORANGE, style.SKY)
_LIGHT_COLOURS = (style.ORANGE, style.SKY, style.PURPLE)

_Rectangle = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.


@dataclass(frozen=True)
class Box:
    """A box to draw. `sides` are ymin, xmin, ymax and xmax, as fractions of the image."""

    sides: Sequence[float]
    label: str
    colour: str


@dataclass(frozen=True)
class Picture:
    """A drawn validation image. `image` is its record's index, and `kind` is WORST or TYPICAL."""

    image: int
    kind: str
    caption: str
    jpeg: bytes


def truth_beside_detections(
    detections_path: Path,
    record_files: Sequence[Path],
    names: Mapping[int, str],
    per_kind: int = IMAGES_PER_KIND,
    like: Sequence[Picture] | None = None,
) -> list[Picture]:
    """Draw the worst validation images and some typical ones, at the threshold with the best F1.

    To compare two models on the same images, pass the other model's pictures as `like`. An image
    that cannot be read from `record_files` is left out.
    """
    detections = Detections.read(detections_path, names)
    threshold = threshold_or_usual(detections.best_threshold())
    pairings = detections.pairings(threshold)
    kinds = _choose(pairings, per_kind) if like is None else {p.image: p.kind for p in like}
    pictures = {}
    for index, name, image in stored_images(record_files, kinds.keys() & range(len(pairings))):
        pairing = pairings[index]
        caption = f"{name}: {pairing.is_found.sum()} of {counted(len(pairing.truth), 'object')} found, {counted((~pairing.is_right).sum(), 'wrong detection')}"
        jpeg = _side_by_side(image, pairing, names, threshold)
        pictures[index] = Picture(index, kinds[index], caption, jpeg)
    return [pictures[index] for index in kinds if index in pictures]


def _choose(pairings: Sequence[Pairing], per_kind: int) -> dict[int, str]:
    """Choose the images with the most mistakes, and those nearest the median share of mistakes."""
    by_count = sorted(range(len(pairings)), key=lambda index: -pairings[index].mistakes)
    worst = [index for index in by_count[:per_kind] if pairings[index].mistakes]
    by_share = sorted(
        (index for index, pairing in enumerate(pairings) if len(pairing.truth)),
        key=lambda i: pairings[i].mistakes / (len(pairings[i].truth) + len(pairings[i].found)),
    )
    from_middle = sorted(enumerate(by_share), key=lambda pair: abs(pair[0] - len(by_share) // 2))
    typical = [index for _, index in from_middle if index not in worst][:per_kind]
    return dict.fromkeys(worst, WORST) | dict.fromkeys(typical, TYPICAL)


def stored_images(
    files: Sequence[Path], wanted: Iterable[int]
) -> Iterator[tuple[int, str, Image.Image]]:
    """Yield each wanted record's index, name and image. Like the trainer, this ignores EXIF rotation."""
    indices = set(wanted)
    records = itertools.chain.from_iterable(map(tfrecord.records, files))
    for index, data in enumerate(itertools.islice(records, max(indices, default=-1) + 1)):
        if index in indices:
            try:
                record = example.Example.FromString(data)
                encoded = example.values(record, example.IMAGE, example.BYTES)[0]
                image = Image.open(io.BytesIO(encoded)).convert("RGB")
            except (DecodeError, IndexError, OSError, Image.DecompressionBombError):
                continue
            yield index, example.image_name(record) or f"record {index}", image


def _side_by_side(
    image: Image.Image, pairing: Pairing, names: Mapping[int, str], threshold: float
) -> bytes:
    colours = {True: style.BLUE, False: style.ORANGE}  # by whether the box is correct
    true = zip(pairing.truth.tolist(), pairing.is_found, strict=True)
    found = zip(pairing.found.tolist(), pairing.is_right, strict=True)
    panels = {
        "Ground truth": [Box(row[3:], names[row[1]], colours[right]) for row, right in true],
        f"Detections scoring {threshold:g} or more": [
            Box(row[3:], f"{names[row[1]]} {row[2]:.2f}", colours[right]) for row, right in found
        ],
    }
    image = _scaled(image, _PANEL_SIDE)
    sheet = Image.new("RGB", (2 * image.width + _GAP, image.height + _HEADING_HEIGHT), "white")
    for place, (heading, boxes) in enumerate(panels.items()):
        left = place * (image.width + _GAP)
        sheet.paste(_with_boxes(image, boxes), (left, _HEADING_HEIGHT))
        ImageDraw.Draw(sheet).text((left + 2, 4), heading, "black", _font(15))
    return jpeg_of(sheet)


def photo_with(image: Image.Image, found: Iterable[tuple[int, str, Sequence[float]]]) -> bytes:
    """Draw boxes on a photo, as a JPEG. `found` holds class id, label and sides, best score first."""
    side = min(max(*image.size, _MIN_PHOTO_SIDE), _MAX_PHOTO_SIDE)
    boxes = [
        Box(sides, label, _CLASS_COLOURS[(number - 1) % len(_CLASS_COLOURS)])
        for number, label, sides in found
    ]
    return jpeg_of(_with_boxes(_scaled(image, side), boxes))


def _scaled(image: Image.Image, longer_side: int) -> Image.Image:
    width, height = (max(1, round(side * longer_side / max(image.size))) for side in image.size)
    return image.resize((width, height))


def _with_boxes(image: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    """Draw boxes with the earlier ones on top. Each label takes the first free spot near its box."""
    image = image.copy()
    draw, font = ImageDraw.Draw(image), _font(max(12, max(image.size) // 60))
    outlines: list[_Rectangle] = []
    spots: list[_Rectangle] = []
    labels = [" ".join(box.label.split()) for box in boxes]
    for box, label in zip(boxes, labels, strict=True):
        top, bottom = sorted(min(max(y, 0), 1) * (image.height - 1) for y in box.sides[::2])
        left, right = sorted(min(max(x, 0), 1) * (image.width - 1) for x in box.sides[1::2])
        outlines.append((left, top, right, bottom))
        width, height = draw.textlength(label, font) + 4, font.size + 4
        x = max(0, min(left, image.width - width))
        tops = [
            y for y in (top - height, top, top + height, bottom) if 0 <= y <= image.height - height
        ]
        choices = [(x, y, x + width, y + height) for y in tops or [0]]
        free = (spot for spot in choices if not any(_overlap(spot, taken) for taken in spots))
        spots.append(next(free, choices[0]))
    for box, outline in reversed(list(zip(boxes, outlines, strict=True))):
        draw.rectangle(outline, outline=box.colour, width=max(2, max(image.size) // 350))
    for box, label, spot in reversed(list(zip(boxes, labels, spots, strict=True))):
        draw.rectangle(spot, fill=box.colour)
        ink = "black" if box.colour in _LIGHT_COLOURS else "white"
        draw.text((spot[0] + 2, spot[1] + 1), label, ink, font)
    return image


def _overlap(first: _Rectangle, second: _Rectangle) -> bool:
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def jpeg_of(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()
