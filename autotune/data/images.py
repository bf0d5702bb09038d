"""Tells whether TensorFlow can decode an image, usually without decoding it.

Decoding runs at only about 20 MB/s. A file with a valid structure is assumed to be fine, so damage
inside a JPEG that leaves its markers intact goes unnoticed.
"""

import io
import re
import struct
import warnings
import zlib

from PIL import Image

# TensorFlow refuses a JPEG if its height x width x 3 channels is 2^29 or more.
MAX_PIXELS = (1 << 29) // 3

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_JPEG_FRAMES = {0xC0, 0xC1, 0xC2}
_JPEG_HUFFMAN, _JPEG_SCAN, _JPEG_END, _JPEG_QUANTIZATION = 0xC4, 0xDA, 0xD9, 0xDB
_JPEG_OPTIONAL = {0xDD, 0xFE, *range(0xE0, 0xF0)}  # restart interval, comment, application data
_JPEG_SEGMENTS = {*_JPEG_FRAMES, _JPEG_HUFFMAN, _JPEG_SCAN, _JPEG_QUANTIZATION, *_JPEG_OPTIONAL}
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
DECODING_ERRORS = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)


class Undecodable(Exception):
    """Reports an unusable image. Its message completes the sentence "the image ..."."""


def dimensions(data: bytes) -> tuple[int, int]:
    """Return the height and width, or raise Undecodable. Like the trainer, ignore EXIF rotation."""
    if data.startswith(b"\xff\xd8\xff"):
        size = _well_formed_jpeg(data) or _decoded(data)
    elif data.startswith(_PNG_MAGIC):
        size = _png(data)
    else:
        size = _decoded(data)
    if not all(size):
        raise Undecodable("has a height or width of zero")
    if size[0] * size[1] > MAX_PIXELS:
        raise Undecodable("has more pixels than TensorFlow will decode")
    return size


def is_blank(data: bytes) -> bool:
    """Tell whether an image is entirely black. Returns False if it cannot be decoded."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
            return image.convert("RGB").getbbox() is None
    except DECODING_ERRORS:
        return False


def _well_formed_jpeg(data: bytes) -> tuple[int, int] | None:
    """Return a JPEG's size if all its segments are in order, and otherwise None."""
    position, size = 2, None
    seen: set[int] = set()
    while data[position : position + 1] == b"\xff" and position + 2 <= len(data):
        marker = data[position + 1]
        if marker == _JPEG_END:
            return size if {_JPEG_SCAN, _JPEG_QUANTIZATION} <= seen else None
        if marker not in _JPEG_SEGMENTS or position + 10 > len(data):
            return None
        seen.add(marker)
        if marker in _JPEG_FRAMES:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, position + 4)
            if size or bits != 8 or not height or not width or channels not in (1, 3, 4):
                return None
            size = height, width
        position += 2 + (data[position + 2] << 8 | data[position + 3])
        if marker == _JPEG_SCAN:
            following = _JPEG_MARKER.search(data, position)
            position = following.start() if following else len(data)
    return None


def _png(data: bytes) -> tuple[int, int]:
    view, position, seen = memoryview(data), len(_PNG_MAGIC), set()
    while position + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        critical = kind[:1].isupper()
        if critical and data[end : end + 4] != zlib.crc32(view[position + 4 : end]).to_bytes(4):
            break
        seen.add(kind)
        if kind == b"IEND" and {b"IHDR", b"IDAT"} <= seen:
            width, height = struct.unpack_from(">II", data, 16)
            return height, width
        position = end + 4
    raise Undecodable("is a PNG that is cut off or corrupt")


def _decoded(data: bytes) -> tuple[int, int]:
    if not data:
        raise Undecodable("is missing: `image/encoded` is empty")
    kind = None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
            kind = "JPEG" if image.format == "MPO" else image.format
            if kind not in ("JPEG", "BMP") or (kind == "BMP" and image.mode == "1"):
                raise Undecodable(f"is a {kind} file, which the trainer cannot decode")
            image.load()
            return image.height, image.width
    except DECODING_ERRORS as error:
        if kind or data.startswith(b"\xff\xd8"):
            raise Undecodable(f"is a {kind or 'JPEG'} that is cut off or corrupt") from error
        raise Undecodable("is not an image in any format that the trainer can decode") from error
