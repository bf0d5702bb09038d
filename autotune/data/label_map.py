"""Reads a label map as the Object Detection API's decoder does, and checks it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity, errors
from autotune.core.units import counted
from autotune.data.file_kinds import FileKind, kind_of_text, mistaken_for
from autotune.pipeline import encoding
from autotune.pipeline.document import Document
from autotune.pipeline.schema import Schema

_MAX_FINDINGS = 20
_FORMAT = "Write a block for each class, numbered from 1, such as `item {{ id: 1 name: {!r} }}`"


@dataclass(frozen=True)
class LabelMap:
    """Holds a label map's classes, and any warnings about them."""

    path: Path
    source: encoding.Decoded  # the file's text, and its encoding
    ids: dict[bytes, int]  # by a record's class text, which may be a `name` or a `display_name`
    names: dict[int, str]  # each id's `display_name`, or else its `name`
    keypoints: dict[str, list[int]]  # each class's keypoint ids, by its `name`
    findings: tuple[Finding, ...]

    @property
    def highest_id(self) -> int:
        return max(self.names)


def read_label_map(path: Path, schema: Schema) -> LabelMap:
    """Read a label map in any encoding. Raises InputError if it has errors."""
    source = encoding.read_text(path, encoding.MAX_LABEL_MAP_BYTES)
    try:
        document = Document(source.text, schema.label_map, str(path))
    except InputError as error:
        if message := _other_kind(source.text):
            raise InputError.of(message, path) from error
        raise
    items = document.message.item
    if not items:
        raise InputError.of(f"the label map is empty. {_FORMAT.format('cat')}", path)
    findings, problems = [], list(_item_problems(items))
    for severity in Severity:
        found = [(index, message) for level, index, message in problems if level is severity]
        findings += [document.finding(severity, ("item", i), m) for i, m in found[:_MAX_FINDINGS]]
        if rest := found[_MAX_FINDINGS:]:
            message = f"the same goes for {counted(len(rest), 'more item')}"
            findings.append(Finding(severity, message, str(path)))
    if errors(findings):
        raise InputError(findings)

    names: dict[int, str] = {}
    for item in items:
        names.setdefault(item.id, item.display_name or item.name)
    by_name = {item.name: item.id for item in items}
    by_display_name = {item.display_name: item.id for item in items}
    ids = {
        text.encode(): max(by_name.get(text, -1), by_display_name.get(text, -1))
        for text in (*by_name, *by_display_name)
        if text
    }
    keypoints = {item.name: [k.id for k in getattr(item, "keypoints", ())] for item in items}
    return LabelMap(path, source, ids, names, keypoints, tuple(findings))


def _item_problems(items: Any) -> Iterator[tuple[Severity, int, str]]:
    """Yield a severity, index and message for each item with an invalid or repeated id or name."""
    ids: dict[str, int] = {}
    names: dict[int, str] = {}
    for index, item in enumerate(items):
        name = item.display_name or item.name
        if item.id < 0 or (item.id == 0 and "background" not in (item.name, item.display_name)):
            message = f"class {name!r} has id {item.id}. Number the classes from 1, as id 0 is reserved for the background"
            yield Severity.ERROR, index, message
        elif item.name and ids.get(item.name, item.id) != item.id:
            message = f"{item.name!r} is listed twice with different ids, and only the last id is used. Remove one of the two items"
            yield Severity.WARNING, index, message
        elif names.get(item.id, name) != name:
            message = f"{name!r} shares id {item.id} with {names[item.id]!r}, so they train as one class. If they are different classes, give each its own id"
            yield Severity.WARNING, index, message
        ids[item.name] = item.id
        names.setdefault(item.id, name)


def _other_kind(text: str) -> str | None:
    """Return a message that says what kind of file this is, or None if it is a faulty label map."""
    if (kind := kind_of_text(text)) and kind is not FileKind.LABEL_MAP:
        return mistaken_for(kind, FileKind.LABEL_MAP.value, _FORMAT.format("cat"))
    if not re.search(r"[{}]|^\s*(item|id|name)\s*[:<]", text, re.MULTILINE):
        first = re.search(r"[^\W\d][\w -]{0,40}", text)
        return f"this is a list of names, not a label map. {_FORMAT.format(first[0].strip() if first else 'cat')}"
    return None
