"""Export by the functions behind `exporter_main_v2.py` and `export_tflite_graph_tf2.py`."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any

import tensorflow as tf
from object_detection import export_tflite_graph_lib_tf2, exporter_lib_v2
from object_detection.utils import config_util

from .. import messages, runtime, signatures, tflite
from .inference import Checkpoint, Records


def export(job: messages.Export, loaded: Checkpoint) -> dict[str, Any]:
    """Returns the interface of what it wrote."""
    configs = runtime.read_configs(job.config_path)
    pipeline = config_util.create_pipeline_proto_from_configs(configs)
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        # The exporters take a folder's latest checkpoint, and know nothing of averaged weights.
        weights, exported = os.path.join(scratch, "weights"), os.path.join(scratch, "exported")
        tf.train.CheckpointManager(tf.train.Checkpoint(model=loaded.model), weights, 1).save()
        saved_model = os.path.join(exported, "saved_model")
        if job.form == messages.SAVED_MODEL:
            exporter_lib_v2.export_inference_graph("image_tensor", pipeline, weights, exported)
            return signatures.interface_of(shutil.move(saved_model, job.folder))
        # The faster suppression gives each anchor one class and lets classes suppress each other,
        # which the checkpoint does not.
        export_tflite_graph_lib_tf2.export_tflite_model(
            pipeline, weights, exported, _most_detections(pipeline.model), use_regular_nms=True
        )
        reader = configs["train_input_config"]
        reader.num_epochs, reader.load_instance_masks = 1, False
        reader.shuffle_buffer_size = min(reader.shuffle_buffer_size, tflite.CALIBRATION_IMAGES)
        return tflite.convert(
            saved_model,
            os.path.join(job.folder, "model.tflite"),
            tflite.input_of(configs["model"], loaded.model),
            job.quantize,
            lambda: (record["image"] for record in Records(reader)),
        )


def _most_detections(model: Any) -> int:
    if model.HasField("center_net"):
        return int(model.center_net.object_center_params.max_box_predictions)
    return int(model.ssd.post_processing.batch_non_max_suppression.max_total_detections)
