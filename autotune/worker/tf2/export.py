"""Export a TF2 model with the code behind `exporter_main_v2.py` and `export_tflite_graph_tf2.py`."""

from __future__ import annotations

import os
import shutil
from typing import Any, Iterator

import numpy as np
import tensorflow as tf
from object_detection import export_tflite_graph_lib_tf2, exporter_lib_v2
from object_detection.builders import model_builder
from object_detection.protos import input_reader_pb2
from object_detection.utils import config_util

from .. import messages, runtime
from ..detections import DECODED_AT_ONCE
from ..exported import signatures, tflite
from .inference import Checkpoint, Records


def export(job: messages.Export, loaded: Checkpoint) -> dict[str, Any]:
    """Write a SavedModel or TFLite file to `job.path`, and describe its input and outputs."""
    pipeline = config_util.create_pipeline_proto_from_configs(runtime.read_configs(job.config_path))
    # The exporters ignore a checkpoint's moving averages. So they get a new checkpoint of
    # `loaded.model`, whose weights already are the averages if the config uses averages.
    weights, exported = (os.path.join(job.scratch, name) for name in ("weights", "exported"))
    prefix = tf.train.CheckpointManager(tf.train.Checkpoint(model=loaded.model), weights, 1).save()
    if job.form == messages.SAVED_MODEL:
        exporter_lib_v2.export_inference_graph("image_tensor", pipeline, weights, exported)
        return signatures.interface_of(shutil.move(os.path.join(exported, "saved_model"), job.path))

    interface = _save_for_tflite(job, pipeline, prefix, exported)
    converter = tf.lite.TFLiteConverter.from_saved_model(exported)
    if job.quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if job.quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    elif job.quantize == "int8":
        converter.representative_dataset = lambda: _calibration_inputs(job, interface["input"])
        converter.inference_input_type = tf.as_dtype(job.input_type)
    with open(job.path, "wb") as file:
        file.write(converter.convert())
    return interface


def _save_for_tflite(
    job: messages.Export, pipeline: Any, prefix: str, folder: str
) -> dict[str, Any]:
    """Write the SavedModel that the converter reads, and return the TFLite file's description."""
    config = getattr(pipeline.model, pipeline.model.WhichOneof("model"))
    if pipeline.model.HasField("ssd"):
        limit = config.post_processing.batch_non_max_suppression.max_total_detections
        model = model_builder.build(pipeline.model, is_training=False)
        module = export_tflite_graph_lib_tf2.SSDModule(pipeline, model, limit, True)
        mean, std = _normalisation_of(model)
    else:
        limit = config.object_center_params.max_box_predictions
        module = export_tflite_graph_lib_tf2.CenterNetModule(pipeline, limit, False)
        model = module.get_model()
        mean, std = [0.0], [1.0]  # CenterNet normalises the pixels itself.
    restored = tf.train.Checkpoint(model=model).restore(prefix).expect_partial()
    shape = module.input_shape()
    detect = module.inference_fn.get_concrete_function(tf.TensorSpec(shape))
    restored.assert_existing_objects_matched()

    # MediaPipe cannot normalise each channel differently, so a model that needs it does so itself.
    takes_raw_pixels = job.input_type == "uint8" or len(set(zip(mean, std))) > 1

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def serve(image: Any) -> Any:
        return detect((tf.cast(image, tf.float32) - mean) / std if takes_raw_pixels else image)

    # For int8, the converter itself changes the input's type, so that every op runs on integers.
    dtype = "float32" if job.quantize == "int8" else job.input_type
    signature = serve.get_concrete_function(tf.TensorSpec(shape, dtype, "input"))
    tf.saved_model.save(module, folder, signatures=signature)

    image = {
        "name": "image",
        "dtype": job.input_type,
        "shape": shape,
        "resize": tflite.RESIZE_METHODS[config.image_resizer.fixed_shape_resizer.resize_method],
        "mean": np.broadcast_to(0.0 if takes_raw_pixels else mean, shape[3]).tolist(),
        "std": np.broadcast_to(1.0 if takes_raw_pixels else std, shape[3]).tolist(),
    }
    shapes = ([1, limit, 4], [1, limit], [1, limit], [1])
    outputs = [
        {"name": name, "dtype": "float32", "shape": output_shape}
        for name, output_shape in zip(messages.TFLITE_OUTPUTS, shapes)
    ]
    return {"input": image, "outputs": outputs}


def _normalisation_of(model: Any) -> tuple[list[float], list[float]]:
    """Find an SSD's mean and std for each channel, by preprocessing a black and a white image."""
    black, white = (
        model.preprocess(tf.fill([1, 8, 8, 3], level))[0].numpy()[0, 0, 0].astype(float)
        for level in (0.0, 255.0)
    )
    std = 255 / (white - black)
    return (0.0 - (black * std).round(3)).tolist(), std.round(3).tolist()


def _calibration_inputs(job: messages.Export, spec: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the images that set an int8 model's ranges. `spec` describes the model's input."""
    reader = input_reader_pb2.InputReader(num_epochs=1, shuffle=False, num_readers=1)
    reader.num_parallel_map_calls = DECODED_AT_ONCE
    reader.tf_record_input_reader.input_path.append(job.calibration_path)
    for record in Records(reader):
        image = tflite.prepare_input(record["image"], spec).astype(np.float32)
        if job.input_type == "uint8":
            # Calibrating on all of 0-255 gives a quantization scale of 1, so raw pixels are valid.
            image.flat[:2] = 0, 255
        yield [image]
