"""The jobs that train a model with the library's own loop, and use it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .wire import Event, Job, WorstCase


@dataclass(frozen=True)
class Train(Job):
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
class Evaluate(Job):
    """Run the library's own evaluation of the latest checkpoint, on one in `every` records."""

    config_path: str
    model_dir: str
    every: int = 1


@dataclass(frozen=True)
class Resumed(Event):
    step: int


@dataclass(frozen=True)
class Done(Event):
    divergence: str | None = None
    checkpoint: str | None = None
    ap: float | None = None
    ap50: float | None = None
