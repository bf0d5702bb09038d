"""A text-format file with its meaning. An edit changes the value that takes effect and no more.

The meaning is `text_format.Merge`'s, as in the library: the last duplicate of a scalar wins,
duplicate blocks merge, and a member of a oneof clears whichever member came before it.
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

FieldPath = tuple[str | int, ...]  # names, with an index after each repeated one
Value = bool | int | float | str


class Symbol(str):
    """An enum's value, which is written without quotes."""


@dataclass(frozen=True)
class Overwritten:
    """A field that has no effect, because `by` comes after it."""

    name: str
    line: int
    by: str
    by_line: int


@dataclass(frozen=True)
class _Place:
    field: Field
    index: int

    @property
    def value(self) -> Scalar | Block:
        return self.field.values[self.index]


class Document:
    def __init__(self, text: str, message_class: Any, file: str) -> None:
        """Raises InputError with every mistake that the text has."""
        self.text = text
        self.file = file
        self.message = message_class()
        tree = syntax.parse(text)
        self._root = tree.root
        with warnings.catch_warnings(action="ignore"):  # protobuf warns of escapes such as \d
            misfits = conformance.problems(tree, self.message.DESCRIPTOR)
            problems = [*tree.problems, *itertools.islice(misfits, syntax.MAX_PROBLEMS)]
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
        """The value in effect, default included. A float comes back as it would be typed."""
        value = self.message
        for step in path:
            value = value[step] if isinstance(step, int) else getattr(value, step)
        return float(str(np.float32(value))) if isinstance(value, float) else value

    def has(self, path: FieldPath) -> bool:
        return bool(self._places(path))

    def line_of(self, path: FieldPath) -> int | None:
        """Of the field in effect, or else of the nearest block that it would stand in."""
        for length in range(len(path), 0, -1):
            if places := self._places(path[:length]):
                place = places[-1]
                return self._line(place.value.start if place.field.is_list else place.field.start)
        return None

    def source_of(self, path: FieldPath) -> str:
        """The value as it is spelt in the file."""
        value = self._places(path)[-1].value
        return self.text[value.start : value.end]

    def finding(self, severity: Severity, path: FieldPath, message: str) -> Finding:
        return Finding(severity, message, self.file, self.line_of(path))

    def set(self, path: FieldPath, value: Value) -> "Document":
        """Give a scalar a value, writing the blocks that lead to it if need be."""
        if self._already(path, value):
            return self
        if self.has(path):
            return self.replace({path: value})
        return self._insert(path[:-1], f"{path[-1]}: {_spell(value)}")

    def replace(self, values: Mapping[FieldPath, Value]) -> "Document":
        """Change scalars that the file already spells, all in one pass."""
        edits = [
            (self._places(path)[-1].value, value)
            for path, value in values.items()
            if not self._already(path, value)
        ]
        text = self.text
        for old, value in sorted(edits, key=lambda edit: -edit[0].start):
            quote = "'" if text[old.start] == "'" else '"'
            text = text[: old.start] + _spell(value, quote) + text[old.end :]
        return self._edited(text) if edits else self

    def append(self, path: FieldPath, value_text: str) -> "Document":
        """Add to a repeated field, beside its other values. `value_text` is a block or a scalar."""
        addition = f"{path[-1]}{'' if value_text.startswith('{') else ':'} {value_text}"
        if places := self._places(path):
            return self._edited(splice.insert_after(self.text, places[-1].field, addition))
        return self._insert(path[:-1], addition)

    def remove(self, path: FieldPath) -> "Document":
        """Take out one value of a repeated field."""
        place = self._places(path)[-1]
        return self._edited(splice.remove_value(self.text, place.field, place.index))

    def set_all(self, path: FieldPath, values: Sequence[str]) -> "Document":
        """Give a repeated text field these values."""
        document, present = self, len(self.get(path))
        for index in reversed(range(len(values), present)):
            document = document.remove((*path, index))
        for index, value in enumerate(values):
            if index < present:
                document = document.set((*path, index), value)
            else:
                document = document.append(path, _spell(value))
        return document

    def rename(self, path: FieldPath, name: str) -> "Document":
        """Turn a block into another member of its oneof, keeping what it holds."""
        renamed = [place.field for place in self._places(path)]
        # An overwritten block of the new name would otherwise come back to life.
        stale = [f for block in self._blocks(path[:-1]) for f in block.fields if f.name == name]
        text = self.text
        for field in sorted(renamed + stale, key=lambda field: -field.start):
            if field.name == name:
                text = splice.remove_value(text, field, 0)
            else:
                text = text[: field.start] + name + text[field.start + len(field.name) :]
        return self._edited(text)

    def overwritten(self) -> Iterator[Overwritten]:
        return self._overwritten([self._root], self.message.DESCRIPTOR)

    def _overwritten(self, blocks: list[Block], descriptor: Any) -> Iterator[Overwritten]:
        fields = [field for block in blocks for field in block.fields]
        last = {_slot(descriptor, field.name): field for field in fields}
        for name in dict.fromkeys(field.name for field in fields):
            known = descriptor.fields_by_name[name]
            places = _in_effect(fields, descriptor, name)
            counting = {p.field.start for p in (places if known.message_type else places[-1:])}
            if not known.is_repeated:
                by = last[_slot(descriptor, name)]
                for field in fields:
                    if field.name == name and field.start not in counting:
                        yield Overwritten(
                            name, self._line(field.start), by.name, self._line(by.start)
                        )
            inner = [place.value for place in places if isinstance(place.value, Block)]
            for merged in [[block] for block in inner] if known.is_repeated else [inner]:
                if merged:
                    yield from self._overwritten(merged, known.message_type)

    def _places(self, path: FieldPath) -> list[_Place]:
        """Every spelling of the field that takes part in its value, in the file's order."""
        blocks, descriptor = [self._root], self.message.DESCRIPTOR
        places: list[_Place] = []
        for step in path:
            if isinstance(step, int):
                places = places[step : step + 1]
            else:
                places = _in_effect([f for block in blocks for f in block.fields], descriptor, step)
                descriptor = descriptor.fields_by_name[step].message_type
            blocks = [place.value for place in places if isinstance(place.value, Block)]
        return places

    def _blocks(self, path: FieldPath) -> list[Block]:
        return [place.value for place in self._places(path) if isinstance(place.value, Block)]

    def _insert(self, parent: FieldPath, addition: str) -> "Document":
        while parent and not self.has(parent):
            if isinstance(parent[-1], int):  # the next value of a repeated field
                return self.append(parent[:-1], f"{{ {addition} }}")
            parent, addition = parent[:-1], f"{parent[-1]} {{ {addition} }}"
        block = self._blocks(parent)[-1] if parent else None
        return self._edited(splice.insert_at_end(self.text, block, addition))

    def _already(self, path: FieldPath, value: Value) -> bool:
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
        return Document(text, type(self.message), self.file)

    def _line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def _slot(descriptor: Any, name: str) -> str:
    """The members of a oneof share one slot."""
    oneof = descriptor.fields_by_name[name].containing_oneof
    return f"oneof {oneof.name}" if oneof else name


def _in_effect(fields: list[Field], descriptor: Any, name: str) -> list[_Place]:
    places: list[_Place] = []
    for field in fields:
        if field.name == name:
            places += [_Place(field, index) for index in range(len(field.values))]
        elif _slot(descriptor, field.name) == _slot(descriptor, name):
            places = []
    return places


def _spell(value: Value, quote: str = '"') -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str) and not isinstance(value, Symbol):
        return quote + str(text_encoding.CEscape(value.encode().decode(), as_utf8=True)) + quote
    return str(value)
