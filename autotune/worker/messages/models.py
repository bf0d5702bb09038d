"""The jobs that train, evaluate, run and export a model, and the events that they report."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from .wire import Event, Job, WorstCase

# The driver and a Train job exchange these files in the job's `exchange_dir`.
STOP_FILE = "stop"
DETECTIONS_FILE = "detections.npz"

# A trained model comes in one of these forms.
CHECKPOINT = "checkpoint"
SAVED_MODEL = "saved-model"
TFLITE = "tflite"

TFLITE_OUTPUTS = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")


@dataclass(frozen=True)
class Train(Job):
    """Run the Object Detection API's training loop, and save a checkpoint when it ends.

    It ends early after `max_train_seconds` from the first step, or at `stop_at`.

    With an `exchange_dir`, the job reports each checkpoint, saves every `save_every_seconds`, and
    saves and stops once STOP_FILE is in that folder. It also scores the validation set every
    `score_every` steps. 0 turns scoring off, and None lets it take up to a tenth of the time.
    """

    config_path: str
    model_dir: str
    steps: int  # the step to end at, counted from step 0 even if the training resumes
    max_steps_per_call: int  # the upper bound on `train_loop`'s `num_steps_per_iteration`
    explosion_factor: float  # a loss of this many times the starting loss counts as divergence
    max_train_seconds: float = math.inf
    stop_at: float = math.inf  # a reading of `time.time()`
    worst_case: WorstCase | None = None
    exchange_dir: str | None = None
    resume_from: str | None = None  # a checkpoint's prefix. None means the latest in `model_dir`
    save_every_seconds: float = math.inf
    score_every: int | None = 0
    validation_batches: float = 0.0  # The size of the validation set, in training batches.


@dataclass(frozen=True)
class Evaluate(Job):
    """Run the Object Detection API's evaluation on one in `every` records of the validation set."""

    config_path: str
    model_dir: str
    every: int = 1
    checkpoint: str | None = None  # None means the latest.
    one_at_a_time: bool = False  # In batches, TF2's evaluation leaves out the last few images.


@dataclass(frozen=True)
class Load(Job):
    """Load the model that later jobs run. A checkpoint needs its config, and TFLite its `interface`."""

    form: str  # CHECKPOINT, SAVED_MODEL or TFLITE
    path: str
    config_path: str | None = None
    interface: dict[str, Any] | None = None  # as in the Exported event


@dataclass(frozen=True)
class DetectValidationSet(Job):
    """Run the loaded model over a config's validation records, and write a detections file."""

    config_path: str
    detections_path: str


@dataclass(frozen=True)
class DetectPhoto(Job):
    """Run the loaded model on the RGB pixels in a .npy file."""

    pixels_path: str


@dataclass(frozen=True)
class Export(Job):
    """Export the loaded checkpoint to `path`. Intermediate files go in the folder `scratch`."""

    config_path: str
    path: str
    scratch: str
    form: str  # the file format: SAVED_MODEL or TFLITE
    quantize: str | None  # for TFLite: "float16" or "int8"
    input_type: str  # for TFLite: "float32" or "uint8"
    calibration_path: str | None  # The records on which an int8 model is calibrated.


@dataclass(frozen=True)
class Resumed(Event):
    """The training resumes from a checkpoint that was saved at this step."""

    step: int


@dataclass(frozen=True)
class Saved(Event):
    """The training has saved a checkpoint."""

    step: int
    prefix: str


@dataclass(frozen=True)
class Scoring(Event):
    """The training pauses to score the checkpoint that it has just saved."""

    step: int


@dataclass(frozen=True)
class Scored(Event):
    """Scoring is over. Training ends on `failure`, or resumes once DETECTIONS_FILE is deleted."""

    step: int
    failure: str | None = None


@dataclass(frozen=True)
class Loaded(Event):
    """The model is loaded. `step` is None for an export, or a checkpoint that stores no step."""

    step: int | None


@dataclass(frozen=True)
class Detected(Event):
    """The model has run on `images` validation images so far. The latest one took `seconds`."""

    images: int
    seconds: float


@dataclass(frozen=True)
class Found(Event):
    """The detections in one photo. Classes count from 0, and a box is ymin, xmin, ymax, xmax."""

    classes: list[int]
    scores: list[float]
    boxes: list[list[float]]  # in fractions of the photo's height and width


@dataclass(frozen=True)
class Exported(Event):
    """The export is written. `interface` describes its `input` and its `outputs`."""

    interface: dict[str, Any]


@dataclass(frozen=True)
class Done(Event):
    """The job has ended. `refusal` tells the user why a checkpoint or an export cannot be used."""

    divergence: str | None = None  # how the loss diverged, in words
    checkpoint: str | None = None  # the prefix of a Train job's latest checkpoint
    ap: float | None = None
    ap50: float | None = None
    refusal: str | None = None
