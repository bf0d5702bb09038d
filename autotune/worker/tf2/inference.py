"""Run a TF2 checkpoint or SavedModel on raw pixels."""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow as tf
from object_detection.builders import dataset_builder, model_builder, optimizer_builder

from .. import detections, runtime, saved
from ..detections import Arrays
from .detector import arrays, set_training


class Records:
    """A reader's records, decoded by the Object Detection API. They can be iterated repeatedly."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader  # the config's InputReader message
        dataset = runtime.without_autograph(lambda _: dataset_builder.build(reader))
        self._dataset = runtime.without_autotuner(dataset)

    def __iter__(self) -> Iterator[Arrays]:
        return map(arrays, self._dataset)


class Checkpoint:
    """A model built as for evaluation, with averaged weights if the config asks for them."""

    def __init__(self, configs: dict[str, Any]) -> None:
        self.model = model_builder.build(configs["model"], is_training=True, add_summaries=False)
        self._channels = 3 + configs["train_input_config"].num_additional_channels
        self._traced = runtime.without_autograph(self._trace)
        self._averages: Any = None
        optimizer = configs["train_config"].optimizer
        if configs["eval_config"].use_moving_averages and optimizer.use_moving_average:
            step = tf.Variable(0, dtype=tf.int64, trainable=False)
            self._averages, _ = optimizer_builder.build(optimizer, global_step=step)
            self._averages.shadow_copy(self.model)

    def _trace(self, autograph: bool) -> Any:
        def detect(pixels: Any) -> Any:
            set_training(self.model, False)
            image, true_shape = self.model.preprocess(tf.cast(pixels, tf.float32))
            predicted = self.model.predict(image, true_shape)
            return detections.outputs(self.model.postprocess(predicted, true_shape))

        pixels = tf.TensorSpec([1, None, None, self._channels], tf.uint8)
        return tf.function(detect, autograph=autograph).get_concrete_function(pixels)

    def restore(self, prefix: str) -> None:
        try:
            weights = tf.train.Checkpoint(model=self.model).restore(prefix).expect_partial()
            weights.assert_existing_objects_matched()
        except (AssertionError, ValueError, tf.errors.OpError) as error:
            raise saved.mismatch(prefix, error) from error
        # An exported checkpoint has no averages beside its weights.
        if self._averages and any("/average/" in key for key, _ in tf.train.list_variables(prefix)):
            both = tf.train.Checkpoint(model=self.model, optimizer=self._averages)
            both.restore(prefix).expect_partial()
            for weight in self.model.trainable_variables:
                weight.assign(self._averages.get_slot(weight, "average"))

    def detect(self, pixels: Any) -> Arrays:
        return arrays(self._traced(tf.constant(pixels[None])))


class SavedModel:
    """An exported SavedModel. `detect` counts classes from 0, as a checkpoint does."""

    def __init__(self, path: str) -> None:
        self._loaded = tf.saved_model.load(path)  # kept, or its variables would be freed
        self._serve = self._loaded.signatures["serving_default"]

    def detect(self, pixels: Any) -> Arrays:
        found = arrays(detections.outputs(self._serve(input_tensor=tf.constant(pixels[None]))))
        return {**found, "detection_classes": found["detection_classes"] - 1}
