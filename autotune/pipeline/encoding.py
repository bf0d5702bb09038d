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

# What editors and shells save as. Left to choose among all code pages, charset-normalizer takes a
# short comment for a rare one. Where a few bytes read equally well in several, the first wins.
_UNICODE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_8"]
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "cp950"]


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
    """What the library can read is UTF-8, however odd its text, so that it keeps its bytes."""
    wide = b"\0" in raw
    if raw.startswith(codecs.BOM_UTF8) or (
        not wide and raw.decode(errors="ignore").encode() == raw
    ):
        return "utf_8"
    import charset_normalizer  # slow to import, and seldom needed

    # Pages of ASCII would drown the few comments that tell one code page from another.
    telling = raw if wide else b"".join(line for line in raw.splitlines(True) if not line.isascii())
    allowed = _UNICODE if wide else _CODE_PAGES
    best = min(
        charset_normalizer.from_bytes(telling, cp_isolation=allowed, preemptive_behaviour=False),
        key=lambda match: (round(match.chaos, 1), -match.coherence, allowed.index(match.encoding)),
        default=None,
    )
    return best.encoding if best else "utf_8"
