"""Answer `Weigh` jobs in the fake worker, which really allocates the memory of a known formula."""

import os
import re
import time
from pathlib import Path

from autotune.worker import messages

MIB = 1 << 20
STATE_BYTES = 4 * MIB
WEIGHT_BYTES = STATE_BYTES // 2  # and a step holds their gradients too
ON_A_GPU = 1.25


def tensor_bytes(batch_size, pixels):
    return STATE_BYTES + WEIGHT_BYTES + batch_size * (MIB + 400 * pixels)


def weigh(job, emit, take):
    text = Path(job.config_path).read_text()
    batch_size, height, width = (
        int(re.search(rf"\b(?:{name}): (\d+)", text)[1])
        for name in ("batch_size", "height|min_dimension", "width|max_dimension")
    )
    peak = tensor_bytes(1 if job.evaluate_every else batch_size, height * width)
    if os.environ["CUDA_VISIBLE_DEVICES"] == "-1":
        assert os.environ.items() >= messages.POOLED_CPU.items()
        take(peak)
        time.sleep(0.1)
    else:
        peak = int(peak * ON_A_GPU)
    emit(messages.Weighed(peak, STATE_BYTES, WEIGHT_BYTES))
    return messages.Done()


def fill(job, mib_per_image):
    """Allocate a batch with TensorFlow's own allocator, and return the failure if there is one."""
    import tensorflow as tf

    batch_size = int(re.search(r"\bbatch_size: (\d+)", Path(job.config_path).read_text())[1])
    try:
        tf.fill([batch_size, mib_per_image, MIB // 4], 1.0)
    except tf.errors.OpError as error:
        return messages.Failed.of(error)
    return None
