"""What a probe needs of the library's model, in either generation."""

from __future__ import annotations

import abc
import copy
from typing import Any, Iterable

import numpy as np

from . import messages
from .detections import Sighting

Batch = Any
State = Any  # an array for each weight, then the optimizer's, and last the step count


class WarmModel(abc.ABC):
    """Model, optimizer and training step for one shape, built once and used for many candidates."""

    restored_variables: int | None
    inherited_steps = 0  # where the fine-tuning checkpoint makes the library's schedule begin
    graph_operations: int | None = None  # of the step, where the script makes several copies of it
    weight_names: list[str]

    @abc.abstractmethod
    def select_input(self, configs: dict[str, Any], worst: messages.WorstCase | None) -> None:
        """Only one reader runs at a time, so that only one holds buffers."""

    @abc.abstractmethod
    def next_batch(self) -> Batch: ...

    @abc.abstractmethod
    def step(self, batch: Batch, rate: float, epsilon: float | None) -> float:
        """Returns the loss."""

    @abc.abstractmethod
    def weights(self) -> State: ...

    @abc.abstractmethod
    def state(self) -> Iterable[Any]: ...

    @abc.abstractmethod
    def restore(self, state: State) -> None: ...

    @abc.abstractmethod
    def reset(self, seed: int) -> None:
        """To where a new training on this seed would start. A new model is there already."""

    @abc.abstractmethod
    def detect(self, configs: dict[str, Any], max_images: int) -> Iterable[Sighting]:
        """In inference mode, on the held-out images."""


def model_key(configs: dict[str, Any], fed: Iterable[str]) -> bytes:
    """All that a model is built from: the config, less its input and the optimizer's `fed` fields."""
    train_config = copy.deepcopy(configs["train_config"])
    train_config.ClearField("data_augmentation_options")
    optimizer = getattr(train_config.optimizer, train_config.optimizer.WhichOneof("optimizer"))
    for name in fed:
        if name in optimizer.DESCRIPTOR.fields_by_name:
            optimizer.ClearField(name)
    parts = [configs["model"], train_config, configs["eval_config"], *configs["eval_input_configs"]]
    return b"|".join(part.SerializeToString(deterministic=True) for part in parts)


def input_key(configs: dict[str, Any], worst: messages.WorstCase | None) -> bytes:
    parts = [configs["train_input_config"], *configs["train_config"].data_augmentation_options]
    return b"|".join(part.SerializeToString() for part in parts) + repr(worst).encode()


def compacted(state: Iterable[Any]) -> State:
    """An optimizer that has seen no step is arrays of one value each, which need take no memory."""
    return [
        np.broadcast_to(array.flat[0], array.shape)
        if array.size > 1 and array.min() == array.max()
        else array
        for array in map(np.asarray, state)
    ]
