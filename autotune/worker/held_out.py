"""Run a checkpoint or an export over the validation images, which it gets without resizing."""

from __future__ import annotations

import time
from typing import Any, Callable, Iterator

import numpy as np

from . import detections, runtime
from .detections import Arrays

# Takes an image's pixels, and returns detections in the form of a model's `postprocess`.
Detect = Callable[[Any], Arrays]


def scenes(
    records: Any, detect: Detect, report_seconds: Callable[[float], None]
) -> Iterator[detections.Scene]:
    """Yield the true and detected objects of each record, and report `detect`'s time for each."""
    # `legacy/eval.py` counts every object, but TF2's evaluation stops at max_number_of_boxes.
    max_boxes = None if runtime.is_tf1() else records.reader.max_number_of_boxes
    for record in records:
        image = record["image"]
        # `legacy/train.py` ignores additional channels, so a TF1 model has never seen them.
        if "image_additional_channels" in record and not runtime.is_tf1():
            image = np.concatenate([image, record["image_additional_channels"]], axis=2)
        started = time.monotonic()
        found = detect(image)
        report_seconds(time.monotonic() - started)
        size = np.array(image.shape[:2])
        yield detections.Scene(_truth(record, max_boxes), detections.found_in(found), size)


def _truth(record: Arrays, max_boxes: int | None) -> Arrays:
    """Return the true objects that the Object Detection API's input pipeline would keep."""
    boxes, classes = record["groundtruth_boxes"], record["groundtruth_classes"]
    kept = np.flatnonzero(~np.isnan(boxes).any(axis=1) & (classes > 0))[:max_boxes]
    true = {"boxes": boxes[kept], "classes": classes[kept] - 1, "is_crowd": np.zeros(len(kept))}
    for name in ("is_crowd", "instance_masks", "keypoints"):
        values = record.get("groundtruth_" + name)
        if values is not None and len(values) == len(boxes):
            true[name] = values[kept]
    if "keypoints" in true and "groundtruth_keypoint_visibilities" in record:
        visible = record["groundtruth_keypoint_visibilities"][kept]
        true["keypoints"] = np.where(visible[..., None], true["keypoints"], np.nan)
    return true
