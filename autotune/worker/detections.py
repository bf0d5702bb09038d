"""Run a model over the held-out images, and write what it found beside the truth.

The driver scores the file. Its arrays have one row per box: `truth` holds image, class, crowd
flag and box; `found` holds image, class, score and box. Boxes are ymin, xmin, ymax, xmax, as
fractions of the image.
"""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
import tensorflow as tf
from object_detection import inputs

from . import runtime
from .warm_model import set_training

_MAX_KEPT_BYTES = 128 << 20


class Detector:
    """Traces inference once, and keeps the decoded images where they are small enough."""

    def __init__(self, model: Any, configs: dict[str, Any], max_images: int) -> None:
        self._model = model
        self._traced: Any = None
        reader = configs["eval_input_configs"][0]
        reader.shuffle, reader.num_epochs, reader.num_readers = False, 1, 1
        reader.num_parallel_batches = min(reader.num_parallel_batches, 2)
        eval_config = configs["eval_config"]
        eval_config.batch_size, eval_config.retain_original_images = 1, False
        dataset = runtime.without_autograph(
            lambda _: inputs.eval_input(eval_config, reader, configs["model"], model=model)
        )
        self._images: Iterable[Any] = runtime.quick_to_close(dataset.take(max_images))
        values = dataset.element_spec[0]["image"].shape[1:].num_elements()
        if values and 4 * values * max_images <= _MAX_KEPT_BYTES:
            self._images = list(self._images)

    def _trace(self, specs: tuple[Any, Any], autograph: bool) -> Any:
        def detect(image: Any, true_shape: Any) -> Any:
            set_training(self._model, False)
            found = self._model.postprocess(self._model.predict(image, true_shape), true_shape)
            count = tf.cast(found["num_detections"][0], tf.int32)
            return [found["detection_" + key][0, :count] for key in ("classes", "scores", "boxes")]

        return tf.function(detect, autograph=autograph).get_concrete_function(*specs)

    def detect(self, features: Any) -> list[Any]:
        image, true_shape = features["image"], features["true_image_shape"]
        if self._traced is None or not self._traced.inputs[0].shape.is_compatible_with(image.shape):
            # Without padding, an aspect-keeping resizer gives each image a shape of its own.
            shape = image.shape if self._traced is None else [1, None, None, image.shape[-1]]
            specs = tf.TensorSpec(shape), tf.TensorSpec.from_tensor(true_shape)
            self._traced = runtime.without_autograph(lambda on: self._trace(specs, on))
        return [tensor.numpy() for tensor in self._traced(image, true_shape)]

    def write(self, path: str) -> None:
        truth, found = [np.zeros((0, 7))], [np.zeros((0, 7))]
        for index, (features, labels) in enumerate(self._images):
            truth.append(_rows(index, *_truth(features, labels)))
            found.append(_rows(index, *self.detect(features)))
        with open(path, "wb") as file:
            np.savez(file, truth=np.vstack(truth), found=np.vstack(found), images=len(truth) - 1)


def _truth(features: Any, labels: Any) -> tuple[Any, Any, Any]:
    count = int(labels["num_groundtruth_boxes"][0])
    # The library gives true boxes as fractions of the padded image, and found ones of the real.
    stretch = np.array(features["image"].shape[1:3]) / features["true_image_shape"].numpy()[0, :2]
    boxes = labels["groundtruth_boxes"].numpy()[0, :count] * np.tile(stretch, 2)
    classes = labels["groundtruth_classes"].numpy()[0, :count].argmax(axis=1)
    return classes, labels["groundtruth_is_crowd"].numpy()[0, :count], boxes


def _rows(image: int, classes: Any, third: Any, boxes: Any) -> Any:
    return np.column_stack([np.full(len(boxes), image), classes, third, boxes])
