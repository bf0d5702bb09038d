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
class Build(Job):
    """Build a config's parts. Each that the library refuses is an event, and the job goes on."""

    config_path: str
    with_model: bool


@dataclass(frozen=True)
class Refused(Event):
    path: list[str | int]  # of the block in the config
    error_type: str
    message: str
    choices: list[str]
    feature_maps: int | None


@dataclass(frozen=True)
class Listed(Event):
    """The remote file system has answered."""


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
