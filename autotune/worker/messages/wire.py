"""Jobs and events as lines of JSON."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    """From the driver to a worker."""


@dataclass(frozen=True)
class Event:
    """From a worker to the driver."""


@dataclass(frozen=True)
class WorstCase:
    """Records to meet early: those in `path`, one after every `spacing` of the usual ones."""

    path: str
    records: int
    spacing: int


def encode(message: Job | Event) -> bytes:
    fields = {"type": type(message).__name__, **dataclasses.asdict(message)}
    return json.dumps(fields).encode() + b"\n"


def decode(line: bytes) -> Any:
    """The message on a line, or None for anything else, such as a start-up script's greeting."""
    kinds = {kind.__name__: kind for kind in (*Job.__subclasses__(), *Event.__subclasses__())}
    try:
        fields = json.loads(line)
        if fields.get("worst_case"):
            fields["worst_case"] = WorstCase(**fields["worst_case"])
        return kinds[fields.pop("type")](**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
