"""Finish a converted TFLite detector, so that it follows its config and MediaPipe accepts it.

TensorFlow's converter has no option for any of this, so the file itself is edited. The slot numbers
are those of TFLite's `schema.fbs`.
"""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from autotune.inference import flatbuffer, tflite_metadata
from autotune.inference.flatbuffer import Node
from autotune.pipeline.document import Document
from autotune.store.export_folder import LABELS

SSD_NMS = ("model", "ssd", "post_processing", "batch_non_max_suppression")

_MODEL_VERSION, _MODEL_SUBGRAPHS, _MODEL_BUFFERS, _MODEL_METADATA, _MODEL_SIGNATURES = 0, 2, 4, 6, 7
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS, _GRAPH_OPERATORS = 0, 1, 2, 3
_TENSOR_NAME = 3
_OPERATOR_CUSTOM_OPTIONS = 5
_SIGNATURE_OUTPUTS = 1
_TENSOR_MAP_KEY, _TENSOR_MAP_INDEX = 0, 1
_BUFFER_DATA = 0
_METADATA_NAME, _METADATA_BUFFER = 0, 1


def finish(converted: bytes, interface: Mapping[str, Any], config: Document, labels: str) -> bytes:
    """Return the file with the config's NMS settings, the tensors of `interface`, and metadata."""
    model = Node.root(bytearray(converted))
    graph = model.children(_MODEL_SUBGRAPHS)[0]
    for operator in graph.children(_GRAPH_OPERATORS):
        # The only custom operator is an SSD's TFLite_Detection_PostProcess.
        if options := operator.content(_OPERATOR_CUSTOM_OPTIONS):
            updated = flexbuffers.Loads(options) | _nms_options(config)
            operator.replace(_OPERATOR_CUSTOM_OPTIONS, bytes(flexbuffers.Dumps(updated)))
    _order_outputs(model, graph)
    _name_tensors(graph, interface)
    return _with_metadata(model, tflite_metadata.build(interface), labels)


def _nms_options(config: Document) -> dict[str, Any]:
    """Return the settings that the Object Detection API's exporter leaves out or rounds."""
    ssd, nms = config.get(("model", "ssd")), config.get(SSD_NMS)
    return {
        "detections_per_class": nms.max_detections_per_class,
        # TFLite's fast NMS keeps one class for each box, and lets classes suppress each other.
        "use_regular_nms": not nms.use_class_agnostic_nms,
        "nms_score_threshold": nms.score_threshold,
        "num_classes": ssd.num_classes - ssd.explicit_background_class,
    }


def _order_outputs(model: Node, graph: Node) -> None:
    """Put the outputs in the order boxes, classes, scores, count.

    The exporter returns them in reverse, so the signature calls them `output_3` to `output_0`. A
    TensorFlow that is too old to write a signature already gives the right order.
    """
    for signature in model.children(_MODEL_SIGNATURES):
        outputs = signature.children(_SIGNATURE_OUTPUTS)
        outputs.sort(key=lambda output: output.content(_TENSOR_MAP_KEY), reverse=True)
        indices = np.array([output.integer(_TENSOR_MAP_INDEX) for output in outputs], "<i4")
        graph.replace(_GRAPH_OUTPUTS, indices.tobytes(), item_bytes=4)


def _name_tensors(graph: Node, interface: Mapping[str, Any]) -> None:
    """Give the input and output tensors the names that `interface` lists.

    Popular scripts take the default name, `StatefulPartitionedCall`, to mean another output order.
    """
    tensors = graph.children(_GRAPH_TENSORS)
    listed = graph.content(_GRAPH_INPUTS, 4) + graph.content(_GRAPH_OUTPUTS, 4)
    described = [interface["input"], *interface["outputs"]]
    for index, tensor in zip(np.frombuffer(listed, "<i4"), described, strict=True):
        tensors[index].replace(_TENSOR_NAME, tensor["name"].encode())


def _with_metadata(model: Node, metadata: bytes, labels: str) -> bytes:
    """Add the metadata as a buffer, and the labels as a ZIP archive at the end of the file."""
    buffers = model.children(_MODEL_BUFFERS)
    entry = {_METADATA_NAME: "TFLITE_METADATA", _METADATA_BUFFER: np.uint32(len(buffers))}
    # Every field of the model but its version is a vector or a string.
    fields: dict[int, Any] = {slot: model.child(slot) for slot in range(1, model.slot_count())}
    fields[_MODEL_VERSION] = np.uint32(model.integer(_MODEL_VERSION))
    fields[_MODEL_BUFFERS] = [*buffers, {_BUFFER_DATA: metadata}]
    fields[_MODEL_METADATA] = [*model.children(_MODEL_METADATA), entry]
    file = io.BytesIO(flatbuffer.build(fields, b"TFL3", bytes(model.data)))
    file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file, "w") as archive:  # MediaPipe reads only uncompressed members.
        archive.writestr(zipfile.ZipInfo(LABELS), labels)
    return file.getvalue()
