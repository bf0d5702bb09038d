"""Measure the tensor memory of a training step or an evaluation, using TensorFlow's allocator."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from unittest import mock

import numpy as np
import tensorflow as tf

from . import messages, runtime

_MEASURED_STEPS = 4  # the order of a step's operations varies, so its peak varies by about 10%


def weigh(job: messages.Weigh, emit: messages.Emit) -> messages.Done:
    """Run a few training steps or an evaluation, and report the peak memory of their tensors."""
    if job.evaluate_every:
        _evaluate(job)
        emit(messages.Weighed(_peak_bytes(), 0, 0))
        return messages.Done()

    configs = runtime.read_configs(job.config_path)
    averaged = configs["train_config"].optimizer.use_moving_average
    model = runtime.module_for_version("model").Model(configs, 0, None)
    batch = model.next_batch()
    # The first step optimizes the graph and tunes cuDNN, while the reader fills its buffers.
    model.step(batch, 0.0, 1.0)
    idle_bytes = _reset_peak()
    for _ in range(_MEASURED_STEPS):
        model.step(batch, 0.0, 1.0)
    peak = _peak_bytes()
    emit(messages.Trained(None))

    sizes = [np.asarray(array).nbytes for array in model.state()]
    if idle_bytes is not None:  # On a CPU it includes the reader's buffers, which must not count.
        batch_bytes = sum(np.asarray(part).nbytes for part in tf.nest.flatten(batch))
        peak += sum(sizes) + batch_bytes - idle_bytes
    weights = sum(sizes[: len(model.weight_names)])
    averages = weights if averaged else 0  # the real training also holds moving averages
    emit(messages.Weighed(peak + averages, sum(sizes) + averages, weights, model.graph_operations))
    return messages.Done()


def _evaluate(job: messages.Weigh) -> None:
    """Run the Object Detection API's evaluation on newly initialized weights."""
    folder = os.path.join(os.path.dirname(job.config_path), "evaluation")
    checkpoint = "none" if runtime.is_tf1() else None
    evaluate = messages.Evaluate(job.config_path, folder, job.evaluate_every, checkpoint=checkpoint)
    with mock.patch.object(tf.compat.v1.train.Saver, "restore"):
        runtime.module_for_version("library_loop").evaluate(evaluate)


def _device() -> str:
    return "GPU:0" if tf.config.experimental.get_visible_devices("GPU") else "CPU:0"


def _reset_peak() -> int | None:
    """Reset the memory peak and return the bytes in use, or return None if TensorFlow is too old."""
    if not runtime.reports_peaks():
        return None
    tf.config.experimental.reset_memory_stats(_device())
    return int(tf.config.experimental.get_memory_info(_device())["current"])


def _peak_bytes() -> int:
    if runtime.reports_peaks():
        peak = int(tf.config.experimental.get_memory_info(_device())["peak"])
    else:
        found = re.search(r"MaxInUse:\s+(\d+)", _allocator_log())
        peak = int(found[1]) if found else 0
    if not peak:
        raise RuntimeError("this version of TensorFlow does not report its allocator's memory use")
    return peak


def _allocator_log() -> str:
    """Return the allocator's statistics, which every TensorFlow logs when an allocation fails."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            with contextlib.suppress(tf.errors.ResourceExhaustedError):
                _allocate_4_tib()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return log.read().decode(errors="replace")


def _allocate_4_tib() -> None:
    if not runtime.is_tf1():
        with tf.device(_device()):
            tf.fill([1 << 40], 1.0)
        return
    from .tf1 import sessions

    with tf.Graph().as_default(), tf.device(_device()):
        shape = tf.compat.v1.placeholder(tf.int32, [2])
        with tf.compat.v1.Session(config=sessions.session_config()) as session:
            session.run(tf.fill(shape, 1.0), {shape: [1 << 20, 1 << 20]})
