"""The library's model, optimizer and training step, traced once and used for many candidates."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import tensorflow as tf
from object_detection import model_lib, model_lib_v2
from object_detection.builders import model_builder, optimizer_builder

from . import runtime

Batch = Any
State = Any  # one array for each of `WarmModel.variables`


def seeded_model(model_config: Any, seed: int) -> Any:
    random.seed(seed)
    np.random.seed(seed)
    tf.random.set_seed(seed)
    return model_builder.build(model_config, is_training=True, add_summaries=False)


def set_training(model: Any, training: bool) -> None:
    """The library's own way to switch one model between its two modes."""
    model._is_training = training
    tf.compat.v1.keras.backend.set_learning_phase(training)


class WarmModel:
    """Rate and epsilon live in variables, so changing them needs no new trace."""

    def __init__(self, model: Any, configs: dict[str, Any], strategy: Any, batches: Any) -> None:
        self.model = model
        self._configs = configs
        self._strategy = strategy
        self._example = tf.nest.map_structure(
            lambda tensor: strategy.experimental_local_results(tensor)[0][:1], next(batches)
        )
        with strategy.scope():
            self.restored_variables = self._create_variables(model)
            self._step_count = tf.Variable(0, dtype=tf.int64, trainable=False)
            self._rate = tf.Variable(0.0, trainable=False)
            self._epsilon = tf.Variable(1.0, trainable=False)
            self._optimizer = self._create_optimizer()
        self.weights = list(model.variables)  # before tracing hands the model the step count too
        self.variables = [*self.weights, *self._optimizer.variables(), self._step_count]
        self._traced_step = runtime.without_autograph(
            lambda on: self._trace(batches.element_spec, on)
        )

    def _create_variables(self, model: Any) -> int | None:
        """One eager pass makes the variables, which saves the second trace of the step."""
        train_config = self._configs["train_config"]
        features, labels = self._example
        set_training(model, False)
        labels = model_lib.unstack_batch(labels, train_config.unpad_groundtruth_tensors)
        model_lib.provide_groundtruth(model, labels)
        model.predict(features["image"], features["true_image_shape"])
        if not train_config.fine_tune_checkpoint:
            return None
        before = [variable.numpy() for variable in model.variables]
        model_lib_v2.load_fine_tune_checkpoint(
            model,
            train_config.fine_tune_checkpoint,
            train_config.fine_tune_checkpoint_type,
            train_config.fine_tune_checkpoint_version,
            False,
            None,
            train_config.unpad_groundtruth_tensors,
        )
        return sum(not np.array_equal(a, b.numpy()) for a, b in zip(before, model.variables))

    def _create_optimizer(self) -> Any:
        config = type(self._configs["train_config"].optimizer)()
        config.CopyFrom(self._configs["train_config"].optimizer)
        # Averaged weights lag far behind a short probe, and never feed back into training.
        config.use_moving_average = False
        if config.HasField("rms_prop_optimizer"):
            config.rms_prop_optimizer.decay = 0.0  # the caller folds it into the rate
        optimizer, _ = optimizer_builder.build(config, global_step=self._step_count)
        optimizer._hyper["learning_rate"] = self._rate
        optimizer.epsilon = self._epsilon
        optimizer._create_all_weights(self.model.trainable_variables)
        return optimizer

    def _trace(self, batch_spec: Any, autograph: bool) -> Any:
        train_config = self._configs["train_config"]
        clip_norm = train_config.gradient_clipping_by_norm

        def replica_step(features: Any, labels: Any) -> Any:
            return model_lib_v2.eager_train_step(
                self.model,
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
        traced.get_concrete_function()
        return traced

    def step(self, batch: Batch, rate: float, epsilon: float | None) -> float:
        self._rate.assign(rate)
        if epsilon is not None:
            self._epsilon.assign(epsilon)
        return float(self._traced_step(batch))

    def state(self) -> State:
        return [variable.numpy() for variable in self.variables]

    def restore(self, state: State) -> None:
        for variable, value in zip(self.variables, state):
            variable.assign(value)

    def at_rest(self, weights: State) -> State:
        """A state with these weights, and an optimizer that has seen no step."""
        rest = self.variables[len(weights) :]
        return [*weights, *(np.zeros(v.shape, v.dtype.as_numpy_dtype) for v in rest)]

    def initial_state(self, seed: int) -> State:
        """What a new training on this seed would start from."""
        model = seeded_model(self._configs["model"], seed)
        self._create_variables(model)
        return self.at_rest([variable.numpy() for variable in model.variables])
