"""Adds the TensorFlow 1 names that the Object Detection API's TF1 code needs on TensorFlow 2."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
from typing import Any

import tensorflow.compat.v1 as tf

from ..compat import absent_module


def supply_missing() -> None:
    """Add the missing names. Call this once, in TF1 mode, before importing `object_detection`."""
    if tf.__version__.startswith("1."):
        return
    ops = importlib.import_module("tensorflow.python.framework.ops")
    for name in ("IndexedSlices", "Tensor"):
        if not hasattr(ops, name):
            setattr(ops, name, getattr(tf, name))
    _legacy_layers()
    absent_module("object_detection.matchers.bipartite_matcher", "the bipartite matcher")
    builder: Any = importlib.import_module("object_detection.builders.optimizer_builder")
    if not hasattr(builder, "tf_opt"):
        builder.tf_opt = types.SimpleNamespace(MovingAverageOptimizer=_MovingAverageOptimizer)


def _legacy_layers() -> None:
    """Alias tf-keras's legacy layers at the old module path, where `tf.layers` looks for them."""
    name = "tf_keras.legacy_tf_layers"
    if importlib.util.find_spec("tf_keras") and not importlib.util.find_spec(name):
        sys.modules[name] = importlib.import_module("tf_keras.src.legacy_tf_layers")
        sys.modules[name + ".normalization"] = importlib.import_module(
            "tf_keras.src.legacy_tf_layers.normalization"
        )


class _MovingAverageOptimizer(tf.train.Optimizer):  # type: ignore[misc]
    """Replaces `tf.contrib`'s optimizer, which keeps a moving average of each trained variable.

    The averages have the same names, so evaluation and export on TensorFlow 1 find them.
    """

    def __init__(self, optimizer: Any, average_decay: float) -> None:
        super().__init__(use_locking=False, name="MovingAverageOptimizer")
        self._optimizer = optimizer
        self._averages = tf.train.ExponentialMovingAverage(average_decay)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        pairs = list(grads_and_vars)
        with tf.control_dependencies([self._optimizer.apply_gradients(pairs, global_step, name)]):
            return self._averages.apply([variable for grad, variable in pairs if grad is not None])
