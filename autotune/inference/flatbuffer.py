"""Read, edit and write FlatBuffers without generated code.

A table's fields are addressed by slot, which is their position in the schema, counted from 0.
A union takes two slots: one for the type of its value, and one for the value.
"""

import struct
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np

# TFLite needs its weights aligned to this many bytes.
_ALIGNMENT = 16


@dataclass(frozen=True)
class Node:
    """A table, vector or string at a byte position in an existing FlatBuffer."""

    data: bytearray
    position: int

    @staticmethod
    def root(data: bytearray) -> "Node":
        return Node(data, 0)._follow(0)

    def child(self, slot: int) -> "Node | None":
        """Return the table, vector or string in a field of this table, if the field is set."""
        field = self._field(slot)
        return self._follow(field) if field else None

    def children(self, slot: int) -> list["Node"]:
        """Return the tables of a vector field."""
        if not (vector := self.child(slot)):
            return []
        count = self._read("<I", vector.position)
        return [self._follow(vector.position + 4 * (1 + n)) for n in range(count)]

    def integer(self, slot: int) -> int:
        """Return a 32-bit field whose default is 0."""
        field = self._field(slot)
        return self._read("<I", field) if field else 0

    def content(self, slot: int, item_bytes: int = 1) -> bytes:
        """Return the bytes of a string or of a vector of numbers, or no bytes for an unset field."""
        if not (vector := self.child(slot)):
            return b""
        start = vector.position + 4
        return bytes(self.data[start : start + item_bytes * self._read("<I", vector.position)])

    def slot_count(self) -> int:
        vtable = self.position - self._read("<i", self.position)
        return (self._read("<H", vtable) - 4) // 2

    def replace(self, slot: int, content: bytes, item_bytes: int = 1) -> None:
        """Replace a string or a vector of numbers that is already set.

        The new value is appended to the buffer, so that nothing else has to move.
        """
        field = self._field(slot)
        if not field:
            raise ValueError(f"slot {slot} of the table at byte {self.position} is not set")
        self.data.extend(bytes(-(len(self.data) + 4) % _ALIGNMENT))
        struct.pack_into("<I", self.data, field, len(self.data) - field)
        self.data.extend(struct.pack("<I", len(content) // item_bytes) + content + b"\0")

    def _field(self, slot: int) -> int | None:
        offset = flatbuffers.Table(self.data, self.position).Offset(4 + 2 * slot)
        return self.position + offset if offset else None

    def _follow(self, position: int) -> "Node":
        return Node(self.data, position + self._read("<I", position))

    def _read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self.data, position)[0])


def build(root: dict[int, Any], identifier: bytes, existing: bytes = b"") -> bytes:
    """Serialise a table, given as a dict from slot to value.

    A value is another dict, a str, bytes, a NumPy scalar or array, a list of dicts or strs, or None
    to leave the field out. It may also be a `Node` of `existing`, which is included unchanged.
    """
    builder = flatbuffers.Builder(len(existing) + 4096)

    def add_bytes(content: bytes) -> int:
        builder.Prep(_ALIGNMENT, len(content))
        return int(builder.CreateByteVector(content))

    def add_table(fields: dict[int, Any]) -> int:
        scalars = {slot: value for slot, value in fields.items() if isinstance(value, np.integer)}
        offsets = {
            slot: add(value)
            for slot, value in fields.items()
            if value is not None and slot not in scalars
        }
        builder.StartObject(max(fields, default=-1) + 1)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, value in scalars.items():
            prepend = builder.PrependUint8Slot if value.nbytes == 1 else builder.PrependUint32Slot
            prepend(slot, int(value), 0)
        return int(builder.EndObject())

    def add(value: Any) -> int:
        """Return the value's offset, which the builder counts from the end of the buffer."""
        match value:
            case Node():
                return existing_start - value.position
            case dict():
                return add_table(value)
            case bytes():
                return add_bytes(value)
            case str():
                return int(builder.CreateString(value))
            case np.ndarray():
                return int(builder.CreateNumpyVector(value))
        offsets = [add(item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    existing_start = add_bytes(existing) - 4  # The first four bytes hold the vector's length.
    builder.Finish(add(root), identifier)
    return bytes(builder.Output())
