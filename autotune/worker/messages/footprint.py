"""The job that measures the tensor memory of a training step or an evaluation, and its result."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import Event, Job


@dataclass(frozen=True)
class Weigh(Job):
    """Measure the tensor memory of a few training steps, or of an evaluation.

    If `evaluate_every` is N > 0, the job evaluates every Nth validation image and does not train.
    The job needs a new worker. A worker without a GPU must be started with `POOLED_CPU`.
    """

    config_path: str
    evaluate_every: int = 0


@dataclass(frozen=True)
class Weighed(Event):
    """The measured memory. `peak_bytes` includes `state_bytes`, the weights and optimizer state."""

    peak_bytes: int
    state_bytes: int
    weight_bytes: int
    graph_operations: int | None = None  # the number of ops in a TF2 training step's graph
