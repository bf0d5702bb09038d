"""What the checks are given, and what they learn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check import model_rules
from autotune.core.finding import Finding
from autotune.core.generation import TF1, TF2, Generation
from autotune.data.faults import Expectations
from autotune.data.label_map import LabelMap
from autotune.data.scan import Scan
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.paths import EVAL_READERS, Input
from autotune.pipeline.schema import Schema


@dataclass(frozen=True)
class RemoteCopy:
    remote: str
    local: Path
    whole: bool


@dataclass(frozen=True)
class Library:
    """What the checks need of a trainer. `fetch` copies the start of the files at a remote path."""

    schema: Schema
    extractors: model_rules.Extractors
    fetch: Callable[[str], list[RemoteCopy]]
    generation: Generation = TF2  # of its TensorFlow


@dataclass(frozen=True)
class Reader:
    """An input reader whose records were found and scanned."""

    path: FieldPath
    files: tuple[Path, ...]
    expected: Expectations
    scanned: Scan


@dataclass
class Inspection:
    """`config` has the overrides in it, and its paths as written."""

    config: Document
    generation: Generation
    inputs: list[Input] = field(default_factory=list)
    label_maps: dict[FieldPath, LabelMap] = field(default_factory=dict)
    readers: list[Reader] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # The findings that only leave the config without an evaluation input.
    evaluation_gaps: list[Finding] = field(default_factory=list)

    @property
    def tf1(self) -> bool:
        return self.generation is TF1

    @property
    def train(self) -> Reader | None:
        return next((r for r in self.readers if r.path[:1] != EVAL_READERS), None)

    @property
    def evaluation(self) -> Reader | None:
        """The first evaluation reader, which is the one that the library uses, if it is usable."""
        first = next((r for r in self.readers if r.path == (*EVAL_READERS, 0)), None)
        return None if self.evaluation_gaps else first
