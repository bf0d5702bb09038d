"""Runs the model that is being trained over the validation images, in inference mode."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

import tensorflow as tf
from object_detection import inputs

from .. import detections, runtime

_MAX_CACHED_BYTES = 128 << 20


def set_training(model: Any, training: bool) -> None:
    """Switch a model between training and inference, as the Object Detection API does."""
    model._is_training = training
    tf.compat.v1.keras.backend.set_learning_phase(training)


def arrays(tensors: Any) -> detections.Arrays:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


class Detector:
    """Yields the model's detections for each image. It traces once, and caches small image sets."""

    def __init__(self, model: Any, configs: dict[str, Any], max_images: int) -> None:
        self._model = model
        self._traced: Any = None
        eval_config, reader = detections.prepared_for_scoring(configs)
        dataset = runtime.without_autograph(
            lambda _: inputs.eval_input(eval_config, reader, configs["model"], model=model)
        )
        self._images: Iterable[Any] = runtime.without_autotuner(dataset.take(max_images))
        features, labels = dataset.element_spec
        large_specs = [features["image"], labels.get("groundtruth_instance_masks")]
        sizes = [spec.shape[1:].num_elements() for spec in large_specs if spec is not None]
        if all(sizes) and 4 * sum(sizes) * max_images <= _MAX_CACHED_BYTES:
            self._images = list(self._images)

    def __iter__(self) -> Iterator[detections.ImageDetections]:
        for features, labels in self._images:
            found = self.detect(features["image"], features["true_image_shape"])
            yield detections.ImageDetections(arrays(features), arrays(labels), found)

    def detect(self, image: Any, true_shape: Any) -> detections.Arrays:
        image, true_shape = tf.convert_to_tensor(image), tf.convert_to_tensor(true_shape)
        if self._traced is None or not self._traced.inputs[0].shape.is_compatible_with(image.shape):
            # Without padding, a resizer that keeps the aspect ratio gives images of many shapes.
            shape = image.shape if self._traced is None else [1, None, None, image.shape[-1]]
            specs = tf.TensorSpec(shape), tf.TensorSpec.from_tensor(true_shape)
            self._traced = runtime.without_autograph(
                lambda autograph: self._trace(specs, autograph)
            )
        return arrays(self._traced(image, true_shape))

    def _trace(self, specs: tuple[Any, Any], autograph: bool) -> Any:
        def detect(image: Any, true_shape: Any) -> Any:
            set_training(self._model, False)
            predicted = self._model.predict(image, true_shape)
            return detections.outputs(self._model.postprocess(predicted, true_shape))

        return tf.function(detect, autograph=autograph).get_concrete_function(*specs)
