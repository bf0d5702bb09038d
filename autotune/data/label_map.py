"""A label map, with the meaning that the library's decoder gives it."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity, errors
from autotune.core.units import counted
from autotune.data.file_kinds import START_BYTES, kind_of, mistaken_for
from autotune.pipeline import encoding
from autotune.pipeline.document import Document
from autotune.pipeline.schema import Schema

_MOST_FINDINGS = 20


@dataclass(frozen=True)
class LabelMap:
    """A record's class text may be an item's `name` or its `display_name`."""

    path: Path
    source: encoding.Decoded
    ids: dict[bytes, int]
    names: dict[int, str]
    keypoints: dict[str, list[int]]  # their ids, by the item's `name`
    findings: tuple[Finding, ...]

    @property
    def highest_id(self) -> int:
        return max(self.names)


def read_label_map(path: Path, schema: Schema) -> LabelMap:
    source = encoding.read_text(path, encoding.MAX_LABEL_MAP_BYTES)
    try:
        document = Document(source.text, schema.label_map, str(path))
    except InputError as error:
        if message := _other_kind(source.text):
            raise InputError.of(message, path) from error
        raise
    items = document.message.item
    if not items:
        raise InputError.of(
            "the label map is empty. Give each class an `item { id: 1 name: 'cat' }`", path
        )

    findings: list[Finding] = []
    counts: Counter[Severity] = Counter()

    def report(severity: Severity, index: int, message: str) -> None:
        counts[severity] += 1
        if counts[severity] <= _MOST_FINDINGS:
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
    for severity, count in counts.items():
        if count > _MOST_FINDINGS:
            message = f"the same goes for {counted(count - _MOST_FINDINGS, 'more item')}"
            findings.append(Finding(severity, message, str(path)))
    if errors(findings):
        raise InputError(findings)

    by_display_name = {item.display_name: item.id for item in items}
    ids = {
        text.encode(): max(by_name.get(text, -1), by_display_name.get(text, -1))
        for text in (*by_name, *by_display_name)
        if text
    }
    keypoints = {
        item.name: [point.id for point in getattr(item, "keypoints", ())] for item in items
    }
    return LabelMap(path, source, ids, names, keypoints, tuple(findings))


def _other_kind(text: str) -> str | None:
    """Of a file that does not parse. One with an `item` block is a label map with a mistake."""
    cure = "Write a block for each class, numbered from 1, such as `item {{ id: 1 name: {!r} }}`"
    if kind := kind_of(text[:START_BYTES].encode(errors="replace")):
        return mistaken_for(kind, "a label map", cure.format("cat"))
    if re.search(r"^\s*(model|train_config)\s*:?\s*\{", text, re.MULTILINE):
        return "this is a pipeline config, not a label map. Name the label map's file, such as label_map.pbtxt"
    if re.search(r"^(names|nc)\s*:", text, re.MULTILINE):
        return f"this is a YOLO data set's YAML file, not a label map. {cure.format('cat')}"
    if not re.search(r"[{}]|^\s*(item|id|name)\s*[:<]", text, re.MULTILINE):
        first = re.search(r"[^\W\d][\w -]{0,40}", text)
        return f"this is a list of names, not a label map. {cure.format(first[0].strip() if first else 'cat')}"
    return None
