"""Runs the input reader and queues of `legacy/train.py` in a graph of their own.

The batches are fed to the model's graph, so the augmentations can change without a new model.
"""

from __future__ import annotations

import copy
from typing import Any

import tensorflow.compat.v1 as tf
from object_detection.builders import dataset_builder, preprocessor_builder
from object_detection.legacy.trainer import create_input_queue

from .. import messages, record_order
from . import sessions


def next_record(reader_config: Any) -> Any:
    dataset = dataset_builder.build(reader_config)
    return dataset_builder.make_initializable_iterator(dataset).get_next()


class Reader:
    """Produces training batches. With worst-case records, it fills its queues for peak memory."""

    def __init__(
        self, configs: dict[str, Any], worst: messages.WorstCase | None, first_record: int
    ) -> None:
        train_config = configs["train_config"]
        reader_config = copy.deepcopy(configs["train_input_config"])  # `input_key` must not change
        reader_config.num_epochs = 0
        skipping = record_order.skipping(first_record)
        with tf.Graph().as_default(), tf.device("/cpu:0"), skipping, record_order.with_worst_case(
            worst
        ):
            self.tensors = create_input_queue(
                train_config.batch_size,
                lambda: next_record(reader_config),
                train_config.batch_queue_capacity,
                train_config.num_batch_queue_threads,
                train_config.prefetch_queue_capacity,
                list(map(preprocessor_builder.build, train_config.data_augmentation_options)),
            ).dequeue()
            self._queues = sessions.Queues()
            self._session = tf.Session(config=sessions.session_config())
            self._session.run(tf.tables_initializer())
            self._coordinator = tf.train.Coordinator()
            self._threads = tf.train.start_queue_runners(self._session, self._coordinator)
        self._must_fill = worst is not None

    def next_batch(self) -> list[dict[str, Any]]:
        try:
            batch: list[dict[str, Any]] = self._session.run(self.tensors)
        except tf.errors.OutOfRangeError:  # a reading thread failed, and closed the queue
            self._coordinator.raise_requested_exception()
            raise
        if self._must_fill:
            self._must_fill = False
            self._queues.wait_until_full(self._session)
        return batch

    def close(self) -> None:
        self._coordinator.request_stop()
        self._coordinator.join(self._threads, ignore_live_threads=True)
        self._session.close()
