"""Reads a log in constant memory, even if it is gzipped, in UTF-16, coloured or has huge lines."""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator

from autotune.pipeline import encoding

_BLOCK_BYTES = 1 << 16
_WINDOW_BYTES, _OVERLAP_BYTES = 4000, 600  # A longer line is read in overlapping windows.
_COLOURS = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_MAX_CONTROL_SHARE = 0.04  # of a text's bytes. In compressed data, 9% are control characters.

Batch = tuple[Iterable[int], list[bytes]]  # line numbers, and those lines in UTF-8


class LogReader:
    """Decompresses and decodes a stream. `head` holds its first block of bytes."""

    def __init__(self, stream: io.BufferedReader) -> None:
        zipped = stream.peek(2).startswith(b"\x1f\x8b")
        self._stream: io.BufferedIOBase = gzip.GzipFile(fileobj=stream) if zipped else stream
        self.cut_off = False  # whether a gzip file ends early or is damaged
        self.head = self._block()

    @property
    def is_binary(self) -> bool:
        controls = len(self.head) - len(self.head.translate(None, _CONTROLS))
        return controls > max(8, _MAX_CONTROL_SHARE * len(self.head))

    def _block(self) -> bytes:
        block = b""
        try:
            while not self.cut_off and (more := self._stream.read1(_BLOCK_BYTES - len(block))):
                block += more
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.cut_off = True
        return block

    def texts(self) -> Iterator[str]:
        """Yield the text in pieces, with its line endings made \\n."""
        # Hide from `codec_of` the NULs that truncating an open log leaves, and a split character.
        sample = re.sub(rb"\0{8,}", b"", self.head)
        codec = encoding.codec_of(sample if b"\0" in sample else sample.rpartition(b"\n")[0])
        decoder = codecs.getincrementaldecoder(codec)("replace")
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        block = self.head.removeprefix(codecs.BOM_UTF8)
        while block:
            yield newlines.decode(decoder.decode(block).replace("\0", ""))
            block = self._block()
        yield newlines.decode("", final=True)


def batches(texts: Iterable[str]) -> Iterator[Batch]:
    """Split a text that comes in pieces into batches of numbered lines, without colour codes."""
    number, partial = 1, b""
    for text in texts:
        block = partial + text.replace("\N{NO-BREAK SPACE}", " ").encode(errors="replace")
        *lines, partial = _COLOURS.sub(b"", block).split(b"\n")
        if max(map(len, lines), default=0) <= _WINDOW_BYTES:
            yield range(number, number + len(lines)), lines
        else:
            for n, line in enumerate(lines, number):
                yield itertools.repeat(n), _windows(line)
        number += len(lines)
        *full, partial = _windows(partial)
        yield itertools.repeat(number), full
    yield [number], [partial]


def _windows(line: bytes) -> list[bytes]:
    starts = range(0, max(1, len(line) - _OVERLAP_BYTES), _WINDOW_BYTES - _OVERLAP_BYTES)
    return [line[start : start + _WINDOW_BYTES] for start in starts]
