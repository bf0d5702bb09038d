"""Write what a model found on the held-out images beside the truth, for the driver to score.

The file's arrays have one row per box: `truth` holds image, class, crowd flag and box; `found`
holds image, class, score and box. Boxes are ymin, xmin, ymax, xmax, as fractions of the image.
Classes count from 0, and images are numbered in the order of their records. `sizes` holds the height
and width at which each image went to the model.

Where the task has masks or keypoints, `overlaps` holds how well those agree: for each image in turn
a flattened matrix of found by true objects, and `labelled` which true objects have any.
"""

from __future__ import annotations

import glob
from typing import Any, Dict, Iterable, NamedTuple

import numpy as np

from . import overlaps

Arrays = Dict[str, Any]

_FOUND = ("classes", "scores", "boxes", "masks", "keypoints")


class Sighting(NamedTuple):
    """One held-out image: the library's features and labels for it, and the model's detections."""

    features: Arrays
    labels: Arrays
    found: Arrays


class Scene(NamedTuple):
    """One image's true and found objects, by the names in `_truth` and `found_in`, and its size."""

    true: Arrays
    seen: Arrays
    size: Any


def prepared_for_scoring(configs: dict[str, Any]) -> tuple[Any, Any]:
    """The evaluation's config and reader, set to give each image once, alone and in order."""
    reader, eval_config = configs["eval_input_configs"][0], configs["eval_config"]
    reader.shuffle, reader.num_epochs, reader.num_readers = False, 1, 1
    reader.sample_1_of_n_examples = 1
    # TensorFlow lists a pattern's files in the order in which the disk has them.
    patterns = reader.tf_record_input_reader.input_path
    patterns[:] = [
        file for one in patterns for file in [*map(glob.escape, sorted(glob.glob(one)))] or [one]
    ]
    reader.num_parallel_batches = min(reader.num_parallel_batches, 2)
    eval_config.batch_size, eval_config.retain_original_images = 1, False
    return eval_config, reader


def outputs(detections: Arrays) -> Arrays:
    """Of all that a model's `postprocess` gives, what scoring needs."""
    wanted = ("num_detections", *("detection_" + name for name in _FOUND))
    return {key: detections[key] for key in wanted if key in detections}


def write(path: str, sightings: Iterable[Sighting]) -> None:
    write_scenes(path, (Scene(_truth(one), found_in(one.found), _size(one)) for one in sightings))


def write_scenes(path: str, scenes: Iterable[Scene]) -> None:
    truth, found, agreements, sizes = [np.zeros((0, 7))], [np.zeros((0, 7))], [], []
    for index, (true, seen, size) in enumerate(scenes):
        sizes.append(size)
        truth.append(_rows(index, true["classes"], true["is_crowd"], true["boxes"]))
        found.append(_rows(index, seen["classes"], seen["scores"], seen["boxes"]))
        if "instance_masks" in true and "masks" in seen:
            masks = true["instance_masks"][:, : size[0], : size[1]]
            agreements.append(overlaps.of_masks(seen["masks"], seen["boxes"], masks))
        elif "keypoints" in true and "keypoints" in seen:
            areas = np.prod((true["boxes"][:, 2:] - true["boxes"][:, :2]) * size, axis=1)
            agreements.append(
                overlaps.of_keypoints(seen["keypoints"] * size, true["keypoints"] * size, areas)
            )
    arrays: Arrays = {
        "truth": np.vstack(truth),
        "found": np.vstack(found),
        "images": len(truth) - 1,
        "sizes": np.reshape(sizes, (-1, 2)),
    }
    if agreements:
        arrays["overlaps"] = np.concatenate([matrix.ravel() for matrix, _ in agreements])
        arrays["labelled"] = np.concatenate([labelled for _, labelled in agreements])
    with open(path, "wb") as file:
        np.savez(file, **arrays)


def _size(sighting: Sighting) -> Any:
    return sighting.features["true_image_shape"][0, :2]


def _truth(sighting: Sighting) -> Arrays:
    count = int(sighting.labels["num_groundtruth_boxes"][0])
    names = ("classes", "is_crowd", "boxes", "instance_masks", "keypoints", "keypoint_visibilities")
    true = {
        name: sighting.labels["groundtruth_" + name][0, :count]
        for name in names
        if "groundtruth_" + name in sighting.labels
    }
    # The library gives true places as fractions of the padded image, and found ones of the real.
    stretch = np.array(sighting.features["image"].shape[1:3]) / _size(sighting)
    true["boxes"] = true["boxes"] * np.tile(stretch, 2)
    true["classes"] = true["classes"].argmax(axis=1)
    if "keypoints" in true:
        visible = true.get("keypoint_visibilities", np.ones(true["keypoints"].shape[:2], bool))
        true["keypoints"] = np.where(visible[..., None], true["keypoints"] * stretch, np.nan)
    return true


def found_in(found: Arrays) -> Arrays:
    """The objects in what a model's `postprocess` gave for one image."""
    count = int(found["num_detections"][0])
    # A region proposal network on its own tells no classes apart.
    seen = {"classes": np.zeros(count)}
    seen.update(
        (n, found["detection_" + n][0, :count]) for n in _FOUND if "detection_" + n in found
    )
    return seen


def _rows(image: int, classes: Any, third: Any, boxes: Any) -> Any:
    return np.column_stack([np.full(len(boxes), image), classes, third, boxes])
