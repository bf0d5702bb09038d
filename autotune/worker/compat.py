"""Supply, at import time, what the Object Detection API wants and a newer TensorFlow lacks.

The library's files are never edited. Each repair applies only where the name is missing, so an
environment in which the library already works is left as it is.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import types
from typing import Any


def choose_keras() -> None:
    """Call before TensorFlow is imported. From 2.16 on it defaults to Keras 3, and the library needs 2."""
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"


def supply_missing() -> None:
    """Call once, before the first import of `object_detection`."""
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
    """Evaluation draws labelled boxes on a few images."""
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
    """tf-slim's example decoder reaches into a private module that has since been split up."""
    ops = importlib.import_module("tensorflow.python.ops.control_flow_ops")
    for name in ("case", "cond", "Assert"):
        if not hasattr(ops, name):
            setattr(ops, name, getattr(tf.compat.v1, name))


def _keras_resnet() -> None:
    """`resnet_v1` uses private helpers of Keras 2's ResNet, which live on in tf-keras."""
    if importlib.util.find_spec("tf_keras") is None:
        return
    applications: Any = importlib.import_module("keras.applications")
    if not hasattr(getattr(applications, "resnet", None), "stack1"):
        applications.resnet = importlib.import_module("tf_keras.src.applications.resnet")


class _Absent(types.ModuleType):
    """A module that can be imported, and whose every member refuses to be used."""

    needed_for = ""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        message = f"this trainer lacks `{self.__name__}`, which is needed for {self.needed_for}"

        def refuse(*_args: object, **_kwargs: object) -> None:
            raise ImportError(message)

        return type(name, (), {"__init__": refuse})


def absent_module(name: str, needed_for: str) -> None:
    module = sys.modules[name] = _Absent(name)
    module.needed_for = needed_for
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(importlib.import_module(parent), last, module)
