"""Parses and edits a protobuf text file. An edit changes one value and keeps every other byte.

Values follow `text_format.Merge`, which the Object Detection API uses: the last duplicate of a
scalar wins, duplicate blocks merge, and a member of a oneof clears the member before it.
"""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf import text_encoding, text_format

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.pipeline import conformance, splice, syntax
from autotune.pipeline.syntax import Block, Field, Scalar

FieldPath = tuple[str | int, ...]  # field names, with an index after each repeated field
Value = bool | int | float | str


class Symbol(str):
    """Marks a string as an enum value, which is written without quotes."""


@dataclass(frozen=True)
class Overwritten:
    """Describes a field that has no effect, because a later field, named `by`, replaces it."""

    name: str
    line: int
    by: str
    by_line: int


@dataclass(frozen=True)
class _Occurrence:
    """One value of a field, at one place in the text."""

    field: Field
    index: int

    @property
    def value(self) -> Scalar | Block:
        return self.field.values[self.index]


class Document:
    """Holds a file's text and its parsed message. Every edit returns a new Document."""

    def __init__(self, text: str, message_class: Any, file: str) -> None:
        """Parse the text. Raises InputError with every syntax or schema error in it."""
        self.text = text
        self.file = file
        self._unedited = self
        self.message = message_class()
        tree = syntax.parse(text)
        self._root = tree.root
        with warnings.catch_warnings(action="ignore"):  # protobuf warns of escapes such as \d
            schema_errors = conformance.problems(tree, self.message.DESCRIPTOR)
            problems = [*tree.problems, *itertools.islice(schema_errors, syntax.MAX_PROBLEMS)]
            if problems:
                raise InputError(
                    Finding(Severity.ERROR, problem.message, file, self._line(problem.offset))
                    for problem in sorted(problems, key=lambda problem: problem.offset)
                )
            try:
                text_format.Merge(text, self.message)
            except text_format.ParseError as error:
                message = f"protobuf cannot read this: {str(error)[-200:]}"
                raise InputError.of(message, file, error.GetLine()) from error

    def get(self, path: FieldPath) -> Any:
        """Return a field's value, or its default. A float comes back as written, such as 0.1."""
        value = self.message
        for step in path:
            value = value[step] if isinstance(step, int) else getattr(value, step)
        return float(str(np.float32(value))) if isinstance(value, float) else value

    def has(self, path: FieldPath) -> bool:
        """Tell whether the file sets this field, as opposed to leaving it at its default."""
        return bool(self._occurrences(path))

    def line_of(self, path: FieldPath) -> int | None:
        """Return a field's line in the unedited file, or its enclosing block's if it is not set."""
        for length in range(len(path), 0, -1):
            if places := self._unedited._occurrences(path[:length]):
                field, value = places[-1].field, places[-1].value
                return self._unedited._line(value.start if field.is_list else field.start)
        return None

    def source_of(self, path: FieldPath) -> str:
        """Return a value exactly as the text has it, with its quotes and escapes."""
        value = self._occurrences(path)[-1].value
        return self.text[value.start : value.end]

    def finding(self, severity: Severity, path: FieldPath, message: str) -> Finding:
        """Make a finding that points at a field's line."""
        return Finding(severity, message, self.file, self.line_of(path))

    def error(self, path: FieldPath, message: str) -> Finding:
        return self.finding(Severity.ERROR, path, message)

    def warning(self, path: FieldPath, message: str) -> Finding:
        return self.finding(Severity.WARNING, path, message)

    def note(self, path: FieldPath, message: str) -> Finding:
        return self.finding(Severity.NOTE, path, message)

    def set(self, path: FieldPath, value: Value) -> "Document":
        """Set a scalar, adding any missing blocks that lead to it."""
        if self._already_equals(path, value):
            return self
        if self.has(path):
            return self.replace({path: value})
        return self._insert(path[:-1], f"{path[-1]}: {_as_text(value)}")

    def replace(self, values: Mapping[FieldPath, Value]) -> "Document":
        """Change several scalars that the file already sets, in one pass."""
        edits = [
            (self._occurrences(path)[-1].value, value)
            for path, value in values.items()
            if not self._already_equals(path, value)
        ]
        text = self.text
        for old, value in sorted(edits, key=lambda edit: -edit[0].start):
            quote = "'" if text[old.start] == "'" else '"'
            text = text[: old.start] + _as_text(value, quote) + text[old.end :]
        return self._edited(text) if edits else self

    def append(self, path: FieldPath, value_text: str) -> "Document":
        """Add a block or scalar, given as text, after the other values of a repeated field."""
        addition = f"{path[-1]}{'' if value_text.startswith('{') else ':'} {value_text}"
        if places := self._occurrences(path):
            return self._edited(splice.insert_after(self.text, places[-1].field, addition))
        return self._insert(path[:-1], addition)

    def remove(self, path: FieldPath) -> "Document":
        """Remove one value of a repeated field, or the last place at which a field is written."""
        place = self._occurrences(path)[-1]
        return self._edited(splice.remove_value(self.text, place.field, place.index))

    def set_all(self, path: FieldPath, values: Sequence[str]) -> "Document":
        """Replace all the values of a repeated string field."""
        document, present = self, len(self.get(path))
        for index in reversed(range(len(values), present)):
            document = document.remove((*path, index))
        for index, value in enumerate(values):
            if index < present:
                document = document.set((*path, index), value)
            else:
                document = document.append(path, _as_text(value))
        return document

    def rename(self, path: FieldPath, name: str) -> "Document":
        """Turn a block into another member of its oneof, keeping its contents."""
        renamed = [place.field for place in self._occurrences(path)]
        # Remove any overwritten block called `name`, or it would merge with the renamed block.
        stale = [f for block in self._blocks(path[:-1]) for f in block.fields if f.name == name]
        text = self.text
        for field in sorted(renamed + stale, key=lambda field: -field.start):
            if field.name == name:
                text = splice.remove_value(text, field, 0)
            else:
                text = text[: field.start] + name + text[field.start + len(field.name) :]
        return self._edited(text)

    def overwritten(self) -> Iterator[Overwritten]:
        """Yield the fields that have no effect, because a later field replaces them."""
        return self._overwritten([self._root], self.message.DESCRIPTOR)

    def _overwritten(self, blocks: list[Block], descriptor: Any) -> Iterator[Overwritten]:
        fields = [field for block in blocks for field in block.fields]
        last = {_slot(descriptor, field.name): field for field in fields}
        for name in dict.fromkeys(field.name for field in fields):
            known = descriptor.fields_by_name[name]
            places = _in_effect(fields, descriptor, name)
            effective = places if known.message_type else places[-1:]  # Blocks merge.
            if not known.is_repeated:
                effective_starts = {place.field.start for place in effective}
                by = last[_slot(descriptor, name)]
                for field in fields:
                    if field.name == name and field.start not in effective_starts:
                        yield Overwritten(
                            name, self._line(field.start), by.name, self._line(by.start)
                        )
            inner = [place.value for place in places if isinstance(place.value, Block)]
            for merged in [[block] for block in inner] if known.is_repeated else [inner]:
                if merged:
                    yield from self._overwritten(merged, known.message_type)

    def _occurrences(self, path: FieldPath) -> list[_Occurrence]:
        """Return each place in the text that contributes to a field's value, in order."""
        blocks, descriptor = [self._root], self.message.DESCRIPTOR
        places: list[_Occurrence] = []
        for step in path:
            if isinstance(step, int):
                places = places[step : step + 1]
            else:
                places = _in_effect([f for block in blocks for f in block.fields], descriptor, step)
                descriptor = descriptor.fields_by_name[step].message_type
            blocks = [place.value for place in places if isinstance(place.value, Block)]
        return places

    def _blocks(self, path: FieldPath) -> list[Block]:
        return [place.value for place in self._occurrences(path) if isinstance(place.value, Block)]

    def _insert(self, parent: FieldPath, addition: str) -> "Document":
        """Add a field's text to the block `parent`, creating any blocks that are missing."""
        while parent and not self.has(parent):
            if isinstance(parent[-1], int):  # the next value of a repeated field
                return self.append(parent[:-1], f"{{ {addition} }}")
            parent, addition = parent[:-1], f"{parent[-1]} {{ {addition} }}"
        block = self._blocks(parent)[-1] if parent else None
        return self._edited(splice.insert_at_end(self.text, block, addition))

    def _already_equals(self, path: FieldPath, value: Value) -> bool:
        try:
            current = self.get(path)
        except IndexError:
            return False
        if isinstance(value, Symbol):
            known = self.get(path[:-1]).DESCRIPTOR.fields_by_name[path[-1]]
            return bool(current == known.enum_type.values_by_name[value].number)
        if isinstance(value, float):
            return bool(np.float32(current) == np.float32(value))
        return bool(current == value)

    def _edited(self, text: str) -> "Document":
        edited = Document(text, type(self.message), self.file)
        edited._unedited = self._unedited
        return edited

    def _line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def blocks_in(block: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yield a protobuf message and every message that is set inside it, each with its path."""
    yield path, block
    for field, value in block.ListFields():
        if field.message_type and not field.is_repeated:
            yield from blocks_in(value, (*path, field.name))
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for index, item in enumerate(value):
                yield from blocks_in(item, (*path, field.name, index))


def field_name(path: FieldPath) -> str:
    """Return the last name in a path, skipping any index after it."""
    return next(step for step in reversed(path) if isinstance(step, str))


def _slot(descriptor: Any, name: str) -> str:
    """Return a key that fields share if they overwrite each other, as members of a oneof do."""
    oneof = descriptor.fields_by_name[name].containing_oneof
    return f"oneof {oneof.name}" if oneof else name


def _in_effect(fields: list[Field], descriptor: Any, name: str) -> list[_Occurrence]:
    """Return the values of the field `name` that no later member of its oneof has cleared."""
    places: list[_Occurrence] = []
    for field in fields:
        if field.name == name:
            places += [_Occurrence(field, index) for index in range(len(field.values))]
        elif _slot(descriptor, field.name) == _slot(descriptor, name):
            places = []
    return places


def _as_text(value: Value, quote: str = '"') -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str) and not isinstance(value, Symbol):
        valid = value.encode().decode()  # This raises for a file name that is not UTF-8.
        return quote + str(text_encoding.CEscape(valid, as_utf8=True)) + quote
    return str(value)
