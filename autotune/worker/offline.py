"""Blocks downloads while a model is built. Keras downloads weights through urllib."""

from __future__ import annotations

import urllib.request
from typing import Any
from unittest import mock


class WouldDownload(BaseException):
    """Reports a blocked download. It is a BaseException so that Keras does not catch it."""


def _refuse(*_args: object, **_kwargs: object) -> None:
    raise WouldDownload("building this model would download weights")


def no_downloads() -> Any:
    """Return a context manager in which opening any URL raises WouldDownload."""
    return mock.patch.object(urllib.request.OpenerDirector, "open", _refuse)
