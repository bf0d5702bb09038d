"""Read a text file however it was saved. The library itself reads plain UTF-8 alone."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.units import MIB, format_size

# The largest config in the model zoo has 10 KiB, and a label map of 20,000 classes about 1.5 MiB.
MAX_CONFIG_BYTES = 1 * MIB
MAX_LABEL_MAP_BYTES = 4 * MIB

LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = "this is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it"

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32", "UTF-32"),
    (codecs.BOM_UTF32_BE, "utf-32", "UTF-32"),
    (codecs.BOM_UTF16_LE, "utf-16", "UTF-16"),
    (codecs.BOM_UTF16_BE, "utf-16", "UTF-16"),
)


@dataclass(frozen=True)
class Decoded:
    text: str
    saved_as: str | None  # None for a file that the library can read as it is


def read_text(path: Path, max_bytes: int) -> Decoded:
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError.of(f"cannot be read: {error.strerror}. Check the path", path) from error
    if len(raw) > max_bytes:
        limit = format_size(max_bytes)
        raise InputError.of(
            f"is over the limit of {limit} for such a file. Is it the right one?", path
        )
    if raw.startswith(LFS_POINTER):
        raise InputError.of(LFS_ADVICE, path)
    decoded = decode(raw)
    if "\0" in decoded.text:
        raise InputError.of("is a binary file, where text is expected. Is it the right one?", path)
    return decoded


def decode(raw: bytes) -> Decoded:
    decoded = _decode_characters(raw)
    if "\r" in decoded.text.rstrip() and "\n" not in decoded.text.rstrip():
        return Decoded(decoded.text.replace("\r", "\n"), "text with bare CR line endings")
    return decoded


def _decode_characters(raw: bytes) -> Decoded:
    for mark, codec, name in _BYTE_ORDER_MARKS:
        if raw.startswith(mark):
            return Decoded(raw.decode(codec, errors="replace"), name)
    for codec, high_bytes in (("utf-16-le", raw[1:200:2]), ("utf-16-be", raw[0:200:2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return Decoded(raw.decode(codec, errors="replace"), "UTF-16")
    body = raw.removeprefix(codecs.BOM_UTF8)
    try:
        return Decoded(body.decode(), None if body == raw else "UTF-8 with a byte order mark")
    except UnicodeDecodeError:
        return Decoded("".join(map(_decode_line, body.splitlines(True))), "a legacy code page")


def _decode_line(line: bytes) -> str:
    """Latin-1 gives every byte a character, so a comment in any code page can be recovered."""
    for codec in ("utf-8", "cp1252"):
        try:
            return line.decode(codec)
        except UnicodeDecodeError:
            continue
    return line.decode("latin-1")
