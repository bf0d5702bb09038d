"""Something that a user should know about an input."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from autotune.core.text import printable


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    """`line` counts from 1 and `record` from 0."""

    severity: Severity
    message: str
    file: str | None = None
    line: int | None = None
    record: int | None = None

    @property
    def place(self) -> str:
        if self.line is not None:
            return f"{self.file}:{self.line}"
        if self.record is not None:
            return f"{self.file}, record {self.record}"
        return self.file or ""

    def __str__(self) -> str:
        return printable(": ".join(filter(None, (self.place, self.severity, self.message))))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]
