"""The job that runs a probe (a short training), and the events of start-up and training."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .wire import Event, Job, WorstCase


@dataclass(frozen=True)
class Probe(Job):
    """Train a config from `first_step` up to `until_step`, and then save and score it if asked.

    It ends early after `max_train_seconds` of steps, or at `stop_at`, a reading of `time.time()`.
    """

    config_path: str
    seed: int
    learning_rates: list[float]  # one for each step. If the list runs out, its last value repeats
    epsilon: float | None  # the optimizer's epsilon, or None if it has none
    until_step: int
    explosion_factor: float  # a loss of this many times the starting loss counts as divergence
    max_train_seconds: float = math.inf
    stop_at: float = math.inf
    first_step: int = 0
    first_record: int | None = None  # where reading starts, or None if it may start anywhere
    resume_from: str | None = None  # the prefix of a checkpoint saved at `first_step`
    earlier_average: str | None = None  # the prefix of the averaged weights that were last scored
    save_to: str | None = None  # a folder for checkpoints, which `train_loop` can resume from
    final_step: int | None = None  # the full training's last step, where weights are not averaged
    detections_path: str | None = None  # without this, the model is neither scored nor saved
    validation_images: int = 0  # the maximum number of images to score
    worst_case: WorstCase | None = None
    times_input: bool = False  # whether to time the input pipeline alone after the last step


@dataclass(frozen=True)
class Ready(Event):
    """TensorFlow and the Object Detection API are imported."""

    gpu_count: int


@dataclass(frozen=True)
class Built(Event):
    """The model is built, and has not yet run a training step."""

    restored_variables: int | None  # the number set by the fine-tuning checkpoint; None without one
    weight_bytes: int | None = None
    inherited_steps: int | None = None  # the step count restored from the fine-tuning checkpoint
    graph_operations: int | None = None  # the number of ops in a TF2 training step's graph


@dataclass(frozen=True)
class Step(Event):
    """A step has ended, `seconds` after the last `Step`. It waited `input_seconds` for data."""

    step: int
    loss: float
    seconds: float
    input_seconds: float | None = None


@dataclass(frozen=True)
class Trained(Event):
    """The training steps are over. The memory of any scoring that follows is not counted."""

    peak_gpu_bytes: int | None
    input_seconds: float | None = None  # the time to read one batch when none is prefetched


@dataclass(frozen=True)
class InferenceTimed(Event):
    """The model has run over the validation images."""

    seconds_per_image: float
