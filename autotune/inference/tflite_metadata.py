"""Build the metadata from which MediaPipe and the TFLite Task Library learn how to run a detector.

The tables and slot numbers are those of TFLite's `metadata_schema.fbs`. They are written directly,
because the usual writer, `tflite-support`, needs a protobuf older than version 4.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autotune.inference import flatbuffer
from autotune.store.export_folder import LABELS

# The slots of each table.
_MODEL_NAME, _MODEL_SUBGRAPHS, _MODEL_MIN_PARSER_VERSION = 0, 3, 7
_GRAPH_INPUTS, _GRAPH_OUTPUTS, _GRAPH_OUTPUT_GROUPS = 2, 3, 8
_TENSOR_NAME, _TENSOR_CONTENT, _TENSOR_PROCESS_UNITS, _TENSOR_STATS, _TENSOR_FILES = 0, 3, 4, 5, 6
_UNION_TYPE, _UNION_VALUE, _CONTENT_RANGE = 0, 1, 2
_GROUP_NAME, _GROUP_TENSORS = 0, 1
_FILE_NAME, _FILE_TYPE = 0, 2
_IMAGE_COLOUR_SPACE = 0
_BOX_INDEX, _BOX_TYPE = 0, 1
_MEAN, _STD = 0, 1
_RANGE_MIN, _RANGE_MAX = 0, 1
_STATS_MAX, _STATS_MIN = 0, 1

# The values of enums and of union types.
_FEATURE_CONTENT, _IMAGE_CONTENT, _BOX_CONTENT = np.uint8(1), np.uint8(2), np.uint8(3)
_RGB, _GREY = np.uint8(1), np.uint8(2)
_NORMALISATION = np.uint8(1)
_BOX_BOUNDARIES = np.uint8(1)
_VALUE_LABELS = np.uint8(3)


def build(interface: Mapping[str, Any]) -> bytes:
    """Return the metadata of a detector whose outputs are boxes, classes, scores and count."""
    feature = {_UNION_TYPE: _FEATURE_CONTENT, _UNION_VALUE: {}}
    # The index says where left, top, right and bottom are in a row of ymin, xmin, ymax, xmax.
    layout = {_BOX_INDEX: np.array([1, 0, 3, 2], np.uint32), _BOX_TYPE: _BOX_BOUNDARIES}
    box = {_UNION_TYPE: _BOX_CONTENT, _UNION_VALUE: layout}
    last_axis = {_CONTENT_RANGE: {_RANGE_MIN: np.uint32(2), _RANGE_MAX: np.uint32(2)}}
    labels = [{_FILE_NAME: LABELS, _FILE_TYPE: _VALUE_LABELS}]
    # Programs that read the metadata look for exactly these names.
    outputs = [
        {_TENSOR_NAME: "location", _TENSOR_CONTENT: box | last_axis},
        {_TENSOR_NAME: "category", _TENSOR_CONTENT: feature | last_axis, _TENSOR_FILES: labels},
        {_TENSOR_NAME: "score", _TENSOR_CONTENT: feature | last_axis},
        {_TENSOR_NAME: "number of detections", _TENSOR_CONTENT: feature},
    ]
    group = {_GROUP_NAME: "detection_result", _GROUP_TENSORS: ["location", "category", "score"]}
    graph = {
        _GRAPH_INPUTS: [_image(interface["input"])],
        _GRAPH_OUTPUTS: outputs,
        _GRAPH_OUTPUT_GROUPS: [group],
    }
    model = {
        _MODEL_NAME: "ObjectDetector",
        _MODEL_SUBGRAPHS: [graph],
        _MODEL_MIN_PARSER_VERSION: "1.2.0",  # Tensor groups were added in this version.
    }
    return flatbuffer.build(model, b"M001")


def _image(spec: Mapping[str, Any]) -> dict[int, Any]:
    mean, std = np.array(spec["mean"], np.float32), np.array(spec["std"], np.float32)
    properties = {_IMAGE_COLOUR_SPACE: _RGB if spec["shape"][3] == 3 else _GREY}
    normalisation = {_UNION_TYPE: _NORMALISATION, _UNION_VALUE: {_MEAN: mean, _STD: std}}
    return {
        _TENSOR_NAME: "image",
        _TENSOR_CONTENT: {_UNION_TYPE: _IMAGE_CONTENT, _UNION_VALUE: properties},
        _TENSOR_PROCESS_UNITS: [normalisation],
        _TENSOR_STATS: {_STATS_MAX: (255 - mean) / std, _STATS_MIN: (0 - mean) / std},
    }
