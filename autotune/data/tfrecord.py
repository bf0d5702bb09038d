"""Reads and writes TFRecord files. Each record is a length and its data, each with a checksum."""

import contextlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from autotune.core.units import MIB, format_size

# A 50-megapixel photo takes about 20 MiB, and twenty uncompressed masks of a 1080p image 160 MiB.
MAX_RECORD_BYTES = 512 * MIB

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
FRAMING_BYTES = _HEADER.size + _FOOTER.size
_NOT_RECORDS = "this is not a TFRecord file, or its first bytes are corrupt. Check the path"


class FramingError(Exception):
    """Reports that the record at `index`, and all those after it, cannot be read."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class NotRecords(FramingError):
    """Reports a file that does not even start with a record."""


class Truncated(FramingError):
    """Reports a file that ends inside a record."""


@dataclass(frozen=True, slots=True)
class Frame:
    """Locates a record in a file: its index from 0, and its data's offset and size in bytes."""

    file: Path
    index: int
    offset: int
    size: int


def masked_crc(data: bytes) -> int:
    """Return the CRC-32C checksum in the rotated form that TensorFlow and LevelDB store."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frames(path: Path, file: BinaryIO) -> Iterator[Frame]:
    """Locate each record by reading only the headers. Raises FramingError at a bad one."""
    file_size = os.fstat(file.fileno()).st_size
    position = index = 0
    while position < file_size:
        file.seek(position)
        header = file.read(_HEADER.size)
        size, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        cut_short = len(header) < _HEADER.size and index > 0
        if not cut_short and checksum != masked_crc(header[:8]):
            if not index:
                raise NotRecords(_NOT_RECORDS, index)
            message = "the file is corrupt here: a record's length fails its checksum. Copy or write it again"
            raise FramingError(message, index)
        end = position + size + FRAMING_BYTES
        if cut_short or end > file_size:
            message = "the file is truncated inside this record. Copy it again, or close the TFRecordWriter that made it"
            raise Truncated(message, index)
        if size > MAX_RECORD_BYTES:
            message = f"this record takes {format_size(size)}, over the limit of {format_size(MAX_RECORD_BYTES)}. Scale the image down, and store masks as PNG"
            raise FramingError(message, index)
        yield Frame(path, index, position + _HEADER.size, size)
        position, index = end, index + 1


def read(file: BinaryIO, frame: Frame) -> bytes | None:
    """Return a record's data, or None if it fails its checksum."""
    file.seek(frame.offset)
    data = file.read(frame.size)
    return data if file.read(_FOOTER.size) == _FOOTER.pack(masked_crc(data)) else None


def framed(frame: Frame) -> bytes:
    """Return the contents of a TFRecord file that holds only this record."""
    with frame.file.open("rb") as file:
        file.seek(frame.offset - _HEADER.size)
        return file.read(frame.size + FRAMING_BYTES)


def records(path: Path) -> Iterator[bytes]:
    """Yield the readable records, and silently skip damaged ones, which `scan` reports."""
    with path.open("rb") as file, contextlib.suppress(FramingError):
        yield from filter(None, (read(file, frame) for frame in frames(path, file)))


def write(file: BinaryIO, data: bytes) -> None:
    """Append one record to a file."""
    length = struct.pack("<Q", len(data))
    for part in (length, data):
        file.writelines((part, _FOOTER.pack(masked_crc(part))))
