"""Choose a representative sample of the user's records, and copy records into small files.

Data sets are often written class by class or video by video, so their first records say little
about the whole. Anything that reads only part of a data set should choose that part with `sample`.
"""

import contextlib
import hashlib
import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from autotune.core.files import replacing
from autotune.core.units import GIB
from autotune.data import example, tfrecord
from autotune.data.photos import original_name
from autotune.data.tfrecord import Frame

# If a data set is larger than this, only a random part of this size is read.
MAX_READ_BYTES = 1 * GIB

_VALIDATION_SHARE = 0.2
_MAX_VALIDATION_RECORDS = 500


def sample(files: Sequence[Path], at_least: int = 0) -> list[Frame]:
    """Return the records' locations, ordered so that every prefix is a stratified sample.

    The list starts with one record for each class. After that, the classes appear in proportion to
    their frequency. The same files always give the same order. Unreadable records are left out.
    Reading stops after `MAX_READ_BYTES`, but not before `at_least` records have been read.
    """
    return _stratified(_read_classes(_random_part(files, at_least)))


def _stratified(classes_by_frame: dict[Frame, list[str]]) -> list[Frame]:
    frequency = Counter(name for names in classes_by_frame.values() for name in names)

    # Each record is grouped under its rarest class. Records with no objects form their own group.
    groups: dict[str, list[Frame]] = {}
    for frame, names in classes_by_frame.items():
        groups.setdefault(min(names, key=frequency.__getitem__, default=""), []).append(frame)
    position = {
        frame: (rank + 0.5) / len(group)
        for group in groups.values()
        for rank, frame in enumerate(group)
    }
    in_proportion = sorted(classes_by_frame, key=position.__getitem__)

    first_of_class: dict[str, Frame] = {}
    for frame in in_proportion:
        for name in classes_by_frame[frame]:
            first_of_class.setdefault(name, frame)
    return list(dict.fromkeys([*first_of_class.values(), *in_proportion]))


def _random_part(files: Sequence[Path], at_least: int) -> Iterator[Frame]:
    frames: list[Frame] = []
    for path in files:
        with path.open("rb") as file, contextlib.suppress(tfrecord.FramingError):
            frames.extend(tfrecord.frames(path, file))
    generator, total_bytes = random.Random(0), 0
    # Python keeps the values of `random()` the same across versions, but not those of `shuffle()`.
    for count, frame in enumerate(sorted(frames, key=lambda _: generator.random())):
        if total_bytes > MAX_READ_BYTES and count >= at_least:
            return
        total_bytes += frame.size
        yield frame


def _read_classes(frames: Iterable[Frame]) -> dict[Frame, list[str]]:
    """Return each record's classes. As in the Object Detection API, names take priority over ids."""
    classes = {}
    for frame, data in _read(frames):
        with contextlib.suppress(DecodeError):
            record = example.Example.FromString(data)
            names = example.values(record, example.CLASS_TEXT, example.BYTES)
            ids = example.values(record, example.CLASS_ID, example.INTEGERS)
            classes[frame] = sorted({str(label) for label in (names if any(names) else ids)})
    return classes


def _read(frames: Iterable[Frame]) -> Iterator[tuple[Frame, bytes]]:
    for path, group in itertools.groupby(frames, key=lambda frame: frame.file):
        with path.open("rb") as file:
            for frame in group:
                if data := tfrecord.read(file, frame):
                    yield frame, data


def copy_frames(frames: Iterable[Frame], path: Path) -> None:
    """Copy the records at these locations, in this order, to a new TFRecord file."""
    with replacing(path) as copy:
        for _, data in _read(frames):
            tfrecord.write(copy, data)


def _photo_key(data: bytes) -> bytes:
    """Return a key that is equal for records of one image, or of Roboflow's copies of one photo."""
    record = example.Example.FromString(data)
    name = b"".join(example.values(record, example.FILENAME, example.BYTES)).decode("latin-1")
    if (original := original_name(name)) != name:
        return original.encode()
    return hashlib.sha256(
        b"".join(example.values(record, example.IMAGE, example.BYTES)) or data
    ).digest()


def hold_out(files: Sequence[Path], train_path: Path, validation_path: Path) -> tuple[int, int]:
    """Split `sample(files)` into a training file and a validation file, and return both counts.

    If several records hold one image, as after oversampling, either all go to the training file, or
    one goes to the validation file and the rest are left out. Every class keeps a training image.
    """
    classes = _read_classes(_random_part(files, 0))
    copies: dict[bytes, list[Frame]] = {}
    for frame, data in _read(_stratified(classes)):
        copies.setdefault(_photo_key(data), []).append(frame)
    wanted = min(round(len(copies) * _VALIDATION_SHARE), _MAX_VALIDATION_RECORDS)
    images_left = Counter(name for first, *_ in copies.values() for name in classes[first])
    trained, validated = list[Frame](), list[Frame]()
    for first, *duplicates in copies.values():
        if len(validated) < wanted and all(images_left[name] > 1 for name in classes[first]):
            images_left.subtract(classes[first])
            validated.append(first)
        else:
            trained += first, *duplicates
    copy_frames(validated, validation_path)
    # The training records keep their original order, as a training on `files` would read them.
    copy_frames(sorted(trained, key=lambda frame: (frame.file, frame.index)), train_path)
    return len(trained), len(validated)
