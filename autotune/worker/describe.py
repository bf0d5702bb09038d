"""Reports the trainer's config schema and versions, and copies remote files for the driver."""

from __future__ import annotations

import ast
import base64
import collections
import contextlib
import inspect
import os
import platform
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2
from object_detection.builders import model_builder
from object_detection.protos import pipeline_pb2, string_int_label_map_pb2

from . import messages

_EXTRACTOR_MAPS = {
    "tf1": {
        "ssd": "SSD_FEATURE_EXTRACTOR_CLASS_MAP",
        "faster_rcnn": "FASTER_RCNN_FEATURE_EXTRACTOR_CLASS_MAP",
    },
    "tf2": {
        "ssd": "SSD_KERAS_FEATURE_EXTRACTOR_CLASS_MAP",
        "faster_rcnn": "FASTER_RCNN_KERAS_FEATURE_EXTRACTOR_CLASS_MAP",
        "center_net": "CENTER_NET_EXTRACTOR_FUNCTION_MAP",
    },
}
_MAX_FETCHED_FILES = 16


def describe(_job: messages.Describe, emit: messages.Emit) -> messages.Done:
    files: dict[str, Any] = {}
    for module in (pipeline_pb2, string_int_label_map_pb2):
        _collect(module.DESCRIPTOR, files)
    descriptors = descriptor_pb2.FileDescriptorSet(file=list(files.values()))
    protos = os.path.dirname(pipeline_pb2.__file__)
    compiled = [os.path.join(protos, name) for name in os.listdir(protos) if name.endswith(".py")]
    emit(
        messages.Description(
            python_version=platform.python_version(),
            tensorflow_version=tf.__version__,
            descriptors_base64=base64.b64encode(descriptors.SerializeToString()).decode(),
            feature_extractors=_feature_extractors(),
            source_files=[tf.__file__, np.__file__, model_builder.__file__, *sorted(compiled)],
        )
    )
    return messages.Done()


def _feature_extractors() -> dict[str, dict[str, list[str]]]:
    """List TF1's and TF2's feature extractors.

    `model_builder` defines only those of the running version, so its source is parsed for the rest.
    """
    names: dict[str, set[str]] = collections.defaultdict(set)
    for node in ast.walk(ast.parse(inspect.getsource(model_builder))):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict):
            target = getattr(node.targets[0], "id", "")
            if target.endswith("_MAP"):
                with contextlib.suppress(ValueError):
                    names[target].update(ast.literal_eval(key) for key in node.value.keys if key)
    return {
        generation: {
            family: sorted(getattr(model_builder, name, names[name]))
            for family, name in maps.items()
        }
        for generation, maps in _EXTRACTOR_MAPS.items()
    }


def _collect(file: Any, files: dict[str, Any]) -> None:
    """Add a proto file after its dependencies, which is the order that a descriptor pool needs."""
    if file.name not in files:
        for dependency in file.dependencies:
            _collect(dependency, files)
        files[file.name] = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)


def fetch(job: messages.Fetch, emit: messages.Emit) -> messages.Done:
    """Copy the start of a few of the files that match a remote pattern."""
    remotes = sorted(tf.io.gfile.glob(job.pattern))
    emit(messages.Listed())
    sample = remotes[:: -(-len(remotes) // _MAX_FETCHED_FILES) or 1]
    for index, remote in enumerate(sample):
        local = os.path.join(job.folder, str(index))
        with tf.io.gfile.GFile(remote, "rb") as source, open(local, "wb") as copy:
            copy.write(source.read(job.max_bytes // len(sample)))
            whole = len(sample) == len(remotes) and not source.read(1)
        emit(messages.Fetched(remote, local, whole))
    return messages.Done()
