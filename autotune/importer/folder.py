"""Find and pair a folder's photos and label files, and read any train/validation split it has.

Labelling tools lay out their exports in many ways, so no layout is assumed. If several photos have
the name that a label file refers to, the photo whose folder names best match the file's is used.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from pathlib import Path, PurePath, PureWindowsPath
from urllib.parse import unquote

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.data import photos
from autotune.importer import formats
from autotune.importer.formats import Labels, Unusable

# This matches names such as valid, train2017, obj_train_data and instances_val.
_SPLIT_NAME = re.compile(
    r"(?:.*[_ -])?(?:(?P<train>train(?:ing|val)?)|(?P<validation>val(?:id|idation)?|eval)|(?P<test>test(?:ing)?))"
    r"(?:[_ -]?(?:\d+|data|set|images|labels|annotations))?",
    re.IGNORECASE,
)


class Side(StrEnum):
    """The set that a photo belongs to, which this package calls its side of the split."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True)
class Skipped:
    """A photo, a label file or one box in it that was left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class LabelledPhoto:
    """A photo with its labels. `side` is its set, or None unless the folder is already split."""

    path: Path
    name: str  # The path relative to the photo folder.
    labels: Labels
    side: Side | None


class PhotoFolder:
    """Reads a folder of labelled photos, and collects what it has to leave out in `skipped`."""

    def __init__(self, root: Path, ignore: Path, progress: Progress) -> None:
        self.skipped: list[Skipped] = []
        self._root, self._progress = root, progress
        self._photos: dict[str, list[Path]] = defaultdict(list)
        self._label_files: list[Path] = []
        self._names_files: list[Path] = []
        self._split_lists: dict[Path, str] = {}
        for file in photos.files_under(root, visited={ignore.resolve()}):
            if not os.path.isfile(file):
                self.skip(file, "it cannot be read. Check that it is not a broken link")
            elif file.suffix.lower() in photos.SUFFIXES:
                self._photos[_key(file.name)].append(file)
            elif formats.YOLO_NAMES_FILE.fullmatch(file.name):
                self._names_files.append(file)
            elif file.suffix.lower() in (".xml", ".json", ".txt"):
                self._label_files.append(file)

    def skip(self, path: Path, reason: object) -> None:
        self.skipped.append(Skipped(str(path), str(reason)))

    def error(self, message: str) -> InputError:
        """Return an error about the whole folder. It lists a few skipped files as likely causes."""
        causes = "".join(f"\n  {entry.path}: {entry.reason}" for entry in self.skipped[:5])
        return InputError.of(message + (causes and f". Left out so far:{causes}"), self._root)

    def labelled_photos(self) -> list[LabelledPhoto]:
        """Return each photo that has labels, except those that are kept back as a test set."""
        paired = self._pair(self._read_labels())
        if not paired:
            message = "no labelled photos were found. The folder must hold both the photos and their PASCAL VOC, COCO JSON or YOLO labels"
            raise self.error(message)
        reason = "it has no labels that can be used. If it shows no objects, give it an empty .txt file of the same name"
        for photo in sorted(set().union(*self._photos.values()) - paired.keys()):
            self.skip(photo, reason)
        found = []
        for photo, side in sorted(self._given_split(paired).items()):
            if side is Side.TEST:
                self.skip(photo, "it is in the test split, which is kept for a final evaluation")
            else:
                name = photo.relative_to(self._root).as_posix()
                found.append(LabelledPhoto(photo, name, paired[photo][0], side))
        return found

    def _given_split(self, paired: dict[Path, list[Labels]]) -> dict[Path, Side | None]:
        """Return each photo's side, from a list such as val.txt, or else from folder and file names.

        Every side is None unless there is both a training and a validation set. A test set stands
        in for a missing validation set, because many tutorials call their validation set "test".
        """
        listed = self._listed_sides()
        by_folder = {photo: _side_of(*self._folders_of(photo)) for photo in paired}
        by_labels = {p: _side_of(*chain(*map(self._place_of, paired[p]))) for p in paired}
        # The source that names more sides is preferred, so val.json can split a folder called train.
        first, second = sorted((by_folder, by_labels), key=lambda by: -len({*by.values()} - {None}))
        sides = {photo: listed.get(photo) or first[photo] or second[photo] for photo in paired}
        if Side.VALIDATION not in sides.values():
            sides |= {photo: Side.VALIDATION for photo in sides if sides[photo] is Side.TEST}
        has_split = {Side.TRAIN, Side.VALIDATION} <= set(sides.values())
        return sides if has_split else dict.fromkeys(sides)

    def _read_labels(self) -> list[Labels]:
        found: list[Labels] = []
        yolo_texts: dict[Path, str] = {}
        for file in self._label_files:
            try:
                text = formats.read_text(file)
                if file.suffix.lower() == ".xml":
                    found += formats.read_voc(file, text)
                elif file.suffix.lower() == ".json":
                    found += formats.read_coco(file, text)
                elif _key(file.stem) in self._photos or formats.looks_like_yolo(text):
                    yolo_texts[file] = text
                elif _side_of(file.stem):
                    self._split_lists[file] = text
            except Unusable as error:
                self.skip(file, error)
        return found + (self._read_yolo(yolo_texts) if yolo_texts else [])

    def _read_yolo(self, texts: dict[Path, str]) -> list[Labels]:
        """Parse each YOLO file with the list of class names that is nearest to it."""
        parsed = {file: formats.read_yolo_classes(file) for file in self._names_files}
        class_lists = {file: classes for file, classes in parsed.items() if classes}
        nearest = {
            file: max(class_lists, key=lambda path: _closeness(path, file), default=file)
            for file in texts
        }
        for file, classes in class_lists.items():
            ids = _yolo_ids(text for labels, text in texts.items() if nearest[labels] == file)
            if ids and min(ids) > min(classes.names) and max(ids) == max(classes.names) + 1:
                message = f"the labels use the class ids {min(ids)} to {max(ids)}, but this list counts from 0 and has no class {max(ids)}. If the labels count from 1, add a class such as `unused` at the start of the list. Otherwise add the missing class at the end"
                raise InputError.of(message, file)
        if not class_lists and _yolo_ids(texts.values()):
            message = "there is no classes.txt or data.yaml, so the classes are named by their ids. Add a classes.txt with one name on each line"
            self._progress.finding(Finding(Severity.WARNING, message, str(self._root)))
        found = []
        for file, text in texts.items():
            try:
                found.append(formats.read_yolo(file, text, class_lists.get(nearest[file])))
            except Unusable as error:
                self.skip(file, error)
        return found

    def _pair(self, all_labels: list[Labels]) -> dict[Path, list[Labels]]:
        """List each photo's labels, best first.

        Ground truth ranks above predictions, then the closer folder wins, then the most boxes.
        Images can share a name, as images/a.jpg and masks/a.png do. If a.xml is paired with
        images/a.jpg, then masks/*.png is passed over for every label file in a.xml's folder. So
        b.xml is not paired with masks/b.png when images/b.jpg has been deleted.
        """
        matches = []
        passed_over: set[object] = set()
        for labels in all_labels:
            stated, place = PureWindowsPath(labels.photo_name), self._place_of(labels)
            # A VOC file's own name comes first, as <filename> goes stale when files are renamed.
            names = [] if labels.file.suffix.lower() == ".json" else [labels.file.stem]
            names += [stated.name, PureWindowsPath(unquote(labels.photo_name)).name]
            name = next((name for name in names if _key(name) in self._photos), "")
            likeness, nearest = self._nearest_photos(name, stated.name, place)
            kinds = {
                photo: (place, photo.parent, photo.suffix, photo.name == stated.name)
                for photo in self._photos.get(_key(name), ())
            }
            passed_over.update(kind for photo, kind in kinds.items() if photo not in nearest)
            rank = (not labels.is_predicted, likeness, name == names[0], len(labels.boxes))
            matches.append((rank, kinds, nearest, labels))
        paired: dict[Path, list[Labels]] = defaultdict(list)
        for _, kinds, nearest, labels in sorted(matches, key=lambda match: match[0], reverse=True):
            if all(kinds[photo] in passed_over for photo in nearest):
                reason = f"its photo {labels.photo_name or labels.file.stem} was not found"
            elif len(nearest) > 1:
                reason = f"it could belong to {nearest[0]} or to {nearest[1]}. Rename one of those photos, and its label file"
            else:
                paired[nearest[0]].append(labels)
                if (used := paired[nearest[0]][0]).boxes == labels.boxes:
                    continue
                reason = f"{nearest[0].name} is also labelled in {used.file}, which is used instead"
            self.skip(labels.file, reason)
        return paired

    def _folders_of(self, file: Path) -> tuple[str, ...]:
        return file.parent.relative_to(self._root).parts

    def _place_of(self, labels: Labels) -> tuple[str, ...]:
        """Return the names that hint at the photo's folder: folder names and a COCO file's stem."""
        folders = self._folders_of(labels.file)
        if labels.file.suffix.lower() == ".json":
            return (*folders, labels.file.stem, *PureWindowsPath(labels.photo_name).parent.parts)
        return folders

    def _nearest_photos(
        self, name: str, file_name: str, place: tuple[str, ...]
    ) -> tuple[int, list[Path]]:
        """Return a score, and the photos called `name` whose folders best match `place`.

        The score is the number of folder names that such a photo shares with `place`.
        A mask often has its photo's stem, so photos named exactly `file_name` win. A tie goes
        to the photo beside the labels, and then to one under a folder such as images or JPEGImages.
        """
        hints = {_side_of(part) or part for part in place}
        by_rank, namesakes = defaultdict(list), self._photos.get(_key(name), [])
        for photo in [photo for photo in namesakes if photo.name == file_name] or namesakes:
            folders = self._folders_of(photo)
            likeness = len(hints & {_side_of(part) or part for part in folders})
            is_under_images = any(part.lower() in ("images", "jpegimages") for part in folders)
            by_rank[likeness, folders == place, is_under_images].append(photo)
        rank, nearest = max(by_rank.items(), default=((0,), []))
        return rank[0], nearest

    def _listed_sides(self) -> dict[Path, Side | None]:
        """Return each photo's side from lists such as val.txt. Any list overrides trainval.txt."""
        sides: dict[Path, Side | None] = {}
        for file in sorted(self._split_lists, key=lambda file: "trainval" not in file.name):
            for line in self._split_lists[file].splitlines():
                # VOC's lists for one class end each line with 1, 0 or -1.
                if _key(PureWindowsPath(line.strip()).name) not in self._photos:
                    line = re.sub(r"\s+(-?1|0)\s*$", "", line)
                entry = PureWindowsPath(line.strip())
                place = (*self._folders_of(file), *entry.parent.parts)
                _, nearest = self._nearest_photos(entry.name, entry.name, place)
                sides |= dict.fromkeys(nearest, _side_of(file.stem))
        return sides


def _yolo_ids(texts: Iterable[str]) -> set[int]:
    return set(map(int, re.findall(r"(?m)^\s*(\d{1,9})\s", "\n".join(texts))))


def _closeness(path: Path, other: Path) -> tuple[int, int]:
    """Score `path` higher the longer its common path with `other`, and then the shallower it is."""
    return len(os.path.commonpath([path, other])), -len(path.parts)


def _key(name: str) -> str:
    """Return a photo's name in lower case, without its extension, and with accents normalised."""
    path = PurePath(unicodedata.normalize("NFC", name).lower())
    return path.stem if path.suffix in photos.SUFFIXES else path.name


def _side_of(*names: str) -> Side | None:
    """Return the side that one of `names` states. The shortest wins: `train` beats `covid_test`."""
    # trainval comes last, because it also holds the validation photos.
    ordered = sorted(names, key=lambda name: ("trainval" in name, len(name)))
    matches = filter(None, map(_SPLIT_NAME.fullmatch, ordered))
    return next((Side(str(match.lastgroup)) for match in matches), None)
