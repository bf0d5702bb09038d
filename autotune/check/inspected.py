"""Defines what the checks need from the trainer, and the record of what they found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check.contradictions import Context
from autotune.core.finding import Finding, FindingKind
from autotune.core.generation import TF2, Generation
from autotune.data.label_map import LabelMap
from autotune.data.record_problems import Expectations
from autotune.data.scan import Scan
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.paths import EVAL_READER, EVAL_READERS, INPUT_PATH, Input
from autotune.pipeline.schema import Schema


@dataclass(frozen=True)
class RemoteCopy:
    """A local copy of a remote file. It holds only the file's start unless `whole` is true."""

    remote: str
    local: Path
    whole: bool


Fetch = Callable[[str], list[RemoteCopy]]  # copies the files that match a remote path
# The names of the feature extractors, by generation ("tf1" or "tf2") and then by model family.
Extractors = Mapping[str, Mapping[str, Sequence[str]]]


@dataclass(frozen=True)
class Library:
    """Describes the trainer's copy of the Object Detection API, as far as the checks need it."""

    schema: Schema
    extractors: Extractors
    fetch: Fetch | None  # None leaves remote files unread.
    generation: Generation = TF2  # of the trainer's TensorFlow


@dataclass(frozen=True)
class Reader:
    """An input reader of the config, with the result of scanning its record files."""

    path: FieldPath  # of the reader's block in the config
    files: tuple[Path, ...]
    expected: Expectations
    scanned: Scan

    @property
    def for_evaluation(self) -> bool:
        return self.path[:1] == EVAL_READERS

    @property
    def records_field(self) -> FieldPath:
        return (*self.path, *INPUT_PATH)


@dataclass
class Inspection:
    """Holds what the checks learned. `config` has the overrides applied, and keeps relative paths."""

    config: Document
    generation: Generation
    inputs: list[Input] = field(default_factory=list)  # every path that the config names
    label_maps: dict[FieldPath, LabelMap] = field(default_factory=dict)  # by the reader's path
    readers: list[Reader] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def validation_problems(self) -> list[Finding]:
        """The findings that leave the config without a usable validation set."""
        return [f for f in self.findings if f.kind is FindingKind.NO_VALIDATION_SET]

    @property
    def train(self) -> Reader | None:
        return next((r for r in self.readers if not r.for_evaluation), None)

    @property
    def evaluation(self) -> Reader | None:
        """The first evaluation reader, if it is usable. The Object Detection API uses no other."""
        first = next((r for r in self.readers if r.path == EVAL_READER), None)
        return None if self.validation_problems else first

    @property
    def context(self) -> Context:
        """The facts about the training that the schedule rules depend on."""
        summary = self.train.scanned.summary if self.train else None
        records = summary.total_records if summary and not summary.is_sample else None
        return Context(self.generation, records)
