"""Builds the command line that autotune suggests running next."""

import os
import shlex
from pathlib import Path

from autotune.runtime import limits


def command(words: list[str | Path], python: str | None, memory: limits.Request) -> str:
    """Return a shell command that uses the same trainer and device as the current one."""
    options = [*(["--python", python] if python else []), *(["--cpu"] if memory.cpu else [])]
    arguments = (_shortened(word) if isinstance(word, Path) else word for word in words)
    return shlex.join(["autotune", *arguments, *options])


def _shortened(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith(("..", "-")) else relative
