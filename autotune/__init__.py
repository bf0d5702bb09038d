"""Tunes a TensorFlow Object Detection API `pipeline.config` to the machine that it runs on.

The command line and the names in `__all__` are public. Every module in this package is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from autotune.core.errors import AutotuneError, InputError

if TYPE_CHECKING:
    from autotune.study.api import Options, Run, tune

__all__ = ["AutotuneError", "InputError", "Options", "Run", "tune"]


def __getattr__(name: str) -> Any:
    """The search is imported on first use, so that `autotune --help` answers at once."""
    if name in __all__:
        return getattr(importlib.import_module("autotune.study.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
