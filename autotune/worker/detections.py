"""Writes a model's detections on the validation set beside the true objects, for the driver to score.

The file is a NumPy .npz whose arrays have one row for each box. `truth` holds the image, class,
crowd flag and box, and `found` holds the image, class, score and box. Boxes are ymin, xmin, ymax
and xmax, as fractions of the image. Classes count from 0, and images are numbered in the order of
their records. `sizes` holds the height and width at which each image went to the model.

If the task has masks or keypoints, `overlaps` holds the mask IoUs or keypoint similarities: for
each image in turn, a flattened matrix of detections by true objects. `labelled` says which true
objects have a mask or a keypoint.
"""

from __future__ import annotations

import glob
from typing import Any, Dict, Iterable, NamedTuple

import numpy as np

Arrays = Dict[str, Any]

_DETECTION_FIELDS = ("classes", "scores", "boxes", "masks", "keypoints")
_MAX_MASK_SIDE = 192
# One sigma serves for all keypoints. COCO's sigmas for a person range from 0.025 to 0.107.
_KEYPOINT_SIGMA = 0.05

DECODED_AT_ONCE = 2  # By default a reader decodes 64 photos at once, which can take gigabytes.


class ImageDetections(NamedTuple):
    """One validation image: its features and labels from `eval_input`, and the model's outputs."""

    features: Arrays
    labels: Arrays
    found: Arrays


class Scene(NamedTuple):
    """One image's true and detected objects, as arrays of classes, boxes and so on, and its size."""

    true: Arrays
    detected: Arrays
    size: Any  # the height and width in pixels


def prepared_for_scoring(configs: dict[str, Any]) -> tuple[Any, Any]:
    """Return the eval config and reader, set to read each image once, in order, at batch size 1."""
    import tensorflow as tf

    reader, eval_config = configs["eval_input_configs"][0], configs["eval_config"]
    reader.shuffle, reader.num_epochs, reader.num_readers = False, 1, 1
    reader.sample_1_of_n_examples = 1
    reader.num_parallel_batches = min(reader.num_parallel_batches, DECODED_AT_ONCE)
    reader.num_parallel_map_calls = DECODED_AT_ONCE
    eval_config.batch_size, eval_config.retain_original_images = 1, False

    # Over one epoch, sampling weights only reorder the records, but a weight of 0 skips its files.
    paths, weights = reader.tf_record_input_reader.input_path, []
    if "sample_from_datasets_weights" in reader.DESCRIPTOR.fields_by_name:
        weights = list(reader.sample_from_datasets_weights)
        reader.ClearField("sample_from_datasets_weights")
    patterns = [path for path, weight in zip(paths, weights or [1] * len(paths)) if weight]
    # Patterns are expanded and sorted here, as the Object Detection API reads in the disk's order.
    paths[:] = [
        path
        for pattern in patterns
        for path in [glob.escape(file) for file in sorted(tf.io.gfile.glob(pattern))] or [pattern]
    ]
    return eval_config, reader


def label_map_ids(reader: Any) -> list[int] | None:
    """Return the class ids that the Object Detection API's evaluation counts for this reader."""
    from object_detection.utils import label_map_util

    if not reader.label_map_path:
        return None
    return list(label_map_util.create_category_index_from_labelmap(reader.label_map_path))


def outputs(detections: Arrays) -> Arrays:
    """Select the outputs of a model's `postprocess` that scoring needs."""
    wanted = ("num_detections", *("detection_" + name for name in _DETECTION_FIELDS))
    return {key: detections[key] for key in wanted if key in detections}


def write(path: str, images: Iterable[ImageDetections], class_ids: list[int] | None = None) -> None:
    """Write the detections file for images that came from `eval_input`."""
    scenes = (Scene(_truth(image), found_in(image.found), _size(image)) for image in images)
    write_scenes(path, scenes, class_ids)


def write_scenes(path: str, scenes: Iterable[Scene], class_ids: list[int] | None = None) -> None:
    """Write the detections file. Only true objects of `class_ids`, which count from 1, are kept."""
    truth, found, overlaps, sizes = [np.zeros((0, 7))], [np.zeros((0, 7))], [], []
    for index, (true, detected, size) in enumerate(scenes):
        if class_ids is not None:
            known = np.isin(true["classes"] + 1, class_ids)
            true = {name: values[known] for name, values in true.items()}
        sizes.append(size)
        truth.append(_rows(index, true["classes"], true["is_crowd"], true["boxes"]))
        found.append(_rows(index, detected["classes"], detected["scores"], detected["boxes"]))
        if "instance_masks" in true and "masks" in detected:
            masks = true["instance_masks"][:, : size[0], : size[1]]
            overlaps.append(mask_overlaps(detected["masks"], detected["boxes"], masks))
        elif "keypoints" in true and "keypoints" in detected:
            areas = np.prod((true["boxes"][:, 2:] - true["boxes"][:, :2]) * size, axis=1)
            overlaps.append(
                keypoint_overlaps(detected["keypoints"] * size, true["keypoints"] * size, areas)
            )
    arrays: Arrays = {
        "truth": np.vstack(truth),
        "found": np.vstack(found),
        "images": len(truth) - 1,
        "sizes": np.reshape(sizes, (-1, 2)),
    }
    if overlaps:
        arrays["overlaps"] = np.concatenate([matrix.ravel() for matrix, _ in overlaps])
        arrays["labelled"] = np.concatenate([labelled for _, labelled in overlaps])
    with open(path, "wb") as file:
        np.savez(file, **arrays)


def _size(image: ImageDetections) -> Any:
    return image.features["true_image_shape"][0, :2]


def _truth(image: ImageDetections) -> Arrays:
    count = int(image.labels["num_groundtruth_boxes"][0])
    names = ("classes", "is_crowd", "boxes", "instance_masks", "keypoints", "keypoint_visibilities")
    true = {
        name: image.labels["groundtruth_" + name][0, :count]
        for name in names
        if "groundtruth_" + name in image.labels
    }
    # Rescale true coordinates from the padded image to the unpadded one, which detections use.
    stretch = np.array(image.features["image"].shape[1:3]) / _size(image)
    true["boxes"] = true["boxes"] * np.tile(stretch, 2)
    # A class id above num_classes has an all-zero one-hot row, and becomes -1.
    true["classes"] = np.where(true["classes"].any(axis=1), true["classes"].argmax(axis=1), -1)
    if "keypoints" in true:
        visible = true.get("keypoint_visibilities", np.ones(true["keypoints"].shape[:2], bool))
        true["keypoints"] = np.where(visible[..., None], true["keypoints"] * stretch, np.nan)
    return true


def found_in(found: Arrays) -> Arrays:
    """Return the detections of one image, from the outputs of a model's `postprocess`."""
    count = int(found["num_detections"][0])
    # A region proposal network on its own predicts no classes.
    detected = {"classes": np.zeros(count)}
    detected.update(
        (n, found["detection_" + n][0, :count])
        for n in _DETECTION_FIELDS
        if "detection_" + n in found
    )
    return detected


def _rows(image: int, classes: Any, crowd_or_score: Any, boxes: Any) -> Any:
    return np.column_stack([np.full(len(boxes), image), classes, crowd_or_score, boxes])


def mask_overlaps(found: Any, boxes: Any, true: Any) -> tuple[Any, Any]:
    """Return the IoU of each detected mask with each true one, and which true masks are not empty.

    A detected mask holds probabilities over its box, and a true one covers the image.
    """
    stride = -(-max(true.shape[1:]) // _MAX_MASK_SIDE)
    cells, inside = [], []
    for axis in (0, 1):
        side, length = true.shape[1 + axis], found.shape[1 + axis]
        centres = (np.arange(stride // 2, side, stride) + 0.5) / side
        start, end = boxes[:, axis, None], boxes[:, axis + 2, None]
        within = np.nan_to_num((centres - start) / np.maximum(end - start, 1e-9))
        cells.append(np.clip(within * length, 0, length - 1).astype(int))
        inside.append((within >= 0) & (within < 1))
    mask_index = np.arange(len(found))[:, None, None]
    pasted = (found > 0.5)[mask_index, cells[0][:, :, None], cells[1][:, None, :]]
    pasted &= inside[0][:, :, None] & inside[1][:, None, :]

    sampled = true[:, stride // 2 :: stride, stride // 2 :: stride] > 0.5
    pixels = sampled.shape[1] * sampled.shape[2]
    found, true = (masks.reshape(-1, pixels).astype(np.float32) for masks in (pasted, sampled))
    intersection = found @ true.T
    union = found.sum(axis=1)[:, None] + true.sum(axis=1) - intersection
    return intersection / np.maximum(union, 1), true.any(axis=1)


def keypoint_overlaps(found: Any, true: Any, areas: Any) -> tuple[Any, Any]:
    """Return COCO's keypoint similarity for each pair, and which true objects have any keypoint.

    Units are pixels, and a true point that is not labelled is NaN.
    """
    squared = ((found[:, None] - true[None]) ** 2).sum(axis=-1)
    spread = 2 * np.maximum(areas, 1)[:, None] * (2 * _KEYPOINT_SIGMA) ** 2
    labelled = np.isfinite(true).all(axis=-1).sum(axis=-1)
    total = np.nansum(np.exp(-squared / spread), axis=-1)
    return total / np.maximum(labelled, 1), labelled > 0
