"""Builds a TF2 model for probes, from the Object Detection API's own builders and training step."""

from __future__ import annotations

import random
from typing import Any, Iterable

import numpy as np
import tensorflow as tf
from object_detection import inputs, model_lib, model_lib_v2
from object_detection.builders import model_builder, optimizer_builder

from .. import messages, record_order, runtime
from ..detections import ImageDetections
from ..warm_model import Batch, State, WarmModel, input_key
from .detector import Detector, set_training


class Model(WarmModel):
    """A TF2 model whose learning rate and epsilon are variables, so they change without tracing."""

    def __init__(
        self, configs: dict[str, Any], seed: int, worst: messages.WorstCase | None
    ) -> None:
        several_gpus = len(tf.config.experimental.list_logical_devices("GPU")) > 1
        strategy = self._strategy = (
            tf.distribute.MirroredStrategy() if several_gpus else tf.distribute.get_strategy()
        )
        self._configs = configs
        self._datasets: dict[bytes, Any] = {}
        self._input_key = b""
        self._batches: Any = None
        with tf.device("/cpu:0"):
            self._first_record = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._forward: Any = None  # the traced forward pass, which only scoring needs
        self._averager: Any = None  # the optimizer's wrapper that keeps moving averages
        random.seed(seed)
        np.random.seed(seed)
        tf.random.set_seed(seed)
        with strategy.scope():
            model = model_builder.build(configs["model"], is_training=True, add_summaries=False)
        self._model = model
        self.select_input(configs, worst, None)
        example = tf.nest.map_structure(
            lambda tensor: strategy.experimental_local_results(tensor)[0][:1], self.next_batch()
        )
        with strategy.scope():
            self.restored_variables = self._create_variables(*example)
            self._step_count = tf.Variable(0, dtype=tf.int64, trainable=False)
            self._learning_rate = tf.Variable(0.0, trainable=False)
            self._epsilon = tf.Variable(1.0, trainable=False)
            self._optimizer = self._create_optimizer()
        self._weights = list(model.variables)  # before tracing adds the step count to the model
        self.weight_names = [variable.name for variable in self._weights]
        self._variables = [*self._weights, *self._optimizer.variables(), self._step_count]
        self._traced_step = runtime.without_autograph(
            lambda autograph: self._trace(self._batches.element_spec, autograph)
        )
        # A "full" fine-tuning checkpoint overwrites the step count once the model refers to it.
        self.inherited_steps = int(self._step_count.numpy())
        self._step_count.assign(0)

    def _create_variables(self, features: Any, labels: Any) -> int | None:
        """Create and load the variables, and return how many the fine-tuning checkpoint changed.

        Creating them in one eager pass saves a second trace of the training step.
        """
        model, train_config = self._model, self._configs["train_config"]
        set_training(model, False)
        # In inference mode, Faster R-CNN would classify 300 proposals here, using 0.9 GiB more.
        model._is_training = True
        self._predict(features, labels)
        if not train_config.fine_tune_checkpoint:
            return None
        before = [variable.numpy() for variable in model.variables]
        try:
            model_lib_v2.load_fine_tune_checkpoint(
                model,
                train_config.fine_tune_checkpoint,
                train_config.fine_tune_checkpoint_type,
                train_config.fine_tune_checkpoint_version,
                False,
                None,
                train_config.unpad_groundtruth_tensors,
            )
        except (AssertionError, ValueError, NotImplementedError, tf.errors.OpError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise ValueError(f"Restoring from checkpoint failed: {reason}") from error
        return sum(not np.array_equal(a, b.numpy()) for a, b in zip(before, model.variables))

    def _predict(self, features: Any, labels: Any) -> None:
        unpads = self._configs["train_config"].unpad_groundtruth_tensors
        model_lib.provide_groundtruth(self._model, model_lib.unstack_batch(labels, unpads))
        self._model.predict(features["image"], features["true_image_shape"])

    def _create_optimizer(self) -> Any:
        config = type(self._configs["train_config"].optimizer)()
        config.CopyFrom(self._configs["train_config"].optimizer)
        if config.HasField("rms_prop_optimizer"):
            config.rms_prop_optimizer.decay = 0.0  # the job's learning rates are already decayed
        optimizer, _ = optimizer_builder.build(config, global_step=self._step_count)
        self._averager = optimizer if config.use_moving_average else None
        if self._averager:  # Moving averages do not affect training, so only `save` sets them.
            optimizer = optimizer._optimizer
            self._averager.shadow_copy(self._model)
        optimizer._hyper["learning_rate"] = self._learning_rate
        optimizer.epsilon = self._epsilon
        optimizer._create_all_weights(self._model.trainable_variables)
        return optimizer

    def _trace(self, batch_spec: Any, autograph: bool) -> Any:
        train_config = self._configs["train_config"]
        clip_norm = train_config.gradient_clipping_by_norm

        def replica_step(features: Any, labels: Any) -> Any:
            return model_lib_v2.eager_train_step(
                self._model,
                features,
                labels,
                train_config.unpad_groundtruth_tensors,
                self._optimizer,
                training_step=self._step_count,
                add_regularization_loss=train_config.add_regularization_loss,
                clip_gradients_value=clip_norm if clip_norm > 0 else None,
                num_replicas=self._strategy.num_replicas_in_sync,
            )["Loss/total_loss"]

        def step(batch: Batch) -> Any:
            losses = self._strategy.run(replica_step, args=batch)
            self._step_count.assign_add(1)
            return self._strategy.reduce(tf.distribute.ReduceOp.SUM, losses, axis=None)

        traced = tf.function(step, input_signature=[batch_spec], autograph=autograph)
        self.graph_operations = len(traced.get_concrete_function().graph.get_operations())
        return traced

    def _trace_forward_pass(self, autograph: bool) -> Any:
        def forward(batch: Batch) -> None:
            set_training(self._model, True)
            self._strategy.run(self._predict, args=batch)

        spec = [self._batches.element_spec]
        traced = tf.function(forward, input_signature=spec, autograph=autograph)
        traced.get_concrete_function()
        return traced

    def select_input(
        self, configs: dict[str, Any], worst: messages.WorstCase | None, first_record: int | None
    ) -> None:
        key = input_key(configs, worst)
        if key == self._input_key and first_record is None:
            return

        def dataset(context: Any = None) -> Any:
            batches = inputs.train_input(
                configs["train_config"],
                configs["train_input_config"],
                configs["model"],
                model=self._model,
                input_context=context,
            )
            return runtime.without_autotuner(batches.repeat())

        def distributed(_autograph: bool) -> Any:
            if self._strategy.num_replicas_in_sync == 1:
                return dataset()
            return self._strategy.experimental_distribute_datasets_from_function(dataset)

        self._batches = None
        if key not in self._datasets:
            with record_order.skipping(self._first_record), record_order.with_worst_case(worst):
                self._datasets[key] = runtime.without_autograph(distributed)
        self._first_record.assign(first_record or 0)
        self._batches, self._input_key = iter(self._datasets[key]), key

    def next_batch(self) -> Batch:
        return next(self._batches)

    def step(self, batch: Batch, learning_rate: float, epsilon: float | None) -> float:
        self._learning_rate.assign(learning_rate)
        if epsilon is not None:
            self._epsilon.assign(epsilon)
        return float(self._traced_step(batch))

    def update_batch_norm(self, batch: Batch) -> None:
        self._forward = self._forward or runtime.without_autograph(self._trace_forward_pass)
        self._forward(batch)

    def weights(self) -> State:
        return [variable.numpy() for variable in self._weights]

    def state(self) -> Iterable[Any]:
        return (variable.numpy() for variable in self._variables)

    def restore(self, state: State) -> None:
        for variable, value in zip(self._variables, state):
            variable.assign(value)

    def checkpoint_name(self, step: int) -> str:
        return "ckpt-0"  # `train_loop` numbers its own checkpoints from 1

    def _checkpoint(self, with_optimizer: bool) -> Any:
        optimizer = {"optimizer": self._averager or self._optimizer} if with_optimizer else {}
        return tf.train.Checkpoint(step=self._step_count, model=self._model, **optimizer)

    def save(self, prefix: str, resumable: bool) -> None:
        for weight in self._model.trainable_variables if self._averager else ():
            self._averager.get_slot(weight, "average").assign(weight)
        checkpoint = self._checkpoint(resumable or bool(self._averager))
        checkpoint.save_counter.assign(0)  # This creates the counter, which the exporters need.
        checkpoint.write(prefix)

    def load(self, prefix: str) -> None:
        self._checkpoint(with_optimizer=True).restore(prefix).expect_partial()

    def detect(self, configs: dict[str, Any], max_images: int) -> Iterable[ImageDetections]:
        detector: Detector = self._detector or Detector(self._model, configs, max_images)
        self._detector = detector
        return detector
