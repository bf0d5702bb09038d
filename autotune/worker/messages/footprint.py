"""The job that measures what a step keeps in the allocator's pool."""

from __future__ import annotations

from dataclasses import dataclass

from .wire import Event, Job


@dataclass(frozen=True)
class Weigh(Job):
    """Run a few training steps, or with `evaluate_every` the library's evaluation of new weights.

    It needs a fresh worker. One without a GPU must be started with `POOLED_CPU`.
    """

    config_path: str
    evaluate_every: int = 0


@dataclass(frozen=True)
class Weighed(Event):
    """`state_bytes`, the weights and the optimizer's, are part of `peak_bytes`."""

    peak_bytes: int
    state_bytes: int
    weight_bytes: int
    graph_operations: int | None = None
