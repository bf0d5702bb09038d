"""Defines a finding: an error, warning or note about one of the user's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from autotune.core.text import printable


class Severity(StrEnum):
    """Says how serious a finding is. The members are listed from most to least serious."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class FindingKind(StrEnum):
    """Classifies a finding, so that code never has to read its message. The values are stored."""

    OTHER = "other"
    UNSAVED_STEPS = "unsaved_steps"  # model_main_tf2.py would not save the last steps
    NO_VALIDATION_SET = "no_validation_set"  # the config has no usable validation records
    SCRIPT_ONLY = "script_only"  # stops the Object Detection API's scripts, but not autotune
    BAD_RECORD = "bad_record"  # `shrink --drop-bad` can leave the record or box out


@dataclass(frozen=True)
class Finding:
    """Describes one problem and where it is. `line` counts from 1 and `record` from 0."""

    severity: Severity
    message: str
    file: str | None = None
    line: int | None = None
    record: int | None = None
    kind: FindingKind = FindingKind.OTHER

    @property
    def place(self) -> str:
        if self.line is not None:
            return f"{self.file}:{self.line}"
        if self.record is not None:
            return f"{self.file}, record {self.record}"
        return self.file or ""

    @property
    def stops_training(self) -> bool:
        """Whether this keeps autotune, not only the Object Detection API's scripts, from training."""
        tolerated = (FindingKind.NO_VALIDATION_SET, FindingKind.SCRIPT_ONLY)
        return self.severity is Severity.ERROR and self.kind not in tolerated

    def as_warning(self) -> "Finding":
        """Return an error as a warning, for a command that can run despite it."""
        is_error = self.severity is Severity.ERROR
        return replace(self, severity=Severity.WARNING) if is_error else self

    def __str__(self) -> str:
        return printable(": ".join(filter(None, (self.place, self.severity, self.message))))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that are errors."""
    return [finding for finding in findings if finding.severity is Severity.ERROR]
