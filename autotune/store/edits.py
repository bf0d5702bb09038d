"""A config that we wrote may have been edited since. It is then the user's, and is never lost."""

import hashlib
import itertools
from pathlib import Path

from autotune.core.finding import Finding, Severity


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def set_aside(path: Path) -> Path:
    """Gives its new name."""
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def set_aside_finding(path: Path, kept: Path) -> Finding:
    message = f"this had been edited since autotune wrote it. The edited file is now {kept.name}"
    return Finding(Severity.WARNING, message, str(path))
