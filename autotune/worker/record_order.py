"""Changes which records the training input reads first, for any input that is built in a block."""

from __future__ import annotations

from typing import Any, Callable, ContextManager
from unittest import mock

import tensorflow as tf
from object_detection.builders import dataset_builder

from . import messages


def with_worst_case(worst: messages.WorstCase | None) -> ContextManager[Any]:
    """Mix in the records that need the most memory, so that a short run reaches a full run's peak."""

    def mixed(usual: Any) -> Any:
        if worst is None:
            return usual
        source_indices = ([0] * worst.spacing + [1]) * worst.records
        choices = tf.data.Dataset.from_tensor_slices(tf.constant(source_indices, tf.int64))
        only_usual = tf.data.Dataset.from_tensors(tf.constant(0, tf.int64)).repeat()
        sources = [usual.repeat(), tf.data.TFRecordDataset(worst.path).repeat()]
        return tf.data.experimental.choose_from_datasets(sources, choices.concatenate(only_usual))

    return _changing_records(mixed)


def skipping(count: Any) -> ContextManager[Any]:
    """Skip the first `count` records. If that is a variable, each new iterator reads it again."""

    def rest(usual: Any) -> Any:
        return tf.data.Dataset.from_tensors(0).flat_map(lambda _: usual.repeat().skip(count))

    return _changing_records(rest)


def _changing_records(change: Callable[[Any], Any]) -> ContextManager[Any]:
    read_dataset = dataset_builder.read_dataset

    def read(*args: Any, **kwargs: Any) -> Any:
        usual = read_dataset(*args, **kwargs)
        changed = change(usual)
        # This keeps the dataset's TF1 class, which decides the parallelism of the later `map`.
        return usual if changed is usual else usual.take(0).concatenate(changed)

    return mock.patch.object(dataset_builder, "read_dataset", read)
