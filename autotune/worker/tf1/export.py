"""Export a TF1 model with the code behind `export_inference_graph.py`."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any
from unittest import mock

import tensorflow.compat.v1 as tf
from object_detection import exporter
from object_detection.utils import config_util

from .. import messages, runtime
from ..exported import signatures
from .inference import Checkpoint


def export(job: messages.Export, loaded: Checkpoint) -> dict[str, Any]:
    """Write the SavedModel to `job.path` and the frozen graph beside it. Return the signature."""
    pipeline = config_util.create_pipeline_proto_from_configs(runtime.read_configs(job.config_path))
    # The profiler only prints the graph's size, and it needs `tf.contrib`.
    no_profiler = mock.patch.object(exporter, "profile_inference_graph")
    # The exporter never removes its temporary copy of the averaged weights.
    with tf.Graph().as_default(), no_profiler, mock.patch.object(tempfile, "tempdir", job.scratch):
        exporter.export_inference_graph("image_tensor", pipeline, loaded.prefix, job.scratch)
    shutil.move(os.path.join(job.scratch, "frozen_inference_graph.pb"), os.path.dirname(job.path))
    return signatures.interface_of(shutil.move(os.path.join(job.scratch, "saved_model"), job.path))
