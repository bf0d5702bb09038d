"""Finds the problems in one record, reading it as the Object Detection API's decoder would."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from google.protobuf.message import DecodeError

from autotune.data import example as ex
from autotune.data import images
from autotune.data.label_map import LabelMap

# The Object Detection API asserts that coordinates are under 1.1, and clips smaller overhangs.
_TOLERATED_OVERHANG = 0.1  # how far a box reaches outside the image, as a fraction of its side
_ROUNDING = 1e-4  # A smaller overhang is not reported.
_LOOKS_LIKE_PIXELS = 2.0  # A larger coordinate was probably never normalized.
_ASPECT_TOLERANCE = 0.05  # between the aspect ratios of a mask and its image

# These map each feature to the list type (bytes, float or int64) that the trainer expects.
_PER_RECORD = {
    **dict.fromkeys((ex.IMAGE, ex.FORMAT, ex.FILENAME, ex.SOURCE_ID, ex.SHA256), ex.BYTES),
    **dict.fromkeys((ex.HEIGHT, ex.WIDTH), ex.INTEGERS),
}
_PER_BOX = {
    **dict.fromkeys((*ex.BOX_SIDES, ex.AREA, ex.WEIGHT), ex.FLOATS),
    **dict.fromkeys(ex.FLAGS, ex.INTEGERS),
    ex.CLASS_ID: ex.INTEGERS,
    ex.CLASS_TEXT: ex.BYTES,
}
_PER_KEYPOINT = {
    ex.KEYPOINT_Y: ex.FLOATS,
    ex.KEYPOINT_X: ex.FLOATS,
    ex.KEYPOINT_VISIBILITY: ex.INTEGERS,
}
_LIST_TYPES = _PER_RECORD | _PER_BOX

DROP_HINT = "; `autotune shrink --drop-bad` leaves these out"


class Kind(Enum):
    """Lists what can be wrong with a record, in the order in which it is reported.

    Each value is a message, which check/record_rules.py fills in from a Problem and Expectations.
    Its first sentence states the problem, and the rest gives the fix. Sizes are height x width.
    """

    CHECKSUM = (
        f"the record is corrupt: it fails its checksum. Copy or write the file again{DROP_HINT}"
    )
    NOT_AN_EXAMPLE = (
        "the record is not a tf.train.Example. Write each record with `example.SerializeToString()`"
    )
    FEATURE_TYPE = "the feature `{subject}` {detail}. Fix the script that wrote the records"
    IMAGE = f"the image {{subject}}. Store it as a JPEG or PNG{DROP_HINT}"
    RAGGED = f"the per-box features are ragged: `{{subject}}` {{detail}}. Write one value for each box{DROP_HINT}"
    MASK_TYPE = "the masks are stored as {detail}, but the reader's mask_type expects the other format. Set `mask_type: {subject}` in that input reader"
    PNG_MASK = f"the masks {{subject}} {{detail}}. Store one PNG of the image's own size for each box, in `{ex.MASK}`{DROP_HINT}"
    FLOAT_MASK = f"the masks {{subject}} {{detail}}. For each box, store a float for each pixel of the image in `{ex.MASK}`, or store a PNG and set `mask_type: PNG_MASKS`{DROP_HINT}"
    KEYPOINT_COUNT = "num_keypoints is {keypoints}, and `{subject}` has {detail}. Write {keypoints} keypoints for every box, with a visibility of 0 for missing keypoints, or fix num_keypoints"
    KEYPOINT_PIXELS = "a keypoint of box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height"
    NOT_FINITE = f"box {{box}} is not finite ({{detail}}), so its object would train as background. Look for a division by a size of zero{DROP_HINT}"
    PIXEL_COORDINATES = "box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height"
    INVERTED = f"box {{box}} is inverted ({{detail}}), which stops the training. Swap its min and max{DROP_HINT}"
    OUT_OF_RANGE = f"box {{box}} is out of range, far outside the image ({{detail}}). Check for a swapped width and height, and clip to between 0 and 1{DROP_HINT}"
    UNKNOWN_TEXT = "the class text '{subject}' is not in the label map, so its boxes would count as background. Add it to the label map, or use the same spelling in the records and the label map.{hint}"
    ID_OUT_OF_RANGE = "class id {subject} is outside 1 to num_classes ({num_classes}), so its boxes have no class. Number the classes from 1, and set num_classes to the highest id"
    # The kinds above are errors. Those from here on do not stop or spoil a training.
    OVERHANG = "box {box} is slightly out of range ({detail}). The trainer accepts that; clip it to between 0 and 1 to be exact"
    ZERO_SIZE = "box {box} has zero size ({detail}). The trainer accepts that"
    TOO_MANY_BOXES = "there are {detail} boxes, and the reader's max_number_of_boxes keeps only the first {max_boxes}. Set `max_number_of_boxes: {most_boxes}` in that input reader"
    ID_DISAGREES = "the class '{subject}' has {detail}. The trainer goes by the label map; check that the records were made with this label map"
    UNLISTED_ID = "class id {subject} is not in the label map, so evaluation leaves it out. Add an item with that id to the label map"
    STATED_SIZE = "{detail}. If the image was labelled with its EXIF rotation applied, its boxes are wrong, as the trainer ignores EXIF. Store it upright, with its true size"
    MASK_SCALE = "the masks are of another size than the image {detail}. The trainer resizes the masks to match, but an augmentation that crops or pads would misalign them. Store them at the image's size"
    KEYPOINT_OUTSIDE = "a labelled keypoint of box {box} is far outside the image ({detail}). Check for a swapped width and height, or give it a visibility of 0"

    @property
    def rank(self) -> int:
        return list(Kind).index(self)

    @property
    def is_error(self) -> bool:
        """Whether this problem stops or spoils a training."""
        return self.rank < Kind.OVERHANG.rank


@dataclass(frozen=True)
class Problem:
    """Describes one problem. Problems with the same kind and subject are reported together."""

    kind: Kind
    detail: str = ""  # the part of the message that differs between records, such as coordinates
    subject: str = ""  # the part that the records share, such as the name of a feature or class
    box: int | None = None  # the box's index, or None if the problem is with the whole record


@dataclass(frozen=True)
class Expectations:
    """Holds what the config requires of an input reader's records. None means no requirement."""

    label_map: LabelMap | None = None
    num_classes: int | None = None
    max_boxes: int | None = None
    masks: str | None = None  # ex.BYTES for PNG masks, ex.FLOATS for numerical masks
    keypoints: int = 0  # the number in each box, or 0 if they are not checked
    cuts_images: bool = False  # An augmentation crops or pads, so masks must be the image's size.


@dataclass
class Examined:
    """Holds what was read from one record, and its problems."""

    example: Any = None  # the tf.train.Example, if the record parses
    features: dict[str, list[Any]] = field(default_factory=dict)
    size: tuple[int, int] | None = None  # the image's height and width, if it can be decoded
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    class_ids: list[int] = field(default_factory=list)
    masks: list[Any] = field(default_factory=list)  # PNGs or floats, if the reader loads masks
    keypoints: int = 0  # the number of points, summed over all boxes
    labelled_keypoints: int = 0
    problems: list[Problem] = field(default_factory=list)

    def values(self, key: str) -> list[Any]:
        return self.features.get(key, [])

    def add(self, kind: Kind, detail: str = "", subject: str = "", box: int | None = None) -> None:
        self.problems.append(Problem(kind, detail, subject, box))

    @property
    def image_name(self) -> str | None:
        return ex.image_name(self.example) if self.example else None

    @property
    def unusable(self) -> bool:
        """Whether the record must be left out: the record itself, or every box, has an error."""
        # With all its boxes removed, a record would teach that its objects are background.
        bad_boxes = {problem.box for problem in self.problems if problem.kind.is_error}
        return None in bad_boxes or 0 < len(bad_boxes) == len(self.boxes)


def examine(record: bytes | None, expected: Expectations) -> Examined:
    """Decode and check a record. Pass None for a record that failed its checksum."""
    if record is None:
        return Examined(problems=[Problem(Kind.CHECKSUM)])
    try:
        found = Examined(ex.Example.FromString(record))
    except DecodeError:
        return Examined(problems=[Problem(Kind.NOT_AN_EXAMPLE)])
    _read_features(found, _LIST_TYPES | _PER_KEYPOINT if expected.keypoints else _LIST_TYPES)
    mistyped = bool(found.problems)
    _examine_image(found)
    if not mistyped and _lengths_agree(found, expected):
        found.boxes = list(zip(*(found.values(side) for side in ex.BOX_SIDES), strict=True))
        _examine_boxes(found, expected)
        _examine_classes(found, expected)
        if expected.masks and (problem := _mask_problem(found, expected)):
            found.problems.append(problem)
        if expected.keypoints:
            _examine_keypoints(found, expected.keypoints)
    return found


def _read_features(found: Examined, list_types: dict[str, str]) -> None:
    stored = found.example.features.feature
    for key in stored:
        if wanted := list_types.get(key):
            feature = stored[key]
            values = found.features[key] = getattr(feature, wanted).value[:]
            if not values and (actual := feature.WhichOneof("kind")) not in (wanted, None):
                detail = f"is a {actual}, where the trainer reads a {wanted}"
                found.add(Kind.FEATURE_TYPE, detail, key)
            elif key in _PER_RECORD and len(values) > 1:
                detail = f"has {len(values)} values, where the trainer reads one"
                found.add(Kind.FEATURE_TYPE, detail, key)


def _examine_image(found: Examined) -> None:
    try:
        if found.values(ex.FORMAT) in ([b"raw"], [b"RAW"]):
            raise images.Undecodable("is marked `raw`, so the trainer cannot tell its shape")
        found.size = images.dimensions((found.values(ex.IMAGE) or [b""])[0])
    except images.Undecodable as error:
        found.add(Kind.IMAGE, subject=str(error))
        return
    stated = (*found.values(ex.HEIGHT), *found.values(ex.WIDTH))
    if len(stated) == 2 and stated != found.size:
        detail = "the record gives a height and width of {}x{}, but its image is {}x{}"
        found.add(Kind.STATED_SIZE, detail.format(*stated, *found.size))


def _lengths_agree(found: Examined, expected: Expectations) -> bool:
    """Tell whether each per-box feature has a value for every box, and add a problem if not."""
    # With a label map, the trainer reads the class text. Without one, it reads the class ids.
    # Class text with neither ids nor a label map passes here, as check/dataset_rules.py reports it.
    by_text = found.values(ex.CLASS_TEXT) if expected.label_map else not found.values(ex.CLASS_ID)
    required = (*ex.BOX_SIDES, ex.CLASS_TEXT if by_text else ex.CLASS_ID)
    boxes = max(len(found.values(side)) for side in ex.BOX_SIDES)
    ignored = ex.CLASS_ID if by_text else ex.CLASS_TEXT
    for key in _PER_BOX:
        length = len(found.values(key))
        is_ragged = length != boxes if key in required else 0 < length < boxes
        if is_ragged and key != ignored:
            found.add(Kind.RAGGED, f"has {length} values for {boxes} boxes", key)
            return False
    return True


def _examine_boxes(found: Examined, expected: Expectations) -> None:
    for index, box in enumerate(found.boxes):
        ymin, xmin, ymax, xmax = box
        if not (0 <= ymin < ymax <= 1 and 0 <= xmin < xmax <= 1) and (kind := _box_problem(box)):
            detail = f"ymin {ymin:.4g}, xmin {xmin:.4g}, ymax {ymax:.4g}, xmax {xmax:.4g}"
            found.add(kind, detail, box=index)
    if expected.max_boxes is not None and len(found.boxes) > expected.max_boxes:
        found.add(Kind.TOO_MANY_BOXES, str(len(found.boxes)))


def _box_problem(box: tuple[float, float, float, float]) -> Kind | None:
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


def _examine_classes(found: Examined, expected: Expectations) -> None:
    """Set and check `found.class_ids`. With a label map, class text overrides the stored ids."""
    texts, stored_ids = found.values(ex.CLASS_TEXT), found.values(ex.CLASS_ID)
    label_map = expected.label_map
    by_text = bool(texts and label_map)
    looked_up = [label_map.ids.get(text, -1) for text in texts] if label_map else []
    found.class_ids = looked_up or stored_ids
    highest = math.inf if expected.num_classes is None else expected.num_classes
    for index, class_id in enumerate(found.class_ids):
        if by_text and class_id < 0:
            found.add(Kind.UNKNOWN_TEXT, subject=ex.printable(texts[index]), box=index)
        elif not 1 <= class_id <= highest:
            found.add(Kind.ID_OUT_OF_RANGE, subject=str(class_id), box=index)
        elif label_map and class_id not in label_map.names:
            found.add(Kind.UNLISTED_ID, subject=str(class_id), box=index)
        elif by_text and index < len(stored_ids) and stored_ids[index] != class_id:
            detail = f"id {stored_ids[index]} here and {class_id} in the label map"
            found.add(Kind.ID_DISAGREES, detail, ex.printable(texts[index]), index)


def _mask_problem(found: Examined, expected: Expectations) -> Problem | None:
    """Return the masks' problem, if any. Masks that can be read are kept in `found.masks`."""
    assert expected.masks
    if expected.masks == ex.FLOATS and ex.values(found.example, ex.MASK, ex.BYTES):
        return Problem(Kind.MASK_TYPE, "images", "PNG_MASKS")
    if expected.masks == ex.BYTES and ex.values(found.example, ex.MASK, ex.FLOATS):
        return Problem(Kind.MASK_TYPE, "numbers", "NUMERICAL_MASKS")
    masks, boxes = ex.values(found.example, ex.MASK, expected.masks), len(found.boxes)
    if not found.size or not (masks or boxes):
        return None
    kind = Kind.FLOAT_MASK if expected.masks == ex.FLOATS else Kind.PNG_MASK
    if not masks:
        return Problem(kind, f"for the record's {boxes} boxes", "are missing")
    image = "{}x{}".format(*found.size)
    if expected.masks == ex.FLOATS:
        if len(masks) != boxes * math.prod(found.size):
            detail = f"{len(masks)} values for {boxes} boxes in an image of {image}"
            return Problem(kind, f"({detail})", "are not of the image's size")
        if (*found.values(ex.HEIGHT), *found.values(ex.WIDTH)) != found.size:
            detail = f"unless `{ex.HEIGHT}` and `{ex.WIDTH}` state {image}"
            return Problem(kind, detail, "cannot be given their shape")
        found.masks = masks
        return None
    if len(masks) != boxes:
        return Problem(Kind.RAGGED, f"has {len(masks)} values for {boxes} boxes", ex.MASK)
    try:
        sizes = set(map(images.dimensions, masks))
    except images.Undecodable:
        return Problem(kind, "(raw pixels, or cut off)", "are not PNG files")
    found.masks = masks
    if not (wrong_sizes := sizes - {found.size}):
        return None
    height, width = min(wrong_sizes)
    detail = f"({height}x{width} in an image of {image})"
    alike = math.isclose(height * found.size[1], width * found.size[0], rel_tol=_ASPECT_TOLERANCE)
    if len(sizes) == 1 and alike and not expected.cuts_images:
        return Problem(Kind.MASK_SCALE, detail)
    return Problem(kind, detail, "are not of the image's size")


def _examine_keypoints(found: Examined, per_box: int) -> None:
    boxes = len(found.boxes)
    ys, xs, visibility = (found.values(key) for key in _PER_KEYPOINT)
    for key, items in zip(_PER_KEYPOINT, (ys, xs, visibility or xs), strict=True):
        if len(items) != boxes * per_box:
            detail = f"{len(items)} for {boxes} boxes"
            if boxes and not len(items) % boxes:
                detail = f"{len(items) // boxes} for each box"
            found.add(Kind.KEYPOINT_COUNT, detail if items else "none", key)
            return
    found.keypoints = len(xs)
    for index, (y, x) in enumerate(zip(ys, xs, strict=True)):
        if (visibility and visibility[index] not in (1, 2)) or math.isnan(y + x):
            continue
        found.labelled_keypoints += 1
        detail, box = f"y {y:.4g}, x {x:.4g}", index // per_box
        if max(y, x) > _LOOKS_LIKE_PIXELS:
            found.add(Kind.KEYPOINT_PIXELS, detail, box=box)
        elif max(-min(y, x), max(y, x) - 1) > _TOLERATED_OVERHANG:
            found.add(Kind.KEYPOINT_OUTSIDE, detail, box=box)
