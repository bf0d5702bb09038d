"""The TFRecord framing: a length, its checksum, the record, its checksum."""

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


class FramingError(Exception):
    """The file cannot be read past this record."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class NotRecords(FramingError):
    pass


class Truncated(FramingError):
    pass


@dataclass(frozen=True, slots=True)
class Frame:
    """Where a record stands. `offset` is that of its data."""

    file: Path
    index: int
    offset: int
    size: int


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frames(path: Path, file: BinaryIO) -> Iterator[Frame]:
    """Hop from header to header. A length is believed only once it has passed every check."""
    file_size = os.fstat(file.fileno()).st_size
    position = index = 0
    while position < file_size:
        file.seek(position)
        header = file.read(_HEADER.size)
        size, checksum = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        cut_short = len(header) < _HEADER.size and index > 0
        if not cut_short and checksum != masked_crc(header[:8]):
            if not index:
                raise NotRecords(
                    "this is not a TFRecord file, or its first bytes are corrupt. Check the path",
                    index,
                )
            raise FramingError(
                "the file is corrupt here: a record's length fails its checksum. Copy or write it again",
                index,
            )
        end = position + size + FRAMING_BYTES
        if cut_short or end > file_size:
            raise Truncated(
                "the file is truncated inside this record. Copy it again, or close the "
                "TFRecordWriter that made it",
                index,
            )
        if size > MAX_RECORD_BYTES:
            raise FramingError(
                f"this record has {format_size(size)}, over the limit of "
                f"{format_size(MAX_RECORD_BYTES)}. Store the image smaller, and masks as PNG",
                index,
            )
        yield Frame(path, index, position + _HEADER.size, size)
        position, index = end, index + 1


def read(file: BinaryIO, frame: Frame) -> bytes | None:
    """None if the record fails its checksum."""
    file.seek(frame.offset)
    data = file.read(frame.size)
    return data if file.read(_FOOTER.size) == _FOOTER.pack(masked_crc(data)) else None


def framed(frame: Frame) -> bytes:
    """A file of this one record."""
    with frame.file.open("rb") as file:
        file.seek(frame.offset - _HEADER.size)
        return file.read(frame.size + FRAMING_BYTES)


def records(path: Path) -> Iterator[bytes]:
    """The records that can be read, for a caller that leaves faults to the scan."""
    with path.open("rb") as file:
        try:
            yield from filter(None, (read(file, frame) for frame in frames(path, file)))
        except FramingError:
            return


def write(file: BinaryIO, data: bytes) -> None:
    length = struct.pack("<Q", len(data))
    file.writelines(
        (length, _FOOTER.pack(masked_crc(length)), data, _FOOTER.pack(masked_crc(data)))
    )
