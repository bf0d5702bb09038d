"""Reads text files in any common encoding. The Object Detection API itself reads only UTF-8."""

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

# These are the encodings that editors and shells use. Given all code pages, charset-normalizer
# often picks a rare one for a short comment. The earlier entry wins a tie.
_UNICODE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_8"]
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "cp950"]


@dataclass(frozen=True)
class Decoded:
    """Holds a file's text, and says how the file was saved."""

    text: str
    saved_as: str | None  # the encoding in words, or None for plain UTF-8


def read_text(path: Path, max_bytes: int) -> Decoded:
    """Read a text file. Raises InputError if it is missing, too large or not text."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError.of(f"cannot be read: {error.strerror}. Check the path", path) from error
    if len(raw) > max_bytes:
        limit = format_size(max_bytes)
        raise InputError.of(f"is over the limit of {limit} for such a file. Check the path", path)
    if raw.startswith(LFS_POINTER):
        raise InputError.of(LFS_ADVICE, path)
    decoded = decode(raw)
    if "\0" in decoded.text:
        raise InputError.of("is a binary file, where text is expected. Check the path", path)
    return decoded


def decode(raw: bytes) -> Decoded:
    """Decode bytes, removing a byte order mark and converting bare CR line endings."""
    codec = codec_of(raw)
    text = raw.decode(codec, errors="replace").removeprefix("\N{BYTE ORDER MARK}")
    if "\r" in text.rstrip() and "\n" not in text.rstrip():
        return Decoded(text.replace("\r", "\n"), "text with bare CR line endings")
    if text.encode() == raw:
        return Decoded(text, None)
    if raw.startswith(codecs.BOM_UTF8):
        return Decoded(text, "UTF-8 with a byte order mark")
    wide = codec.startswith(("utf_16", "utf_32"))
    return Decoded(text, f"UTF-{codec[4:6]}" if wide else "a legacy code page")


def codec_of(raw: bytes) -> str:
    """Guess the encoding. Valid UTF-8 is always read as UTF-8, so that its bytes are preserved."""
    wide = b"\0" in raw
    if raw.startswith(codecs.BOM_UTF8) or (
        not wide and raw.decode(errors="ignore").encode() == raw
    ):
        return "utf_8"
    import charset_normalizer  # slow to import, and seldom needed

    # Only lines with non-ASCII characters distinguish one code page from another.
    sample = raw if wide else b"".join(line for line in raw.splitlines(True) if not line.isascii())
    allowed = _UNICODE if wide else _CODE_PAGES
    best = min(
        charset_normalizer.from_bytes(sample, cp_isolation=allowed, preemptive_behaviour=False),
        key=lambda match: (round(match.chaos, 1), -match.coherence, allowed.index(match.encoding)),
        default=None,
    )
    return best.encoding if best else "utf_8"
