"""Reads a worker's detections file, and matches detections to true objects by COCO's rules.

worker/detections.py describes the file. AP, the score threshold and the confusion matrix are all
computed from `assign`, so they agree with each other.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask

Rows = NDArray[np.float64]
Flags = NDArray[np.bool_]

# The columns of a row. The third holds a detection's score, or a true object's crowd flag.
IMAGE, CLASS, SCORE, CROWD, BOX = 0, 1, 2, 2, slice(3, 7)
UNMATCHED = -1


@dataclass(frozen=True)
class ImageObjects:
    """One image's true objects, and its detections by falling score. Class ids count from 1.

    If the task has masks or keypoints, `mask_or_keypoint_overlaps` has a row for each detection and
    a column for each true object. `is_annotated` marks the true objects with a mask or a keypoint.
    """

    truth: Rows
    found: Rows
    pixels: float  # the image's height times its width
    mask_or_keypoint_overlaps: Rows | None
    is_annotated: Flags

    @property
    def is_crowd(self) -> Flags:
        return self.truth[:, CROWD] > 0

    @property
    def same_class(self) -> Flags:
        """Whether each detection has the class of each true object."""
        return np.equal.outer(self.found[:, CLASS], self.truth[:, CLASS])

    def box_ious(self, is_crowd: Flags) -> Rows:
        """Return each detection's IoU with each true box. For a crowd, the union is the detection."""
        ious = mask.iou(_xywh(self.found), _xywh(self.truth), is_crowd.astype(np.uint8))
        return np.reshape(ious, (len(self.found), len(self.truth)))

    def areas(self, rows: Rows) -> Rows:
        """Return the area in pixels of each of these boxes."""
        areas: Rows = np.abs(_xywh(rows)[:, 2:].prod(axis=1)) * self.pixels
        return areas


def read_detections(path: Path, class_ids: Collection[int] | None = None) -> list[ImageObjects]:
    """Read a detections file, dropping non-finite rows and classes that are not in `class_ids`."""
    with np.load(path) as saved:
        truth, found, count = saved["truth"], saved["found"], int(saved["images"])
        sizes, overlaps, annotated = saved["sizes"], saved.get("overlaps"), saved.get("labelled")
    truth[:, CLASS] += 1
    found[:, CLASS] += 1

    def is_valid(rows: Rows) -> Flags:
        known = class_ids is None or np.isin(rows[:, CLASS], list(class_ids))
        return np.asarray(np.isfinite(rows).all(axis=1) & known)

    images, start = [], 0
    rows_by_image = zip(_rows_by_image(truth, count), _rows_by_image(found, count), strict=True)
    for (true_rows, found_rows), size in zip(rows_by_image, sizes, strict=True):
        true, detected = truth[true_rows], found[found_rows]
        columns = np.flatnonzero(is_valid(true))
        ranked = np.argsort(-detected[:, SCORE], kind="stable")
        ranked = ranked[is_valid(detected)[ranked]]
        matrix, is_annotated = None, np.ones(len(columns), bool)
        if overlaps is not None:
            end = start + len(detected) * len(true)
            matrix = overlaps[start:end].reshape(len(detected), len(true))[np.ix_(ranked, columns)]
            start, is_annotated = end, annotated[true_rows[columns]]
        images.append(
            ImageObjects(true[columns], detected[ranked], size.prod(), matrix, is_annotated)
        )
    return images


def assign(overlaps: Rows, thresholds: Rows, is_crowd: Flags, ignored: Flags) -> NDArray[np.int64]:
    """Return each detection's true object, or UNMATCHED, with a row for each overlap threshold.

    `overlaps` has a row for each detection, by falling score. Each detection takes the unmatched
    object that it overlaps most, and an `ignored` object only if there is no other. A crowd can be
    matched many times. This reimplements `COCOeval.evaluateImg`, because that method cannot match
    across classes or take precomputed overlaps.
    """
    matches = np.full((len(thresholds), len(overlaps)), UNMATCHED)
    taken = np.zeros((len(thresholds), len(is_crowd)), bool)
    for detection in np.flatnonzero((overlaps >= thresholds.min()).any(axis=1)):
        eligible = (overlaps[detection] >= thresholds[:, None]) & (is_crowd | ~taken)
        preference = np.where(eligible, overlaps[detection] + 2 * ~ignored, -1)
        best = len(is_crowd) - 1 - preference[:, ::-1].argmax(axis=1)  # COCO takes the last of ties
        matched = np.flatnonzero(eligible.any(axis=1))
        matches[matched, detection] = best[matched]
        taken[matched, best[matched]] = True
    return matches


def _rows_by_image(rows: Rows, images: int) -> list[NDArray[np.int64]]:
    order = np.argsort(rows[:, IMAGE], kind="stable")
    return np.split(order, np.searchsorted(rows[order, IMAGE], np.arange(1, images + 1)))[:-1]


def _xywh(rows: Rows) -> Rows:
    top, left, bottom, right = rows[:, BOX].T
    return np.column_stack([left, top, right - left, bottom - top])
