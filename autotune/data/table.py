"""Reads a LevelDB table, which is the format of a checkpoint's index.

LevelDB's doc/table_format.md describes the layout. The model zoo's blocks are Snappy-compressed,
and those that TensorFlow writes today are not.
"""

import io
from collections.abc import Iterator

from autotune.core.units import MIB
from autotune.data.tfrecord import masked_crc

MAGIC = bytes.fromhex("57fb808b247547db")

_FOOTER_BYTES = 48
_SNAPPY = 1
_MAX_BLOCK_BYTES = 64 * MIB
_MAX_KEY_BYTES = 64 << 10


class Corrupt(Exception):
    """Reports a table that is cut off or fails a checksum."""


def items(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield every key with its value. Raises Corrupt for a damaged table."""
    if len(table) < _FOOTER_BYTES or not table.endswith(MAGIC):
        raise Corrupt
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _varint(footer), _varint(footer)  # Skip the position of the metadata block, which is empty.
    for _, handle in _entries(_block(table, footer)):
        yield from _entries(_block(table, io.BytesIO(handle)))


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise Corrupt


def _block(table: bytes, handle: io.BytesIO) -> bytes:
    """Read a block. A compression byte follows it, and then a checksum of both."""
    start, size = _varint(handle), _varint(handle)
    stored, checksum = table[start : start + size + 1], table[start + size + 1 : start + size + 5]
    if checksum != masked_crc(stored).to_bytes(4, "little"):
        raise Corrupt
    return _decompressed(stored[:-1]) if stored[-1] == _SNAPPY else stored[:-1]


def _decompressed(block: bytes) -> bytes:
    import cramjam  # imported late: few indexes are compressed, and every command loads this file

    try:
        if cramjam.snappy.decompress_raw_len(block) > _MAX_BLOCK_BYTES:
            raise Corrupt
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise Corrupt from error


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield a block's keys and values. Keys are prefix-compressed; restart offsets are skipped."""
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    if end < 0:
        raise Corrupt
    stream, key = io.BytesIO(block[:end]), b""
    while stream.tell() < end:
        shared, added, size = _varint(stream), _varint(stream), _varint(stream)
        if shared > len(key) or shared + added > _MAX_KEY_BYTES or added + size > end:
            raise Corrupt
        key = key[:shared] + stream.read(added)
        yield key, stream.read(size)
