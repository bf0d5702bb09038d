"""Parse label files in the PASCAL VOC, COCO JSON and YOLO text formats.

No library is used, because `init` has to report each flawed file and continue. The `supervision`
package (0.34) brings 130 MB of video codecs, stops at the first malformed XML file, silently skips
labels without a photo, and refuses Label Studio's image paths. `globox` (2.9) refuses an image
width of 0, swapped corners, a byte order mark and labelImg's classes.txt.
"""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from autotune.core.errors import InputError
from autotune.core.units import GIB
from autotune.pipeline import encoding

# The files in which labelling tools list the class names of a YOLO data set.
YOLO_NAMES_FILE = re.compile(r"_?(classes|labels)\.txt|.*\.(names|labels|ya?ml)", re.IGNORECASE)


class Unusable(Exception):
    """A label file or a photo has to be left out. The message says why."""


@dataclass(frozen=True)
class Box:
    """One labelled object. `sides` are ymin, xmin, ymax and xmax, as in a TFRecord."""

    name: str
    sides: tuple[float, ...]
    is_crowd: bool = False
    is_difficult: bool = False


@dataclass
class Labels:
    """What one label file says about one photo.

    `size` is the photo's width and height in the boxes' units. It is (1, 1) if the boxes are
    fractions of the photo, and holds a 0 if the file does not state the size.
    """

    file: Path
    photo_name: str
    size: tuple[float, float]
    boxes: list[Box] = field(default_factory=list)
    is_predicted: bool = False  # Whether the file has scores, as a model's detections do.


@dataclass(frozen=True)
class YoloClasses:
    """The class names of a YOLO data set by id, and whether its label lines end with keypoints."""

    names: dict[int, str]
    has_keypoints: bool = False


def read_text(file: Path) -> str:
    try:
        return encoding.read_text(file, GIB).text.strip()
    except InputError as error:
        raise Unusable(error.findings[0].message) from error


def read_voc(file: Path, text: str) -> list[Labels]:
    """Parse a PASCAL VOC file. XML of another kind gives an empty list."""
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise Unusable(f"it is not valid XML: {error}. Save it again") from error
    if root.tag.rpartition("}")[2] != "annotation":
        return []

    def value(element: ElementTree.Element, *tags: str) -> str:
        return element.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()

    size = _size(value(root, "size", "width"), value(root, "size", "height"))
    labels = Labels(file, value(root, "filename"), size)
    for number, element in enumerate(root.findall("{*}object"), start=1):
        corners = [value(element, "bndbox", tag) for tag in ("ymin", "xmin", "ymax", "xmax")]
        rotation = value(element, "attributes", "attribute[name='rotation']", "value") or "0"
        [degrees] = _numbers([rotation], f"the rotation of object {number}")
        sides = _enclosing(degrees, *_numbers(corners, f"the <bndbox> of object {number}"))
        is_difficult = value(element, "difficult").lower() in ("1", "true")
        labels.boxes.append(Box(value(element, "name"), sides, is_difficult=is_difficult))
    return [labels]


def read_coco(file: Path, text: str) -> list[Labels]:
    """Parse a COCO file. JSON of another kind gives an empty list.

    One file labels many photos, so a damaged one raises InputError instead of being left out.
    """
    if not text:
        raise Unusable("it is empty")
    is_panoptic = '"segments_info"' in text
    if is_panoptic or '"images"' not in text or '"file_name"' not in text:
        return []
    try:
        document = json.loads(text)
        # COCO's captions have no categories, and its image_info files have no annotations.
        if "categories" not in document or "annotations" not in document:
            return []
        named = (category for category in document["categories"] if category["name"] is not None)
        names = {str(category["id"]): str(category["name"]) for category in named}
        by_id, is_predicted = {}, any("score" in entry for entry in document["annotations"])
        for image in document["images"]:
            size = _size(image.get("width"), image.get("height"))
            by_id[str(image["id"])] = Labels(file, str(image["file_name"]), size, [], is_predicted)
        if len(by_id) < len(document["images"]):
            raise ValueError("several images have the same id")
        for annotation in document["annotations"]:
            image_id = str(annotation["image_id"])
            labels = by_id.setdefault(image_id, Labels(file, f"image_id {image_id}", (0, 0)))
            labels.boxes.append(_coco_box(annotation, names))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"an entry has no {error}" if isinstance(error, KeyError) else error
        message = f"this is not valid COCO JSON: {problem}. Export it again"
        raise InputError.of(message, file) from error
    return list(by_id.values())


def _coco_box(annotation: dict[str, Any], names: dict[str, str]) -> Box:
    """Convert an annotation. A missing name or box is reported later, and skips only that photo."""
    try:
        x, y, width, height = map(float, annotation["bbox"])
        # The bbox of a mask or a polygon already encloses the shape, so any rotation is ignored.
        attributes = {} if annotation.get("segmentation") else annotation.get("attributes")
        degrees = float(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0
    except (ValueError, KeyError, TypeError):
        x = y = width = height = degrees = math.nan
    # CVAT, which adds `attributes`, marks every mask as a crowd. The trainer would ignore them all.
    is_crowd = annotation.get("iscrowd") in (1, "1") and "attributes" not in annotation
    name = names.get(str(annotation["category_id"]), "")
    return Box(name, _enclosing(degrees, y, x, y + height, x + width), is_crowd)


def _enclosing(degrees: float, y0: float, x0: float, y1: float, x1: float) -> tuple[float, ...]:
    """Return the upright box around a rotated one, which CVAT stores unrotated with its angle."""
    height, width, angle = y1 - y0, x1 - x0, math.radians(degrees % 360)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dy, dx = (height * cos + width * sin - height) / 2, (width * cos + height * sin - width) / 2
    return y0 - dy, x0 - dx, y1 + dy, x1 + dx


def looks_like_yolo(text: str) -> bool:
    return bool(re.match(r"\d+( +[-+.\deE]+){4}", text))


def read_yolo(file: Path, text: str, classes: YoloClasses | None) -> Labels:
    """Parse a YOLO file. A polygon becomes its bounding box. Without `classes`, ids serve as names."""
    labels = Labels(file, file.stem, (1, 1))
    for number, line in enumerate(text.splitlines(), start=1):
        if not (words := line.partition("#")[0].split()):
            continue
        class_id, *values = _numbers(words, f"line {number}")
        if not class_id.is_integer() or (classes and class_id not in classes.names):
            reason = f"line {number} has class id {words[0]}, which has no name. Add it to the list of classes, which counts from 0"
            raise Unusable(reason)
        if classes and classes.has_keypoints:
            values = values[:4]
        if len(values) in (4, 5):  # A fifth value is a confidence or a track id.
            x, y, width, height = values[:4]
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) < 4 or len(values) % 2:
            raise Unusable(f"line {number} is neither `class x y width height` nor a polygon")
        xs, ys = values[::2], values[1::2]
        name = classes.names[int(class_id)] if classes else str(int(class_id))
        labels.boxes.append(Box(name, (min(ys), min(xs), max(ys), max(xs))))
    return labels


def read_yolo_classes(file: Path) -> YoloClasses | None:
    """Read a list with one class name on each line, or `names` in YAML. Return None if there is none."""
    text = encoding.read_text(file, GIB).text
    document: Any = {"names": [line for line in text.splitlines() if line.strip()]}
    try:
        if file.suffix.lower() in (".yaml", ".yml"):
            # BaseLoader keeps every value as text, so that a class called "no" is not read as False.
            document = yaml.load(text, yaml.BaseLoader) if "names" in text else None
        if not isinstance(document, dict) or not (names := document.get("names")):
            return None
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return YoloClasses({int(key): name.strip() for key, name in pairs}, "kpt_shape" in document)
    except (yaml.YAMLError, ValueError, AttributeError) as error:
        message = f"the class names cannot be read: {' '.join(str(error).split())}. Write them as `names: [cat, dog]`"
        raise InputError.of(message, file) from error


def _size(width: Any, height: Any) -> tuple[float, float]:
    try:
        return float(width), float(height)
    except (ValueError, TypeError):
        return 0, 0


def _numbers(words: list[str], place: str) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        shown = " ".join(words)[:80].strip()
        raise Unusable(f"{place} has {shown!r}, where numbers such as 0.25 are expected") from None
