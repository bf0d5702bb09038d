"""Makes a short run read the records that need the most memory, to reach a full run's peak."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator
from unittest import mock

import tensorflow as tf
from object_detection.builders import dataset_builder

from . import messages


@contextlib.contextmanager
def mixed_in(worst: messages.WorstCase | None) -> Iterator[None]:
    """Mix `worst`'s records among the first shuffled records of any input built in this block."""
    read_dataset = dataset_builder.read_dataset

    def read_with_worst(*args: Any, **kwargs: Any) -> Any:
        usual = read_dataset(*args, **kwargs)
        if worst is None:
            return usual
        source_indices = ([0] * worst.spacing + [1]) * worst.records
        choices = tf.data.Dataset.from_tensor_slices(tf.constant(source_indices, tf.int64))
        only_usual = tf.data.Dataset.from_tensors(tf.constant(0, tf.int64)).repeat()
        sources = [usual.repeat(), tf.data.TFRecordDataset(worst.path).repeat()]
        mixed = tf.data.experimental.choose_from_datasets(sources, choices.concatenate(only_usual))
        # This keeps the dataset's TF1 class, which decides the parallelism of the later `map`.
        return usual.take(0).concatenate(mixed)

    with mock.patch.object(dataset_builder, "read_dataset", read_with_worst):
        yield
