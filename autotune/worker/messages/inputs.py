"""Defines the jobs and events that ask the trainer about itself and about a config's inputs."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import Event, Job


@dataclass(frozen=True)
class Describe(Job):
    """Asks for the trainer's config schema and versions."""


@dataclass(frozen=True)
class Fetch(Job):
    """Asks for a local copy of the start of some remote files, which only TensorFlow can read."""

    pattern: str
    folder: str
    max_bytes: int


@dataclass(frozen=True)
class Build(Job):
    """Asks the trainer to build a config's parts, and to send Refused for each that fails."""

    config_path: str
    with_model: bool


@dataclass(frozen=True)
class Refused(Event):
    """Reports an error that the Object Detection API raised during a build."""

    path: list[str | int]  # of the block in the config
    error_type: str
    message: str
    choices: list[str]  # values that would work for the setting, if any are known
    feature_maps: int | None  # how many the feature extractor gave, if the traceback shows that


@dataclass(frozen=True)
class Listed(Event):
    """Reports that the remote file system has answered."""


@dataclass(frozen=True)
class Description(Event):
    """Answers a Describe job."""

    python_version: str
    tensorflow_version: str
    descriptors_base64: str
    feature_extractors: dict[str, dict[str, list[str]]]  # by generation, then by family
    source_files: list[str]


@dataclass(frozen=True)
class Fetched(Event):
    """Reports one local copy, and whether it holds the whole remote file."""

    remote: str
    local: str
    whole: bool
