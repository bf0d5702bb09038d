"""Encodes jobs and events as lines of JSON, and decodes them."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, Callable


@dataclass(frozen=True)
class Job:
    """A message from the driver to a worker."""


@dataclass(frozen=True)
class Event:
    """A message from a worker to the driver."""


Emit = Callable[[Event], None]  # sends an event to the driver


@dataclass(frozen=True)
class WorstCase:
    """The training records that need the most memory, which a job mixes into its input."""

    path: str  # a TFRecord file
    records: int  # how many the file holds
    spacing: int  # how many ordinary records are read before each worst-case record


def encode(message: Job | Event) -> bytes:
    fields = {"type": type(message).__name__, **dataclasses.asdict(message)}
    return json.dumps(fields).encode() + b"\n"


def decode(line: bytes) -> Any:
    """Return the message on a line, or None for anything else, such as a start-up script's output."""
    kinds = {kind.__name__: kind for kind in (*Job.__subclasses__(), *Event.__subclasses__())}
    try:
        fields = json.loads(line)
        if fields.get("worst_case"):
            fields["worst_case"] = WorstCase(**fields["worst_case"])
        return kinds[fields.pop("type")](**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
