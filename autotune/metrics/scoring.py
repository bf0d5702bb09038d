"""Computes COCO average precision (AP). Every AP that autotune itself computes comes from here.

A test checks that the results equal those of pycocotools. `COCOeval.accumulate` itself is not used,
because the bootstrap needs a weight for each image and has to compute AP a hundred times.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.metrics import matching
from autotune.metrics.matching import CLASS, IMAGE, SCORE, Flags, ImageObjects, Rows

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS_PER_CLASS = 100  # in one image, as in COCO
_RESAMPLES = 100
_ANY_AREA = (0.0, math.inf)


@dataclass(frozen=True)
class ClassMatches:
    """One class's detections by falling score, with the image that each is from.

    `hit` marks true positives and `miss` false positives, with a row for each IoU threshold. A
    detection of an ignored object is neither.
    """

    image: NDArray[np.int64]
    hit: Flags
    miss: Flags
    truths_per_image: Rows

    def ap_by_threshold(self, weights: NDArray[Any]) -> list[float]:
        """Return the AP at each IoU threshold, with each image counted `weights` times."""
        weight = weights[self.image]
        hits = np.cumsum(self.hit * weight, axis=1)
        misses = np.cumsum(self.miss * weight, axis=1)
        recall = hits / (self.truths_per_image @ weights)
        precision = hits / np.maximum(hits + misses, 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        return [
            float(np.append(row, 0)[np.searchsorted(reached, _RECALLS)].mean())
            for row, reached in zip(envelope, recall, strict=True)
        ]


@dataclass(frozen=True)
class Matches:
    """The matches of each class, for each task: boxes first, then masks or keypoints if any."""

    images: int
    tasks: tuple[tuple[ClassMatches, ...], ...]

    def average_precision(self, weights: NDArray[Any] | None = None) -> tuple[float, float]:
        """Return the AP and the AP50, as means over the tasks. Each image counts `weights` times."""
        weights = np.ones(self.images) if weights is None else weights
        per_task = [aps for task in self.tasks if (aps := mean_aps(task, weights))]
        if not per_task:
            return 0.0, 0.0
        per_threshold = np.mean(per_task, axis=0)
        return float(per_threshold.mean()), float(per_threshold[0])

    def resampled_aps(self) -> tuple[float, ...]:
        """Return the bootstrap APs. The seed is fixed, so all models share the resamples."""
        shares = np.full(self.images, 1 / self.images)
        resamples = np.random.default_rng(0).multinomial(self.images, shares, _RESAMPLES)
        return tuple(round(self.average_precision(weights)[0], 5) for weights in resamples)


def mean_aps(classes: Iterable[ClassMatches], weights: NDArray[Any]) -> list[float]:
    """Return the mean AP of the classes at each IoU threshold, or [] if none has a true object."""
    aps = [
        matches.ap_by_threshold(weights)
        for matches in classes
        if matches.truths_per_image @ weights
    ]
    return [float(ap) for ap in np.mean(aps, axis=0)] if aps else []


def match(detections_path: Path) -> Matches:
    """Match the detections in a worker's file to the true objects, for every task that it has."""
    images = matching.read_detections(detections_path)
    tasks = (match_classes(images), match_classes(images, by_masks_or_keypoints=True))
    return Matches(len(images), tuple(tuple(task.values()) for task in tasks if task))


def box_aps(detections_path: Path) -> tuple[float, float] | None:
    """Return the AP and AP50 of the boxes alone, or None if the images hold no object."""
    images = matching.read_detections(detections_path)
    boxes = tuple(match_classes(images).values())
    return Matches(len(images), (boxes,)).average_precision() if boxes else None


def match_classes(
    images: Sequence[ImageObjects],
    area_range: tuple[float, float] = _ANY_AREA,
    by_masks_or_keypoints: bool = False,
) -> dict[int, ClassMatches]:
    """Return the matches of each class id that has a true object.

    Objects outside `area_range`, in square pixels, are ignored. The result is empty if masks or
    keypoints are asked for and the file has none.
    """
    if not images or (by_masks_or_keypoints and images[0].mask_or_keypoint_overlaps is None):
        return {}
    per_image = (_match_image(image, area_range, by_masks_or_keypoints) for image in images)
    counted, found, hit, miss = map(np.concatenate, zip(*per_image, strict=True))
    ranked = np.argsort(-found[:, SCORE], kind="stable")
    classes = {}
    for class_id in np.unique(np.concatenate([image.truth[:, CLASS] for image in images])):
        rows = ranked[found[ranked, CLASS] == class_id]
        true_images = counted[counted[:, CLASS] == class_id, IMAGE].astype(int)
        truths = np.bincount(true_images, minlength=len(images)).astype(float)
        image = found[rows, IMAGE].astype(np.int64)
        classes[int(class_id)] = ClassMatches(image, hit[rows].T, miss[rows].T, truths)
    return classes


def _match_image(
    image: ImageObjects, area_range: tuple[float, float], by_masks_or_keypoints: bool
) -> tuple[Rows, Rows, Flags, Flags]:
    """Return the true objects and detections that AP counts, and the detections' hits and misses."""

    def is_outside(rows: Rows) -> Flags:
        areas = image.areas(rows)
        return (areas < area_range[0]) | (areas > area_range[1])

    # An object with no mask or keypoint is ignored like a crowd, and is matched by its box.
    is_crowd = image.is_crowd | (~image.is_annotated & by_masks_or_keypoints)
    overlaps = image.box_ious(is_crowd)
    if by_masks_or_keypoints and image.mask_or_keypoint_overlaps is not None:
        overlaps = np.where(image.is_annotated, image.mask_or_keypoint_overlaps, overlaps)
    classes = image.found[:, CLASS]
    rank_in_class = np.tril(np.equal.outer(classes, classes)).sum(axis=1)
    kept = rank_in_class <= _MAX_DETECTIONS_PER_CLASS
    ignored = is_crowd | is_outside(image.truth)
    overlaps = np.where(image.same_class, overlaps, 0)[kept]
    matches = matching.assign(overlaps, IOU_THRESHOLDS, is_crowd, ignored)
    hit = np.isin(matches, np.flatnonzero(~ignored))
    miss = (matches == matching.UNMATCHED) & ~is_outside(image.found[kept])
    return image.truth[~ignored], image.found[kept], hit.T, miss.T
