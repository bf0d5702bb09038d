"""The jobs that tell what only the trainer knows of itself and of a config's inputs."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import Event, Job


@dataclass(frozen=True)
class Describe(Job):
    """Hand over the config schema and the versions."""


@dataclass(frozen=True)
class Fetch(Job):
    """Copy the start of remote files, which only the trainer's file system can read."""

    pattern: str
    folder: str
    max_bytes: int


@dataclass(frozen=True)
class Description(Event):
    python_version: str
    tensorflow_version: str
    library_path: str
    descriptors_base64: str
    feature_extractors: dict[str, dict[str, list[str]]]  # by generation, then by family
    source_files: list[str]


@dataclass(frozen=True)
class Fetched(Event):
    remote: str
    local: str
    whole: bool
