"""The interface through which probes train a model. tf1/ and tf2/ each implement it."""

from __future__ import annotations

import abc
import copy
from typing import Any, Iterable

import numpy as np

from . import messages
from .detections import ImageDetections

Batch = Any
State = Any  # a list of arrays: the weights, then the optimizer's variables, then the step count


class WarmModel(abc.ABC):
    """A model with its optimizer and training step, built once and used for many candidates."""

    restored_variables: int | None  # the number set by the fine-tuning checkpoint; None without one
    inherited_steps = 0  # the step count restored from the fine-tuning checkpoint
    graph_operations: int | None = None  # the number of ops in a TF2 training step's graph
    weight_names: list[str]
    _detector: Any = None  # tf1's or tf2's Detector, which the first call of `detect` builds

    @abc.abstractmethod
    def select_input(
        self, configs: dict[str, Any], worst: messages.WorstCase | None, first_record: int | None
    ) -> None:
        """Switch to this config's input pipeline. The previous one stops, to save memory.

        Reading starts at `first_record`. If that is None, a pipeline that is running may continue.
        """

    @abc.abstractmethod
    def next_batch(self) -> Batch: ...

    @abc.abstractmethod
    def step(self, batch: Batch, learning_rate: float, epsilon: float | None) -> float:
        """Run one training step, and return its loss."""

    @abc.abstractmethod
    def update_batch_norm(self, batch: Batch) -> None:
        """Move the batch-norm statistics as a training step would, but no other weight."""

    @abc.abstractmethod
    def weights(self) -> State: ...

    @abc.abstractmethod
    def state(self) -> Iterable[Any]: ...

    @abc.abstractmethod
    def restore(self, state: State) -> None: ...

    @abc.abstractmethod
    def checkpoint_name(self, step: int) -> str:
        """Return a checkpoint name that the Object Detection API's loop will not overwrite."""

    @abc.abstractmethod
    def save(self, prefix: str, resumable: bool) -> None:
        """Write a checkpoint in the Object Detection API's format.

        Probes keep no moving averages. If the config uses them, copies of the weights fill in.
        Unless the checkpoint must be `resumable`, the optimizer's state may be left out.
        """

    @abc.abstractmethod
    def load(self, prefix: str) -> None:
        """Restore the weights and the step, and the optimizer's state if the checkpoint has it."""

    @abc.abstractmethod
    def detect(self, configs: dict[str, Any], max_images: int) -> Iterable[ImageDetections]:
        """Run the current weights over the first `max_images` validation images."""

    def detect_again(self, image: ImageDetections) -> None:
        """Run the model on an image from `detect`, so that it can be timed without the decoding."""
        self._detector.detect(image.features["image"], image.features["true_image_shape"])


def model_key(configs: dict[str, Any], fed: Iterable[str]) -> bytes:
    """Return a key that is equal for configs that differ only in input or `fed` optimizer fields."""
    train_config = copy.deepcopy(configs["train_config"])
    train_config.ClearField("data_augmentation_options")
    train_config.ClearField("num_steps")
    train_config.optimizer.ClearField("moving_average_decay")
    optimizer = getattr(train_config.optimizer, train_config.optimizer.WhichOneof("optimizer"))
    for name in fed:
        if name in optimizer.DESCRIPTOR.fields_by_name:
            optimizer.ClearField(name)
    parts = [configs["model"], train_config, configs["eval_config"], *configs["eval_input_configs"]]
    return b"|".join(part.SerializeToString(deterministic=True) for part in parts)


def input_key(configs: dict[str, Any], worst: messages.WorstCase | None) -> bytes:
    """Return a key that is equal for configs of one model that can share an input pipeline."""
    parts = [configs["train_input_config"], *configs["train_config"].data_augmentation_options]
    return b"|".join(part.SerializeToString() for part in parts) + repr(worst).encode()


def compacted(state: Iterable[Any]) -> State:
    """Return the state with constant arrays, such as a new optimizer's, stored as one value each."""
    return [
        np.broadcast_to(array.flat[0], array.shape)
        if array.size > 1 and array.min() == array.max()
        else array
        for array in map(np.asarray, state)
    ]
