"""Run any form of a model over the held-out records, at the size at which they are stored."""

from __future__ import annotations

import time
from typing import Any, Callable, Iterator

import numpy as np

from . import detections, runtime
from .detections import Arrays

# From an image's pixels to what a model's `postprocess` gives for it.
Detect = Callable[[Any], Arrays]


def reader_of(configs: dict[str, Any]) -> Any:
    return detections.prepared_for_scoring(configs)[1]


def scenes(
    records: Any, detect: Detect, took: Callable[[float], None]
) -> Iterator[detections.Scene]:
    """`records` is a generation's `Records`. `took` is told the model's seconds for each image."""
    # `legacy/eval.py` counts every object, and TF2's evaluation no more than the reader's limit.
    most = None if runtime.is_tf1() else records.reader.max_number_of_boxes
    for record in records:
        image = record["image"]
        if "image_additional_channels" in record:
            image = np.concatenate([image, record["image_additional_channels"]], axis=2)
        started = time.monotonic()
        found = detect(image)
        took(time.monotonic() - started)
        size = np.array(image.shape[:2])
        yield detections.Scene(_truth(record, most), detections.found_in(found), size)


def _truth(record: Arrays, most: int | None) -> Arrays:
    """The objects that the library's input pipeline keeps."""
    boxes, classes = record["groundtruth_boxes"], record["groundtruth_classes"]
    kept = np.flatnonzero(~np.isnan(boxes).any(axis=1) & (classes > 0))[:most]
    true = {"boxes": boxes[kept], "classes": classes[kept] - 1, "is_crowd": np.zeros(len(kept))}
    for name in ("is_crowd", "instance_masks", "keypoints"):
        values = record.get("groundtruth_" + name)
        if values is not None and len(values) == len(boxes):
            true[name] = values[kept]
    if "keypoints" in true and "groundtruth_keypoint_visibilities" in record:
        visible = record["groundtruth_keypoint_visibilities"][kept]
        true["keypoints"] = np.where(visible[..., None], true["keypoints"], np.nan)
    return true
