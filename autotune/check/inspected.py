"""What the checks are given, and what they learn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check import model_rules
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF2, Generation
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


Fetch = Callable[[str], list[RemoteCopy]]


@dataclass(frozen=True)
class Library:
    """What the checks need of a trainer. `fetch` copies the start of the files at a remote path.

    Without it, remote files are left unread.
    """

    schema: Schema
    extractors: model_rules.Extractors
    fetch: Fetch | None
    generation: Generation = TF2  # of its TensorFlow


@dataclass(frozen=True)
class Reader:
    """An input reader whose records were found and scanned."""

    path: FieldPath
    files: tuple[Path, ...]
    expected: Expectations
    scanned: Scan

    @property
    def for_evaluation(self) -> bool:
        return self.path[:1] == EVAL_READERS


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
    # Those that concern the library's scripts alone, or come after the training.
    late_findings: list[Finding] = field(default_factory=list)

    def stops_training(self, finding: Finding) -> bool:
        late = finding in self.evaluation_gaps or finding in self.late_findings
        return finding.severity is Severity.ERROR and not late

    @property
    def train(self) -> Reader | None:
        return next((r for r in self.readers if not r.for_evaluation), None)

    @property
    def evaluation(self) -> Reader | None:
        """The first evaluation reader, which is the one that the library uses, if it is usable."""
        first = next((r for r in self.readers if r.path == (*EVAL_READERS, 0)), None)
        return None if self.evaluation_gaps else first
