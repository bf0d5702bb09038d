"""Runs a probe's weights over the validation images."""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow.compat.v1 as tf
from object_detection import inputs
from object_detection.builders import graph_rewriter_builder, model_builder

from .. import detections, runtime
from . import sessions


class Detector:
    """A separate inference graph, into which `run` loads the weights of the training graph."""

    def __init__(self, configs: dict[str, Any], max_images: int) -> None:
        eval_config, reader = detections.prepared_for_scoring(configs)
        with tf.Graph().as_default():
            model = model_builder.build(configs["model"], is_training=False, add_summaries=False)
            dataset = inputs.eval_input(eval_config, reader, configs["model"], model=model)
            self._images = tf.data.make_initializable_iterator(
                runtime.without_autotuner(dataset.take(max_images))
            )
            features, labels = self._images.get_next()
            image, true_shape = features["image"], features["true_image_shape"]
            image.set_shape([1, None, None, None])
            found = model.postprocess(model.predict(image, true_shape), true_shape)
            self._outputs = detections.ImageDetections(features, labels, detections.outputs(found))
            if "graph_rewriter_config" in configs:
                graph_rewriter_builder.build(configs["graph_rewriter_config"], is_training=False)()
            self._variables = tf.global_variables()
            self._session = tf.Session(config=sessions.session_config())
            self._session.run(tf.tables_initializer())

    def run(self, weights: dict[str, Any]) -> Iterator[detections.ImageDetections]:
        values = [weights[variable.op.name] for variable in self._variables]
        sessions.load(self._session, self._variables, values)
        yield from sessions.one_epoch(self._session, self._images, self._outputs)

    def detect(self, image: Any, true_shape: Any) -> Any:
        """Run the loaded weights on the given image, bypassing the input pipeline."""
        features = self._outputs.features
        fed = {features["image"]: image, features["true_image_shape"]: true_shape}
        return self._session.run(self._outputs.found, fed)
