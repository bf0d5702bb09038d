"""Adds the names that the Object Detection API uses and that newer packages have removed.

No installed file is edited. Each name is added only if it is missing, so an environment in which
the Object Detection API already works stays as it is.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import types
from typing import Any


def choose_keras() -> None:
    """Select Keras 2 before TensorFlow is imported. TensorFlow 2.16+ defaults to Keras 3."""
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"


def supply_missing() -> None:
    """Add the missing names. Call this once, before the first import of `object_detection`."""
    import tensorflow as tf

    _numpy_aliases()
    _pillow_getsize()
    _estimator_mode_keys(tf)
    _control_flow_ops(tf)
    _keras_resnet()
    if importlib.util.find_spec("tensorflow_io") is None:
        absent_module("tensorflow_io", "DeepMAC")
    if importlib.util.find_spec("lvis") is None:
        for name in ("lvis", "lvis.results", "lvis.eval", "lvis.lvis"):
            absent_module(name, "LVIS metrics")


def _numpy_aliases() -> None:
    import numpy

    for name, value in (("bool", bool), ("int", int), ("float", float), ("NAN", numpy.nan)):
        if name not in vars(numpy):
            setattr(numpy, name, value)


def _pillow_getsize() -> None:
    """Restore `getsize`, which Pillow 10 removed. The evaluation uses it to draw labelled boxes."""
    fonts = importlib.import_module("PIL.ImageFont")
    for font in (fonts.ImageFont, fonts.FreeTypeFont):
        if not hasattr(font, "getsize"):
            font.getsize = lambda self, text: self.getbbox(text)[2:]


def _estimator_mode_keys(tf: Any) -> None:
    v1: Any = importlib.import_module("tensorflow.compat.v1")
    if hasattr(v1, "estimator"):
        return
    estimator: Any = types.ModuleType("tensorflow.compat.v1.estimator")
    estimator.ModeKeys = types.SimpleNamespace(TRAIN="train", EVAL="eval", PREDICT="infer")
    sys.modules[estimator.__name__] = estimator
    v1.estimator = tf.compat.v1.estimator = estimator


def _control_flow_ops(tf: Any) -> None:
    """Restore the private `control_flow_ops` names that tf-slim's example decoder uses."""
    ops = importlib.import_module("tensorflow.python.ops.control_flow_ops")
    for name in ("case", "cond", "Assert"):
        if not hasattr(ops, name):
            setattr(ops, name, getattr(tf.compat.v1, name))


def _keras_resnet() -> None:
    """Give `resnet_v1` the private helpers of Keras 2's ResNet, which tf-keras still has."""
    if importlib.util.find_spec("tf_keras") is None:
        return
    applications: Any = importlib.import_module("keras.applications")
    if not hasattr(getattr(applications, "resnet", None), "stack1"):
        applications.resnet = importlib.import_module("tf_keras.src.applications.resnet")


class _AbsentMember(type):
    """Stands in for any member of an absent module. It is a class, so that it can be subclassed."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return cls

    def __call__(cls, *_args: object, **_kwargs: object) -> Any:
        raise ImportError(cls.message)


def absent_module(name: str, needed_for: str) -> None:
    """Let an optional module be imported. Calling anything in it, at any depth, raises ImportError."""
    message = f"this trainer lacks `{name}`, which is needed for {needed_for}"
    module = sys.modules[name] = types.ModuleType(name)
    vars(module)["__getattr__"] = _AbsentMember("Absent", (), {"message": message}).__getattr__
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(importlib.import_module(parent), last, module)
