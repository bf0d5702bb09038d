"""Lists the settings in which two configs differ, ignoring layout and comments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf import text_format

from autotune.pipeline.document import Document, FieldPath

_MAX_CHARACTERS = 60


@dataclass(frozen=True)
class Difference:
    """Describes one changed field, with both values formatted for display."""

    path: FieldPath
    old: str
    new: str

    def __str__(self) -> str:
        name = ".".join([step for step in self.path if isinstance(step, str)][-2:])
        return f"{name}: {self.old} -> {self.new}"


def differences(old: Document, new: Document) -> list[Difference]:
    """Return the fields whose values differ between two configs. An unset field has its default."""
    return list(_in_block(old.message, new.message, ()))


def _in_block(old: Any, new: Any, path: FieldPath) -> Iterator[Difference]:
    for oneof in old.DESCRIPTOR.oneofs:
        kinds = [block.WhichOneof(oneof.name) or "unset" for block in (old, new)]
        if kinds[0] != kinds[1]:
            yield Difference((*path, oneof.name), *kinds)
    for field in old.DESCRIPTOR.fields:
        before, after, at = getattr(old, field.name), getattr(new, field.name), (*path, field.name)
        oneof = field.containing_oneof
        if oneof and old.WhichOneof(oneof.name) != new.WhichOneof(oneof.name):
            continue
        if field.message_type and not field.is_repeated:
            present = [block.HasField(field.name) for block in (old, new)]
            inner = list(_in_block(before, after, at)) if any(present) else []
            if not inner and present[0] != present[1]:  # Even an empty block can enable a task.
                inner = [Difference(at, *("set" if there else "unset" for there in present))]
            yield from inner
        elif before != after:
            if field.message_type and not isinstance(before, Mapping) and len(before) == len(after):
                for index, pair in enumerate(zip(before, after, strict=True)):
                    yield from _in_block(*pair, (*at, index))
            else:
                yield Difference(at, _shown(field, before), _shown(field, after))


def _shown(field: Any, value: Any) -> str:
    def show(item: Any) -> str:
        if hasattr(item, "DESCRIPTOR"):
            return str(text_format.MessageToString(item, as_one_line=True))
        if field.enum_type:
            return str(field.enum_type.values_by_number[item].name)
        if isinstance(item, bool):
            return str(item).lower()
        return f"{item:.6g}" if isinstance(item, float) else str(item)

    text = (", ".join(map(show, value)) if field.is_repeated else show(value)) or "none"
    return text if len(text) <= _MAX_CHARACTERS else "..." + text[3 - _MAX_CHARACTERS :]
