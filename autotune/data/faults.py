"""Examine one record as the library's decoder would meet it."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from google.protobuf.message import DecodeError

from autotune.data import example as ex
from autotune.data import images
from autotune.data.label_map import LabelMap

# The library asserts that coordinates stay under 1.1, and clips what is nearer.
_TOLERATED_OVERHANG = 0.1
_ROUNDING = 1e-4
_LOOKS_LIKE_PIXELS = 2.0

_SINGLE = {
    ex.IMAGE: ex.BYTES,
    ex.FORMAT: ex.BYTES,
    ex.FILENAME: ex.BYTES,
    ex.SOURCE_ID: ex.BYTES,
    "image/key/sha256": ex.BYTES,
    ex.HEIGHT: ex.INTEGERS,
    ex.WIDTH: ex.INTEGERS,
}
_PER_BOX = {
    **dict.fromkeys((*ex.BOX_SIDES, ex.AREA, ex.WEIGHT), ex.FLOATS),
    **dict.fromkeys(ex.FLAGS, ex.INTEGERS),
    ex.CLASS_ID: ex.INTEGERS,
    ex.CLASS_TEXT: ex.BYTES,
}
_OTHER_MASKS = {ex.BYTES: ex.FLOATS, ex.FLOATS: ex.BYTES}
_MASK_TYPES = {ex.BYTES: ("images", "PNG_MASKS"), ex.FLOATS: ("numbers", "NUMERICAL_MASKS")}
_KINDS = _SINGLE | _PER_BOX
_PER_KEYPOINT = {
    ex.KEYPOINT_Y: ex.FLOATS,
    ex.KEYPOINT_X: ex.FLOATS,
    ex.KEYPOINT_VISIBILITY: ex.INTEGERS,
}
_KINDS_WITH_KEYPOINTS = _KINDS | _PER_KEYPOINT
_SAME_ASPECT = 0.05


class Kind(Enum):
    CHECKSUM = auto()
    NOT_AN_EXAMPLE = auto()
    FEATURE_TYPE = auto()
    IMAGE = auto()
    RAGGED = auto()
    MASK_TYPE = auto()
    MASK = auto()
    KEYPOINT_COUNT = auto()
    KEYPOINT_PIXELS = auto()
    NOT_FINITE = auto()
    PIXEL_COORDINATES = auto()
    INVERTED = auto()
    OUT_OF_RANGE = auto()
    UNKNOWN_TEXT = auto()
    ID_OUT_OF_RANGE = auto()
    # The trainer copes with the rest.
    OVERHANG = auto()
    ZERO_SIZE = auto()
    TOO_MANY_BOXES = auto()
    ID_DISAGREES = auto()
    UNLISTED_ID = auto()
    STATED_SIZE = auto()
    MASK_SCALE = auto()
    KEYPOINT_OUTSIDE = auto()

    @property
    def refused(self) -> bool:
        return self.value < Kind.OVERHANG.value


@dataclass(frozen=True)
class Fault:
    """Faults of one kind and subject are repeats. `box` is None for one of the whole record."""

    kind: Kind
    detail: str = ""
    subject: str = ""
    box: int | None = None


@dataclass(frozen=True)
class Expectations:
    """What the config asks of a reader's records. None where the config does not say."""

    label_map: LabelMap | None = None
    num_classes: int | None = None
    max_boxes: int | None = None
    masks: str | None = None  # the kind of list that masks are stored in, if they are loaded
    keypoints: int = 0  # for each box
    cuts_images: bool = False  # crops or pads by pixels, which a mask of another size cannot follow


@dataclass
class Examined:
    example: Any = None
    features: dict[str, list[Any]] = field(default_factory=dict)
    size: tuple[int, int] | None = None
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    class_ids: list[int] = field(default_factory=list)
    masks: list[Any] = field(default_factory=list)  # as stored, if they are loaded
    keypoints: int = 0
    visible_keypoints: int = 0
    faults: list[Fault] = field(default_factory=list)

    @property
    def unusable(self) -> bool:
        """An image that lost every box would teach the model that its objects are background."""
        refused = {fault.box for fault in self.faults if fault.kind.refused}
        return None in refused or 0 < len(refused) == len(self.boxes)


def examine(record: bytes | None, expected: Expectations) -> Examined:
    if record is None:
        return Examined(faults=[Fault(Kind.CHECKSUM)])
    try:
        found = Examined(ex.Example.FromString(record))
    except DecodeError:
        return Examined(faults=[Fault(Kind.NOT_AN_EXAMPLE)])
    features = found.features = _typed_features(
        found, _KINDS_WITH_KEYPOINTS if expected.keypoints else _KINDS
    )
    mistyped = bool(found.faults)
    _examine_image(found, features)
    if not mistyped and _lengths_agree(found, features, expected):
        found.boxes = list(zip(*(features.get(side, ()) for side in ex.BOX_SIDES), strict=True))
        _examine_boxes(found, expected)
        _examine_classes(found, features, expected)
        if expected.masks and (fault := _mask_fault(found, expected)):
            found.faults.append(fault)
        if expected.keypoints:
            _examine_keypoints(found, expected.keypoints)
    return found


def _typed_features(found: Examined, kinds: dict[str, str]) -> dict[str, list[Any]]:
    features = {}
    stored = found.example.features.feature
    for key in stored:
        if wanted := kinds.get(key):
            feature = stored[key]
            values = features[key] = getattr(feature, wanted).value[:]
            kind = wanted if values else feature.WhichOneof("kind")
            if kind not in (wanted, None):
                found.faults.append(
                    Fault(
                        Kind.FEATURE_TYPE, f"is a {kind}, where the trainer reads a {wanted}", key
                    )
                )
            elif key in _SINGLE and len(values) > 1:
                found.faults.append(
                    Fault(
                        Kind.FEATURE_TYPE,
                        f"has {len(values)} values, where the trainer reads one",
                        key,
                    )
                )
    return features


def _examine_image(found: Examined, features: dict[str, list[Any]]) -> None:
    try:
        if features.get(ex.FORMAT) in ([b"raw"], [b"RAW"]):
            raise images.Undecodable("is marked `raw`, which the library cannot give a shape")
        found.size = images.dimensions((features.get(ex.IMAGE) or [b""])[0])
    except images.Undecodable as error:
        found.faults.append(Fault(Kind.IMAGE, subject=str(error)))
        return
    stated = (*features.get(ex.HEIGHT, ()), *features.get(ex.WIDTH, ()))
    if len(stated) == 2 and stated != found.size:
        detail = "states {}x{} and is {}x{}".format(*stated, *found.size)
        found.faults.append(Fault(Kind.STATED_SIZE, detail))


def _lengths_agree(found: Examined, features: dict[str, list[Any]], expected: Expectations) -> bool:
    classes = ex.CLASS_TEXT if features.get(ex.CLASS_TEXT) and expected.label_map else ex.CLASS_ID
    if not expected.label_map and not features.get(ex.CLASS_ID):
        classes = ex.CLASS_TEXT  # the label map is at fault, and is reported apart
    required = (*ex.BOX_SIDES, classes)
    boxes = max(len(features.get(side, ())) for side in ex.BOX_SIDES)
    lengths = {
        key: len(features.get(key, ()))
        for key in _PER_BOX
        if key in required
        or (key not in (ex.CLASS_TEXT, ex.CLASS_ID) and 0 < len(features.get(key, ())) < boxes)
    }
    for key, length in lengths.items():
        if length != boxes:
            found.faults.append(Fault(Kind.RAGGED, f"has {length} values for {boxes} boxes", key))
            return False
    return True


def _examine_boxes(found: Examined, expected: Expectations) -> None:
    for index, box in enumerate(found.boxes):
        ymin, xmin, ymax, xmax = box
        if not (0 <= ymin < ymax <= 1 and 0 <= xmin < xmax <= 1) and (kind := _box_fault(box)):
            detail = f"ymin {ymin:.4g}, xmin {xmin:.4g}, ymax {ymax:.4g}, xmax {xmax:.4g}"
            found.faults.append(Fault(kind, detail, box=index))
    if expected.max_boxes is not None and len(found.boxes) > expected.max_boxes:
        found.faults.append(Fault(Kind.TOO_MANY_BOXES, str(len(found.boxes))))


def _box_fault(box: tuple[float, float, float, float]) -> Kind | None:
    ymin, xmin, ymax, xmax = box
    if not all(map(math.isfinite, box)):
        return Kind.NOT_FINITE
    if max(box) > _LOOKS_LIKE_PIXELS:
        return Kind.PIXEL_COORDINATES
    if ymin > ymax or xmin > xmax:
        return Kind.INVERTED
    overhang = max(-min(box), max(box) - 1)
    if overhang > _TOLERATED_OVERHANG:
        return Kind.OUT_OF_RANGE
    if overhang > _ROUNDING:
        return Kind.OVERHANG
    return Kind.ZERO_SIZE if ymin == ymax or xmin == xmax else None


def _examine_classes(
    found: Examined, features: dict[str, list[Any]], expected: Expectations
) -> None:
    """Where a record has class text the library looks that up, and ignores the ids."""
    texts, stored_ids = features.get(ex.CLASS_TEXT, []), features.get(ex.CLASS_ID, [])
    label_map = expected.label_map
    by_text = bool(texts and label_map)
    found.class_ids = (
        [label_map.ids.get(text, -1) for text in texts] if texts and label_map else stored_ids
    )
    highest = math.inf if expected.num_classes is None else expected.num_classes
    for index, class_id in enumerate(found.class_ids):
        if by_text and class_id < 0:
            found.faults.append(
                Fault(Kind.UNKNOWN_TEXT, subject=ex.printable(texts[index]), box=index)
            )
        elif not 1 <= class_id <= highest:
            found.faults.append(Fault(Kind.ID_OUT_OF_RANGE, subject=str(class_id), box=index))
        elif label_map and class_id not in label_map.names:
            found.faults.append(Fault(Kind.UNLISTED_ID, subject=str(class_id), box=index))
        elif by_text and index < len(stored_ids) and stored_ids[index] != class_id:
            detail = f"id {stored_ids[index]} here and {class_id} in the label map"
            found.faults.append(Fault(Kind.ID_DISAGREES, detail, ex.printable(texts[index]), index))


def _mask_fault(found: Examined, expected: Expectations) -> Fault | None:
    assert expected.masks
    if ex.values(found.example, ex.MASK, other := _OTHER_MASKS[expected.masks]):
        return Fault(Kind.MASK_TYPE, *_MASK_TYPES[other])
    masks, boxes = ex.values(found.example, ex.MASK, expected.masks), len(found.boxes)
    if not found.size or not (masks or boxes):
        return None
    if not masks:
        return Fault(Kind.MASK, f"for its {boxes} boxes", "are missing")
    image = "{}x{}".format(*found.size)
    if expected.masks == ex.FLOATS:
        if len(masks) != boxes * math.prod(found.size):
            detail = f"{len(masks)} values for {boxes} boxes in an image of {image}"
            return Fault(Kind.MASK, f"({detail})", "are not of the image's size")
        stated = (*found.features.get(ex.HEIGHT, ()), *found.features.get(ex.WIDTH, ()))
        if stated != found.size:
            detail = f"unless `{ex.HEIGHT}` and `{ex.WIDTH}` state {image}"
            return Fault(Kind.MASK, detail, "cannot be given their shape")
        found.masks = masks
        return None
    if len(masks) != boxes:
        return Fault(Kind.RAGGED, f"has {len(masks)} values for {boxes} boxes", ex.MASK)
    try:
        sizes = set(map(images.dimensions, masks))
    except images.Undecodable:
        return Fault(Kind.MASK, "(raw pixels, or cut off)", "are not PNG files")
    found.masks = masks
    if not (others := sorted(sizes - {found.size})):
        return None
    height, width = others[0]
    detail = f"({height}x{width} in an image of {image})"
    alike = math.isclose(height * found.size[1], width * found.size[0], rel_tol=_SAME_ASPECT)
    if len(sizes) == 1 and alike and not expected.cuts_images:
        return Fault(Kind.MASK_SCALE, detail)
    return Fault(Kind.MASK, detail, "are not of the image's size")


def _examine_keypoints(found: Examined, per_box: int) -> None:
    boxes = len(found.boxes)
    ys, xs, visibility = (found.features.get(key, []) for key in _PER_KEYPOINT)
    for key, items in zip(_PER_KEYPOINT, (ys, xs, visibility or xs), strict=True):
        if len(items) != boxes * per_box:
            each = boxes and not len(items) % boxes
            held = (
                f"{len(items) // boxes} for each box" if each else f"{len(items)} for {boxes} boxes"
            )
            found.faults.append(Fault(Kind.KEYPOINT_COUNT, held if items else "none", key))
            return
    found.keypoints = len(xs)
    for index, (y, x) in enumerate(zip(ys, xs, strict=True)):
        if (visibility and visibility[index] not in (1, 2)) or math.isnan(y + x):
            continue
        found.visible_keypoints += 1
        detail, box = f"y {y:.4g}, x {x:.4g}", index // per_box
        if max(y, x) > _LOOKS_LIKE_PIXELS:
            found.faults.append(Fault(Kind.KEYPOINT_PIXELS, detail, box=box))
        elif max(-min(y, x), max(y, x) - 1) > _TOLERATED_OVERHANG:
            found.faults.append(Fault(Kind.KEYPOINT_OUTSIDE, detail, box=box))
