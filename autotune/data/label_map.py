"""A label map, with the meaning that the library's decoder gives it."""

from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity, errors
from autotune.pipeline import encoding
from autotune.pipeline.document import Document
from autotune.pipeline.schema import Schema


@dataclass(frozen=True)
class LabelMap:
    """A record's class text may be an item's `name` or its `display_name`."""

    path: Path
    source: encoding.Decoded
    ids: dict[bytes, int]
    names: dict[int, str]
    findings: tuple[Finding, ...]

    @property
    def highest_id(self) -> int:
        return max(self.names)


def read_label_map(path: Path, schema: Schema) -> LabelMap:
    source = encoding.read_text(path, encoding.MAX_LABEL_MAP_BYTES)
    document = Document(source.text, schema.label_map, str(path))
    items = document.message.item
    if not items:
        raise InputError.of(
            "the label map is empty. Give each class an `item { id: 1 name: 'cat' }`", path
        )

    findings: list[Finding] = []

    def report(severity: Severity, index: int, message: str) -> None:
        if len(findings) < 20:
            findings.append(document.finding(severity, ("item", index), message))

    by_name: dict[str, int] = {}
    names: dict[int, str] = {}
    for index, item in enumerate(items):
        shown = item.display_name or item.name
        if item.id < 0 or (item.id == 0 and "background" not in (item.name, item.display_name)):
            report(
                Severity.ERROR,
                index,
                f"class {shown!r} has id {item.id}. Number the classes from 1; 0 is the background's",
            )
        elif item.name and by_name.get(item.name, item.id) != item.id:
            report(
                Severity.WARNING,
                index,
                f"{item.name!r} is listed twice, and only this id counts. Keep one",
            )
        elif names.get(item.id, shown) != shown:
            report(
                Severity.WARNING,
                index,
                f"{shown!r} shares id {item.id} with {names[item.id]!r}, so they train as one class. Give it an id of its own unless that is meant",
            )
        by_name[item.name] = item.id
        names.setdefault(item.id, shown)
    if errors(findings):
        raise InputError(findings)

    by_display_name = {item.display_name: item.id for item in items}
    ids = {
        text.encode(): max(by_name.get(text, -1), by_display_name.get(text, -1))
        for text in (*by_name, *by_display_name)
        if text
    }
    return LabelMap(path, source, ids, names, tuple(findings))
