"""What the driver and a worker say to each other: one JSON object per line.

A job goes in on standard input. Events come back, and the last event of every job is `Done` or
`Failed`. This is the only worker module that the driver imports.
"""

from __future__ import annotations

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any, Union

TF1_VARIABLE = "AUTOTUNE_TF1"  # set in the environment of a worker for a TF1 config

# Jobs


@dataclass(frozen=True)
class Describe:
    """Hand over the config schema and the versions."""


@dataclass(frozen=True)
class Fetch:
    """Copy the start of remote files, which only the trainer's file system can read."""

    pattern: str
    folder: str
    max_bytes: int


@dataclass(frozen=True)
class WorstCase:
    """Records to meet early: those in `path`, one after every `spacing` of the usual ones."""

    path: str
    records: int
    spacing: int


@dataclass(frozen=True)
class Probe:
    """Train a config from its initial weights, or from `resume_from`, up to `until_step`.

    The rate rises for `warmup_steps` and is then held, except for Keras's `decay`.
    """

    config_path: str
    seed: int
    learning_rate: float
    epsilon: float | None
    decay: float
    warmup_steps: int
    until_step: int
    max_train_seconds: float
    explosion_factor: float
    resume_from: str | None = None
    save_to: str | None = None
    detections_path: str | None = None
    max_held_out_images: int = 0
    worst_case: WorstCase | None = None


@dataclass(frozen=True)
class Train:
    """Run the library's own loop, and save a checkpoint when it ends or either time is up.

    `max_train_seconds` count from the first step, and `max_seconds` from the start of the job.
    """

    config_path: str
    model_dir: str
    steps: int
    max_steps_per_call: int
    explosion_factor: float
    max_train_seconds: float = math.inf
    max_seconds: float = math.inf
    worst_case: WorstCase | None = None


@dataclass(frozen=True)
class Evaluate:
    """Run the library's own evaluation of the latest checkpoint, on one in `every` records."""

    config_path: str
    model_dir: str
    every: int = 1


# Events


@dataclass(frozen=True)
class Ready:
    """TensorFlow and the library are imported."""

    gpu_count: int


@dataclass(frozen=True)
class Description:
    python_version: str
    tensorflow_version: str
    library_path: str
    descriptors_base64: str
    feature_extractors: dict[str, dict[str, list[str]]]  # by generation, then by family
    source_files: list[str]


@dataclass(frozen=True)
class Fetched:
    remote: str
    local: str
    whole: bool


@dataclass(frozen=True)
class Built:
    """The model stands, and has not yet run a training step."""

    restored_variables: int | None
    weight_bytes: int | None = None
    inherited_steps: int | None = None


@dataclass(frozen=True)
class Resumed:
    step: int


@dataclass(frozen=True)
class Step:
    """`seconds` were spent since the last `Step`, and `input_seconds` of them on waiting for data."""

    step: int
    loss: float
    seconds: float
    input_seconds: float | None = None


@dataclass(frozen=True)
class Trained:
    """The training steps are over. What follows is evaluation, whose memory counts apart."""

    peak_gpu_bytes: int | None


@dataclass(frozen=True)
class Done:
    divergence: str | None = None
    checkpoint: str | None = None
    ap: float | None = None
    ap50: float | None = None


@dataclass(frozen=True)
class Failed:
    error_type: str
    message: str


Job = Union[Describe, Fetch, Probe, Train, Evaluate]
Event = Union[Ready, Description, Fetched, Built, Resumed, Step, Trained, Done, Failed]

_TYPES = {kind.__name__: kind for kind in Job.__args__ + Event.__args__}  # type: ignore[attr-defined]


def encode(message: Job | Event) -> bytes:
    fields = {"type": type(message).__name__, **dataclasses.asdict(message)}
    return json.dumps(fields).encode() + b"\n"


def decode(line: bytes) -> Any:
    """The message on a line, or None for anything else, such as a start-up script's greeting."""
    try:
        fields = json.loads(line)
        if fields.get("worst_case"):
            fields["worst_case"] = WorstCase(**fields["worst_case"])
        return _TYPES[fields.pop("type")](**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
