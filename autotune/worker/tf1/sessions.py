"""Helpers for TF1 sessions: the GPU memory cap, loading values, and reading inputs."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Iterator, Sequence

import tensorflow.compat.v1 as tf

from .. import runtime

_STILL_FILLING_SECONDS = 2.0  # queues that do not change for this long have stopped filling
_MAX_FILLING_SECONDS = 20.0


def session_config() -> Any:
    """Return the session config of `legacy/train.py`, with the cap on the GPU memory pool."""
    config = tf.ConfigProto(allow_soft_placement=True)
    if runtime.gpu_cap_bytes():
        devices = config.gpu_options.experimental.virtual_devices.add()
        devices.memory_limit_mb.append(runtime.gpu_cap_bytes() >> 20)
    return config


def load(session: Any, variables: Sequence[Any], values: Sequence[Any]) -> None:
    """Assign values through each variable's initializer, which adds nothing to the graph."""
    assignments = [variable.initializer for variable in variables]
    session.run(assignments, {op.inputs[1]: value for op, value in zip(assignments, values)})


def one_epoch(session: Any, iterator: Any, tensors: Any) -> Iterator[Any]:
    """Restart a dataset's iterator, and yield the values of `tensors` for each of its elements."""
    session.run(iterator.initializer)
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            yield session.run(tensors)


class Queues:
    """The default graph's input queues. They fill whenever training pauses, such as to save."""

    def __init__(self) -> None:
        queues = [runner.queue for runner in tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)]
        inputs = [queue for queue in queues if queue.queue_ref.op.type.startswith("PaddingFIFO")]
        self._sizes = [queue.size() for queue in inputs]
        self._capacities = [queue.queue_ref.op.get_attr("capacity") for queue in inputs]

    def wait_until_full(self, session: Any) -> None:
        """Wait until the queues are full or have stopped growing, or the time is up."""
        started = changed = time.monotonic()
        sizes = None
        while sizes != self._capacities:
            before, sizes, now = sizes, session.run(self._sizes), time.monotonic()
            changed = changed if sizes == before else now
            if now - changed > _STILL_FILLING_SECONDS or now - started > _MAX_FILLING_SECONDS:
                return
            time.sleep(0.05)
