"""Read record files, all through or for a set time, and gather their faults and their summary."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autotune.data import example, tfrecord
from autotune.data.faults import Examined, Expectations, Fault, Kind, examine
from autotune.data.file_kinds import FileKind, kind_of_file
from autotune.data.statistics import LabelStatistics
from autotune.data.summary import Summary
from autotune.data.tfrecord import Frame

OTHER_SUBJECTS = "\0others"

_PLACES_KEPT = 4
_SUBJECTS_PER_KIND = 10
# When time is short, the rest of a file's share goes to hopping over headers, which is far
# faster. That counts the records, and finds the unusually large ones wherever they lie.
_READING_SHARE = 0.7
_UNUSUALLY_LARGE = 1.5


@dataclass(frozen=True)
class Occurrence:
    frame: Frame
    image: str | None
    fault: Fault


@dataclass
class FaultGroup:
    first: list[Occurrence] = field(default_factory=list)
    records: int = 0


@dataclass(frozen=True)
class FileFault:
    file: Path
    record: int | None
    message: str
    foreign: FileKind | None = None  # what the file is, if it is of another kind


@dataclass
class Scan:
    summary: Summary = field(default_factory=Summary)
    labels: LabelStatistics = field(default_factory=LabelStatistics)
    groups: dict[tuple[Kind, str], FaultGroup] = field(default_factory=dict)
    file_faults: list[FileFault] = field(default_factory=list)
    empty_files: list[Path] = field(default_factory=list)
    unusable_records: int = 0
    whole: bool = True

    def add(self, frame: Frame, found: Examined) -> None:
        self.summary.add(frame, found)
        self.labels.add(found)
        self.unusable_records += found.unusable
        counted = set()
        for fault in found.faults:
            key = self._group_key(fault)
            if key not in counted:
                counted.add(key)
                group = self.groups.setdefault(key, FaultGroup())
                group.records += 1
                if len(group.first) < _PLACES_KEPT:
                    name = example.image_name(found.example) if found.example else None
                    group.first.append(Occurrence(frame, name, fault))

    def _group_key(self, fault: Fault) -> tuple[Kind, str]:
        """Past a few subjects the rest share a group, which bounds memory and the report."""
        key = fault.kind, fault.subject
        if (
            key in self.groups
            or sum(kind is fault.kind for kind, _ in self.groups) < _SUBJECTS_PER_KIND
        ):
            return key
        return fault.kind, OTHER_SUBJECTS


def scan(
    files: Sequence[Path],
    expected: Expectations,
    max_seconds: float = math.inf,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    partial_copies: bool = False,
) -> Scan:
    """With `partial_copies`, the files are the first bytes of others, and may end anywhere."""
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
        if seconds < 0 and summary.records:
            result.whole = False
            continue
        try:
            _scan_file(path, expected, seconds, result, on_progress)
        except tfrecord.NotRecords as error:
            result.file_faults.append(FileFault(path, 0, str(error), kind_of_file(path)))
        except tfrecord.FramingError as error:
            if not (partial_copies and isinstance(error, tfrecord.Truncated)):
                result.file_faults.append(FileFault(path, error.index, str(error)))
        except OSError as error:
            result.file_faults.append(FileFault(path, None, f"cannot be read: {error.strerror}"))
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
            spent = time.monotonic() - started if frame.index else -math.inf
            if spent > seconds:
                result.whole = False
                return
            summary.counted_records += 1
            summary.counted_bytes += frame.size + tfrecord.FRAMING_BYTES
            if (
                spent < seconds * _READING_SHARE
                or frame.size > summary.by_bytes.highest * _UNUSUALLY_LARGE
            ):
                result.add(frame, examine(tfrecord.read(file, frame), expected))
            else:
                result.whole = False
            on_progress(summary.counted_bytes, summary.total_bytes)
