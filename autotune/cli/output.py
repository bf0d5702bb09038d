"""Prints every line of a command's output, and survives a stream that cannot be written."""

import contextlib
import dataclasses
import errno
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from autotune.core.text import printable

_failures: list[str] = []


def print_result(as_json: bool, document: object, lines: Iterable[str]) -> None:
    """Print a command's result: `document` as JSON, or else `lines` as text."""
    if as_json:
        lines = [json.dumps(document, indent=1, default=dataclasses.asdict)]
    for line in lines:
        write_line(line, sys.stdout)


def write_line(line: str, stream: TextIO | None) -> None:
    """Print one line. A failed write does not stop the job, whose results are on disk."""
    if stream is not None:
        encoding = stream.encoding or "utf-8"
        shown = printable(line).encode(encoding, "backslashreplace").decode(encoding)
        with _recording_failure(stream):
            print(shown, file=stream, flush=True)


def flush_output() -> str | None:
    """Flush both streams. Return the reason for the first write that failed, or None."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with _recording_failure(stream):
            stream.flush()
    return _failures[0] if _failures else None


@contextlib.contextmanager
def _recording_failure(stream: TextIO) -> Iterator[None]:
    """Record a failed write, unless a pipe or terminal closed, and discard all later writes."""
    try:
        yield
    except OSError as error:
        is_device = stat.S_ISCHR(os.fstat(stream.fileno()).st_mode)
        terminal_closed = error.errno == errno.EIO and is_device
        if not isinstance(error, BrokenPipeError) and not terminal_closed:
            name = "standard output" if stream is sys.stdout else "standard error"
            _failures.append(f"{name} cannot be written: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
