"""Reads record files, completely or for a limited time, and collects their problems and statistics."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autotune.data import tfrecord
from autotune.data.file_kinds import FileKind, kind_of_file
from autotune.data.record_problems import Examined, Expectations, Kind, Problem, examine
from autotune.data.statistics import LabelStatistics
from autotune.data.summary import Summary
from autotune.data.tfrecord import Frame

# A problem's subject is the feature or class that it concerns. Once a kind of problem has
# `_SUBJECTS_PER_KIND` subjects, all further ones are reported together under this name.
OTHER_SUBJECTS = "\0others"

_OCCURRENCES_KEPT = 4
_SUBJECTS_PER_KIND = 10
# Records are read in full for this share of a file's time. After that only their headers are read,
# which is much faster, and still counts the records and finds the unusually large ones.
_READING_SHARE = 0.7
_UNUSUALLY_LARGE = 1.5  # times the size of the largest record so far


@dataclass(frozen=True)
class Occurrence:
    """Locates a problem in a record, and gives the image's name if the record has one."""

    location: Frame
    image_name: str | None
    problem: Problem


@dataclass
class ProblemGroup:
    """Counts the records that share a problem, and keeps the first few occurrences."""

    first: list[Occurrence] = field(default_factory=list)
    records: int = 0


@dataclass(frozen=True)
class FileProblem:
    """Describes why a file, or the rest of it after some record, cannot be read."""

    file: Path
    record: int | None  # the record's index, or None if the system cannot read the file
    message: str
    actual_kind: FileKind | None = None  # what the file really is, if not a TFRecord file


@dataclass
class Scan:
    """Collects the results for one input reader. `whole` is false if some records were not read."""

    summary: Summary = field(default_factory=Summary)
    labels: LabelStatistics = field(default_factory=LabelStatistics)
    groups: dict[tuple[Kind, str], ProblemGroup] = field(default_factory=dict)
    file_problems: list[FileProblem] = field(default_factory=list)
    empty_files: list[Path] = field(default_factory=list)
    unusable_records: int = 0
    whole: bool = True
    checksum: int = 0  # the sum of the checksums of the records that were read

    @property
    def has_bad_records(self) -> bool:
        return any(kind.is_error for kind, _ in self.groups)

    def add(self, location: Frame, found: Examined) -> None:
        self.summary.add(location, found)
        self.labels.add(location, found)
        self.unusable_records += found.unusable
        counted = set()  # A record counts once in a group, however many of its boxes are bad.
        for problem in found.problems:
            key = self._group_key(problem)
            if key not in counted:
                counted.add(key)
                group = self.groups.setdefault(key, ProblemGroup())
                group.records += 1
                if len(group.first) < _OCCURRENCES_KEPT:
                    group.first.append(Occurrence(location, found.image_name, problem))

    def _group_key(self, problem: Problem) -> tuple[Kind, str]:
        """Group by kind and subject, up to a limit that keeps memory and the report small."""
        key = problem.kind, problem.subject
        has_room = sum(kind is problem.kind for kind, _ in self.groups) < _SUBJECTS_PER_KIND
        return key if key in self.groups or has_room else (problem.kind, OTHER_SUBJECTS)


def scan(
    files: Sequence[Path],
    expected: Expectations,
    max_seconds: float = math.inf,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    partial_copies: bool = False,
) -> Scan:
    """Scan the files, sharing `max_seconds` among them by size.

    `on_progress` gets the bytes done and their total. With `partial_copies`, the files are the
    first bytes of remote files, and may end inside a record.
    """
    result = Scan(Summary(is_sample=partial_copies), whole=not partial_copies)
    summary = result.summary
    deadline = time.monotonic() + max_seconds
    sizes = [path.stat().st_size for path in files]
    summary.files, summary.total_bytes = len(files), sum(sizes)
    bytes_left = summary.total_bytes
    for path, size in zip(files, sizes, strict=True):
        if not size:
            result.empty_files.append(path)
            continue
        seconds = (deadline - time.monotonic()) * size / bytes_left
        bytes_left -= size
        # A hidden file is probably not a TFRecord file, so it is checked even when time is up.
        if seconds < 0 and summary.records and not path.name.startswith("."):
            result.whole = False
            continue
        try:
            _scan_file(path, expected, seconds, result, on_progress)
        except tfrecord.NotRecords as error:
            result.file_problems.append(FileProblem(path, 0, str(error), kind_of_file(path)))
        except tfrecord.FramingError as error:
            if not (partial_copies and isinstance(error, tfrecord.Truncated)):
                result.file_problems.append(FileProblem(path, error.index, str(error)))
        except OSError as error:
            message = f"cannot be read: {error.strerror}. Check the file's permissions"
            result.file_problems.append(FileProblem(path, None, message))
    return result


def _scan_file(
    path: Path,
    expected: Expectations,
    seconds: float,
    result: Scan,
    on_progress: Callable[[int, int], None],
) -> None:
    summary, started = result.summary, time.monotonic()
    with path.open("rb") as file:
        for frame in tfrecord.frames(path, file):
            # The first record is always read.
            spent = time.monotonic() - started if frame.index else -math.inf
            if spent > seconds:
                result.whole = False
                return
            summary.counted_records += 1
            summary.counted_bytes += frame.size + tfrecord.FRAMING_BYTES
            is_large = frame.size > summary.by_bytes.highest * _UNUSUALLY_LARGE
            if is_large or spent < seconds * _READING_SHARE:
                data = tfrecord.read(file, frame)
                result.checksum += tfrecord.masked_crc(data or b"")
                result.add(frame, examine(data, expected))
            else:
                result.whole = False
            on_progress(summary.counted_bytes, summary.total_bytes)
