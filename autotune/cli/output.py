"""Every line that a command prints goes through here."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import TextIO

from autotune.core.text import printable

_failures: list[str] = []


def write_line(line: str, stream: TextIO | None) -> None:
    """A stream that fails does not stop the job, whose results are on disk. `lost` tells of it."""
    if stream is not None:
        encoding = stream.encoding or "utf-8"
        shown = printable(line).encode(encoding, "backslashreplace").decode(encoding)
        with _noting_failure(stream):
            print(shown, file=stream, flush=True)


def lost() -> str | None:
    """At the end of a command: why some of its output was not written."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with _noting_failure(stream):
            stream.flush()
    return _failures[0] if _failures else None


@contextlib.contextmanager
def _noting_failure(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_device = stat.S_ISCHR(os.fstat(stream.fileno()).st_mode)
        hung_up = error.errno == errno.EIO and is_device  # a terminal's way to close its pipe
        if not isinstance(error, BrokenPipeError) and not hung_up:
            name = "standard output" if stream is sys.stdout else "standard error"
            _failures.append(f"{name} cannot be written: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
