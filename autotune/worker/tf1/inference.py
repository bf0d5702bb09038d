"""Run a TF1 checkpoint or SavedModel on raw pixels. Each class here has its own graph."""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow.compat.v1 as tf
from object_detection.builders import dataset_builder, graph_rewriter_builder, model_builder

from .. import detections, saved
from ..detections import Arrays
from . import sessions


class Records:
    """A reader's records, decoded by the Object Detection API. They can be iterated repeatedly."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader  # the config's InputReader message
        with tf.Graph().as_default():
            self._iterator = tf.data.make_initializable_iterator(dataset_builder.build(reader))
            self._next = self._iterator.get_next()
            self._session = tf.Session(config=sessions.session_config())
            self._session.run(tf.tables_initializer())

    def __iter__(self) -> Iterator[Arrays]:
        return sessions.one_epoch(self._session, self._iterator, self._next)


class Checkpoint:
    """A model built as in `legacy/eval.py`, with averaged weights if the config asks for them."""

    def __init__(self, configs: dict[str, Any]) -> None:
        self.prefix = ""
        with tf.Graph().as_default():
            model = model_builder.build(configs["model"], is_training=False, add_summaries=False)
            self._pixels = tf.placeholder(tf.uint8, [1, None, None, 3])
            image, true_shape = model.preprocess(tf.cast(self._pixels, tf.float32))
            found = model.postprocess(model.predict(image, true_shape), true_shape)
            self._found = detections.outputs(found)
            if "graph_rewriter_config" in configs:
                graph_rewriter_builder.build(configs["graph_rewriter_config"], is_training=False)()
            averages = tf.train.ExponentialMovingAverage(0.0).variables_to_restore()
            averaged = configs["eval_config"].use_moving_averages
            self._saver = tf.train.Saver(averages if averaged else None)
            self._session = tf.Session(config=sessions.session_config())

    def restore(self, prefix: str) -> None:
        try:
            self._saver.restore(self._session, prefix)
        except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError) as error:
            raise saved.mismatch(prefix, error) from error
        self.prefix = prefix

    def detect(self, pixels: Any) -> Arrays:
        found: Arrays = self._session.run(self._found, {self._pixels: pixels[None]})
        return found


class SavedModel:
    """An exported SavedModel. `detect` counts classes from 0, as a checkpoint does."""

    def __init__(self, path: str) -> None:
        self._session = tf.Session(graph=tf.Graph(), config=sessions.session_config())
        with self._session.graph.as_default():
            graph = tf.saved_model.loader.load(self._session, ["serve"], path)
        signature = graph.signature_def["serving_default"]
        self._pixels = signature.inputs["inputs"].name
        self._found = detections.outputs({key: out.name for key, out in signature.outputs.items()})

    def detect(self, pixels: Any) -> Arrays:
        found = self._session.run(self._found, {self._pixels: pixels[None]})
        return {**found, "detection_classes": found["detection_classes"] - 1}
