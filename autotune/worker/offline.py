"""Stop whatever would fetch weights while a model is built. Keras fetches through urllib."""

from __future__ import annotations

import urllib.request
from typing import Any
from unittest import mock


class WouldDownload(BaseException):
    """Not an Exception, so that no library's handler takes it for a failed download."""


def _refuse(*_args: object, **_kwargs: object) -> None:
    raise WouldDownload("it would download weights")


def no_downloads() -> Any:
    return mock.patch.object(urllib.request.OpenerDirector, "open", _refuse)
