"""Builds a TF1 model for probes: `legacy/trainer.py` makes the graph, and this module runs it."""

from __future__ import annotations

import functools
import math
import types
from typing import Any, Iterable
from unittest import mock

import tensorflow.compat.v1 as tf
from object_detection.builders import graph_rewriter_builder, model_builder, optimizer_builder
from object_detection.legacy import trainer
from tensorflow.python.ops import io_ops

from .. import messages
from ..detections import ImageDetections
from ..warm_model import Batch, State, WarmModel, input_key
from . import checkpoints, sessions
from .detector import Detector
from .reader import Reader

_build_optimizer = optimizer_builder.build


class Model(WarmModel):
    """A TF1 model whose batch, learning rate and epsilon are fed, so they need no new graph."""

    def __init__(
        self, configs: dict[str, Any], seed: int, worst: messages.WorstCase | None
    ) -> None:
        self._seed = seed
        self._has_averages = configs["train_config"].optimizer.use_moving_average
        self._reader: Reader | None = None
        self._input_key = b""
        self.select_input(configs, worst, None)

        train_config, rewriter = configs["train_config"], configs.get("graph_rewriter_config")
        train_config.sync_replicas = False
        fed_input = mock.patch.object(trainer, "create_input_queue", self._placeholders)
        fed_optimizer = mock.patch.object(optimizer_builder, "build", self._optimizer)
        no_loop = mock.patch.object(trainer.slim.learning, "train", self._keep_operations)
        with fed_input, fed_optimizer, no_loop, checkpoints.counted() as restored:
            trainer.train(
                create_tensor_dict_fn=None,
                create_model_fn=functools.partial(model_builder.build, configs["model"], True),
                train_config=train_config,
                master="",
                task=0,
                num_clones=1,
                worker_replicas=1,
                clone_on_cpu=False,
                ps_tasks=0,
                worker_job_name="lonely_worker",
                is_chief=True,
                train_dir=None,
                graph_hook_fn=graph_rewriter_builder.build(rewriter, True) if rewriter else None,
            )
        self.restored_variables = restored.variables
        self.weight_names = [variable.op.name for variable in self._weights]
        self._session.run(self._initialize)
        if self._load_checkpoint:
            self._load_checkpoint(self._session)

    def _placeholders(self, *_settings: Any) -> Any:
        """Replace the input queue with placeholders, of any size, as augmentations change sizes."""
        assert self._reader is not None
        tf.set_random_seed(self._seed)

        def placeholder_like(key: str, tensor: Any) -> Any:
            shape = tensor.shape.as_list()
            if key == "image":
                shape[1:3] = None, None
            elif shape:
                shape = [None] * len(shape) if "masks" in key else [None, *shape[1:]]
            return tf.placeholder(tensor.dtype, shape)

        self._batch = [
            {key: placeholder_like(key, tensor) for key, tensor in image.items()}
            for image in self._reader.tensors
        ]
        return types.SimpleNamespace(dequeue=lambda: self._batch)

    def _optimizer(self, config: Any) -> Any:
        """Build the config's optimizer with placeholders for its learning rate and epsilon."""
        step_count = tf.train.get_global_step()
        self._weights = [v for v in tf.global_variables() if v is not step_count]
        self._rate, self._epsilon = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [])
        # Moving averages lag far behind the weights in a short probe, and do not affect training.
        config.use_moving_average = False
        with mock.patch.object(optimizer_builder, "_create_learning_rate", return_value=self._rate):
            optimizer, _ = _build_optimizer(config)
        optimizer._epsilon = self._epsilon
        return optimizer, []

    def _keep_operations(self, train_op: Any, init_fn: Any, **_settings: Any) -> None:
        """Replace slim's training loop, and keep the operations that it would have run."""
        step_count = tf.train.get_global_step()
        known = {id(variable) for variable in (*self._weights, step_count)}
        slots = [variable for variable in tf.global_variables() if id(variable) not in known]
        self._variables = [*self._weights, *slots, step_count]
        self._train_op, self._load_checkpoint = train_op, init_fn
        self._initialize = tf.global_variables_initializer(), tf.local_variables_initializer()
        saved = {variable.op.name: tf.convert_to_tensor(variable) for variable in self._variables}
        for name in [weight.op.name for weight in self._weights] if self._has_averages else ():
            saved[f"{name}/ExponentialMovingAverage"] = saved[name]
        self._prefix = tf.placeholder(tf.string, [])
        with tf.device("/cpu:0"):
            self._save = io_ops.save_v2(
                self._prefix, [*saved], [""] * len(saved), [*saved.values()]
            )
        self._session = tf.Session(config=sessions.session_config())

    def select_input(
        self, configs: dict[str, Any], worst: messages.WorstCase | None, first_record: int | None
    ) -> None:
        key = input_key(configs, worst)
        if key != self._input_key or first_record is not None:
            if self._reader:
                self._reader.close()
            self._reader, self._input_key = Reader(configs, worst, first_record or 0), key

    def next_batch(self) -> Batch:
        assert self._reader is not None
        return self._reader.next_batch()

    def step(self, batch: Batch, learning_rate: float, epsilon: float | None) -> float:
        feed = {self._rate: learning_rate, self._epsilon: epsilon or 0.0}
        for placeholders, image in zip(self._batch, batch):
            feed.update((placeholders[key], image[key]) for key in placeholders)
        try:
            return float(self._session.run(self._train_op, feed))
        except tf.errors.InvalidArgumentError as error:
            if is_bad_loss(error):
                return math.nan
            raise

    def update_batch_norm(self, batch: Batch) -> None:
        self.step(batch, learning_rate=0.0, epsilon=1.0)

    def weights(self) -> State:
        return self._session.run(self._weights)

    def state(self) -> State:
        return self._session.run(self._variables)

    def restore(self, state: State) -> None:
        sessions.load(self._session, self._variables, state)

    def checkpoint_name(self, step: int) -> str:
        return f"model.ckpt-{step}"

    def save(self, prefix: str, resumable: bool) -> None:
        self._session.run(self._save, {self._prefix: prefix})

    def load(self, prefix: str) -> None:
        reader = tf.train.load_checkpoint(prefix)
        self.restore([reader.get_tensor(variable.op.name) for variable in self._variables])

    def detect(self, configs: dict[str, Any], max_images: int) -> Iterable[ImageDetections]:
        detector: Detector = self._detector or Detector(configs, max_images)
        self._detector = detector
        return detector.run(dict(zip(self.weight_names, self.weights())))


def is_bad_loss(error: Exception) -> bool:
    return "LossTensor is inf or nan" in str(error)
