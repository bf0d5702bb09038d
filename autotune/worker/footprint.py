"""Measure what a training step or an evaluation keeps in the allocator's pool."""

from __future__ import annotations

import importlib
import math
import os
from typing import Any, Callable
from unittest import mock

import numpy as np
import tensorflow as tf

from . import allocator, messages, runtime

Emit = Callable[[messages.Event], None]

_MEASURED_STEPS = 4  # the order of a step's operations varies, and its peak by a tenth with it


def weigh(generation: str, job: messages.Weigh, emit: Emit) -> messages.Done:
    """`generation` is the package of the running one, `.tf1` or `.tf2`."""
    if job.evaluate_every:
        _evaluation(importlib.import_module(generation + ".library_loop", __package__), job, emit)
    else:
        _step(importlib.import_module(generation + ".model", __package__).Model, job, emit)
    return messages.Done()


def _step(build: Any, job: messages.Weigh, emit: Emit) -> None:
    configs = runtime.read_configs(job.config_path)
    averaged = configs["train_config"].optimizer.use_moving_average
    model = build(configs, messages.Probe(job.config_path, 0, 0.0, 1.0, 0.0, 0, 2, 0.0, math.inf))
    batch = model.next_batch()
    # The first step optimizes the graph and tunes cuDNN, and the reader fills up meanwhile.
    model.step(batch, 0.0, 1.0)
    idle = allocator.restart_peak()
    for _ in range(_MEASURED_STEPS):
        model.step(batch, 0.0, 1.0)
    peak = allocator.peak_bytes()
    emit(messages.Trained(None))

    state = [np.asarray(array).nbytes for array in model.state()]
    if idle is not None:  # on a CPU the reader's images are in the pool too, and so in `idle`
        peak += sum(state) + sum(np.asarray(part).nbytes for part in tf.nest.flatten(batch)) - idle
    weights = sum(state[: len(model.weight_names)])
    averages = weights * averaged  # which a probe does without
    emit(messages.Weighed(peak + averages, sum(state) + averages, weights, model.graph_operations))


def _evaluation(library_loop: Any, job: messages.Weigh, emit: Emit) -> None:
    """With no checkpoint to restore, the weights stay as they are initialized."""
    evaluate = messages.Evaluate(
        job.config_path,
        os.path.join(os.path.dirname(job.config_path), "evaluation"),
        job.evaluate_every,
        checkpoint="none" if runtime.is_tf1() else None,
    )
    with mock.patch.object(tf.compat.v1.train.Saver, "restore"):
        library_loop.evaluate(evaluate)
    emit(messages.Weighed(allocator.peak_bytes(), 0, 0))
