"""Export by the function behind `export_inference_graph.py`."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any
from unittest import mock

import tensorflow.compat.v1 as tf
from object_detection import exporter
from object_detection.utils import config_util

from .. import messages, runtime, signatures
from .inference import Checkpoint


def export(job: messages.Export, loaded: Checkpoint) -> dict[str, Any]:
    """Writes the frozen graph and the SavedModel. Returns their interface."""
    pipeline = config_util.create_pipeline_proto_from_configs(runtime.read_configs(job.config_path))
    # It only prints the graph's size, and needs `tf.contrib`.
    unprofiled = mock.patch.object(exporter, "profile_inference_graph")
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch, unprofiled:
        # The exporter leaves its copy of the averaged weights in the temporary folder.
        with tf.Graph().as_default(), mock.patch.object(tempfile, "tempdir", scratch):
            exporter.export_inference_graph("image_tensor", pipeline, loaded.prefix, scratch)
        for name in ("frozen_inference_graph.pb", "saved_model"):
            shutil.move(os.path.join(scratch, name), job.folder)
    return signatures.interface_of(os.path.join(job.folder, "saved_model"))
