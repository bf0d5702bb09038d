"""Classifies a job's failure. The worker does this, because only it has the traceback."""

from __future__ import annotations

import errno
import os
import re
import traceback
from dataclasses import dataclass
from enum import Enum

from .wire import Event

# A long message is cut to this many characters from each end, as either end may name the cause.
_MAX_CHARACTERS = 10_000
_OUT_OF_MEMORY = re.compile(
    "OOM when allocating|failed to allocate memory|_ALLOC_FAILED|Dst tensor is not initialized"
    # A convolution that finds no room for its workspace says only that it found no algorithm.
    "|No algorithm worked|Failed to get convolution algorithm|failed to allocate the scratch space"
    "|CUDA_ERROR_OUT_OF_MEMORY|Out of memory while trying to allocate"
)
_ON_THE_HOST = re.compile(r"(?i)device:CPU:\d+ by allocator|pinned host memory|_host_bfc")
_NOT_FINITE = re.compile("(?i)is inf or nan|Nan in summary histogram|Tensor had (NaN|Inf) values")
# The errors with which TensorFlow's ops, and Python code, reject a config, record or checkpoint.
_REFUSED_BY_AN_OP = ("InvalidArgumentError", "DataLossError", "NotFoundError")
_REFUSED = ("ValueError", "ParseError", "NotImplementedError", "AssertionError")


class Cause(str, Enum):
    """The kind of error that ended a job."""

    HOST_MEMORY = "host_memory"
    DEVICE_MEMORY = "device_memory"  # this means host memory if there is no GPU
    DISK_FULL = "disk_full"
    NOT_FINITE = "not_finite"
    REFUSED = "refused"  # the config, a record or a checkpoint was rejected
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Failed(Event):
    """A job raised an error. If `cause` is not given, it is inferred from the type and message."""

    error_type: str
    message: str
    cause: Cause | None = None

    def __post_init__(self) -> None:
        cause = self.cause or _cause(self.error_type, self.message, from_api=True)
        object.__setattr__(self, "cause", Cause(cause))

    @classmethod
    def of(cls, error: BaseException) -> Failed:
        name, text = type(error).__name__, str(error)
        cause = _cause(name, text, _from_api(error))
        if len(text) > 2 * _MAX_CHARACTERS:
            middle = _allocation_line(text) or ""
            text = "\n...\n".join((text[:_MAX_CHARACTERS], middle, text[-_MAX_CHARACTERS:]))
        return cls(name, text, cause)

    @property
    def allocation_line(self) -> str | None:
        """The line of the message that says what could not be allocated."""
        return _allocation_line(self.message)


def _allocation_line(message: str) -> str | None:
    lines = filter(_OUT_OF_MEMORY.search, message.splitlines())
    return next((line.strip()[:_MAX_CHARACTERS] for line in lines), None)


def _from_api(error: BaseException) -> bool:
    """Whether the error came from the Object Detection API or from restoring a checkpoint."""
    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    return (
        str(error).startswith("Restoring from checkpoint")
        or any("object_detection" in name.split(os.sep) for name in files)
        or (error.__cause__ is not None and _from_api(error.__cause__))
    )


def _cause(error_type: str, message: str, from_api: bool) -> Cause:
    # TensorFlow raises ResourceExhaustedError for a full disk too, so check for that first.
    if any(os.strerror(number) in message for number in (errno.ENOSPC, errno.EDQUOT)):
        return Cause.DISK_FULL
    exhausted = error_type == "ResourceExhaustedError" and "open files" not in message
    if error_type == "MemoryError" or "bad_alloc" in message:
        return Cause.HOST_MEMORY
    if exhausted or _OUT_OF_MEMORY.search(message):
        return Cause.HOST_MEMORY if _ON_THE_HOST.search(message) else Cause.DEVICE_MEMORY
    if _NOT_FINITE.search(message):
        return Cause.NOT_FINITE
    refused = error_type in _REFUSED_BY_AN_OP or (from_api and error_type in _REFUSED)
    return Cause.REFUSED if refused else Cause.UNKNOWN
