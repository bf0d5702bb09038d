"""The jobs that train a model with the library's own loop, and use it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from .wire import Event, Job, WorstCase

# In a supervised training's `exchange_dir`.
STOP_FILE = "stop"
DETECTIONS_FILE = "detections.npz"

# The forms that a trained model has.
CHECKPOINT = "checkpoint"
SAVED_MODEL = "saved-model"
TFLITE = "tflite"


@dataclass(frozen=True)
class Train(Job):
    """Run the library's own loop, and save a checkpoint when it ends or either time is up.

    `max_train_seconds` count from the first step, and `max_seconds` from the start of the job.

    With an `exchange_dir` the training is supervised, and the fields after it apply. It reports
    each checkpoint, and saves and stops once STOP_FILE is there. It scores the held-out set every
    `score_every` steps: never for 0, and as often as time allows for None.
    """

    config_path: str
    model_dir: str
    steps: int
    max_steps_per_call: int
    explosion_factor: float
    max_train_seconds: float = math.inf
    max_seconds: float = math.inf
    worst_case: WorstCase | None = None
    exchange_dir: str | None = None
    resume_from: str | None = None
    save_every_seconds: float = math.inf
    score_every: int | None = 0
    held_out_batches: float = 0.0  # its images, in training batches


@dataclass(frozen=True)
class Evaluate(Job):
    """Run the library's own evaluation, on one in `every` records. By default, of the latest checkpoint."""

    config_path: str
    model_dir: str
    every: int = 1
    checkpoint: str | None = None


@dataclass(frozen=True)
class Load(Job):
    """Load the model that later jobs run. A checkpoint needs its config, and TFLite its `interface`."""

    form: str
    path: str
    config_path: str | None = None
    interface: dict[str, Any] | None = None


@dataclass(frozen=True)
class DetectHeldOut(Job):
    """Run the loaded model over a config's held-out records, and write a detections file."""

    config_path: str
    detections_path: str


@dataclass(frozen=True)
class DetectPhoto(Job):
    """Run the loaded model on the RGB pixels in a .npy file."""

    pixels_path: str


@dataclass(frozen=True)
class Export(Job):
    """Write the loaded checkpoint into `folder`, by the library's exporter."""

    config_path: str
    folder: str
    form: str
    quantize: str | None = None


@dataclass(frozen=True)
class Resumed(Event):
    step: int


@dataclass(frozen=True)
class Saved(Event):
    step: int
    prefix: str


@dataclass(frozen=True)
class Scoring(Event):
    """The training pauses to score the checkpoint that it has just saved."""

    step: int


@dataclass(frozen=True)
class Scored(Event):
    """The training goes on when the driver has removed DETECTIONS_FILE. After a failure it ends."""

    step: int
    failure: str | None = None


@dataclass(frozen=True)
class Loaded(Event):
    step: int | None  # of a checkpoint that has a count


@dataclass(frozen=True)
class Detected(Event):
    """So many held-out images are done. `seconds` is the model's time for the last."""

    images: int
    seconds: float


@dataclass(frozen=True)
class Found(Event):
    """In one photo. Classes count from 0, and boxes are as in a detections file."""

    classes: list[int]
    scores: list[float]
    boxes: list[list[float]]


@dataclass(frozen=True)
class Exported(Event):
    """`interface` describes the model's `input` and `outputs`."""

    interface: dict[str, Any]


@dataclass(frozen=True)
class Done(Event):
    """`refusal` says, in the user's words, why a checkpoint or an export cannot be used."""

    divergence: str | None = None
    checkpoint: str | None = None
    ap: float | None = None
    ap50: float | None = None
    refusal: str | None = None
