"""The jobs that describe the trainer (the TensorFlow install), fetch files and check a config."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import Event, Job


@dataclass(frozen=True)
class Describe(Job):
    """Asks for the trainer's config schema and versions."""


@dataclass(frozen=True)
class Fetch(Job):
    """Asks for local copies of the first bytes of remote files, which only TensorFlow can read."""

    pattern: str  # a glob, such as gs://bucket/train-*
    folder: str  # where the copies go
    max_bytes: int  # for all the copies together


@dataclass(frozen=True)
class Build(Job):
    """Asks the trainer to build a config's parts, and to send Refused for each that fails."""

    config_path: str
    with_model: bool  # False builds only the evaluators, the optimizer and the augmentations


@dataclass(frozen=True)
class Refused(Event):
    """Reports an error that the Object Detection API raised during a build."""

    path: list[str | int]  # the field names and list indices that lead to the config's block
    error_type: str
    message: str
    choices: list[str]  # values that would work for the setting, if any are known
    feature_maps: int | None  # the feature extractor's number of maps, if the traceback shows it


@dataclass(frozen=True)
class Listed(Event):
    """Reports that a Fetch job has listed the remote files, so the server is reachable."""


@dataclass(frozen=True)
class Description(Event):
    """Answers a Describe job."""

    python_version: str
    tensorflow_version: str
    descriptors_base64: str  # a FileDescriptorSet of the config's and the label map's protos
    feature_extractors: dict[str, dict[str, list[str]]]  # by "tf1" or "tf2", then "ssd" and so on
    source_files: list[str]  # if one of these changes, a cached description is out of date


@dataclass(frozen=True)
class Fetched(Event):
    """Reports one local copy. `whole` is False if it is truncated or the job skipped any file."""

    remote: str
    local: str
    whole: bool
