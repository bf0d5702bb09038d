"""Computes what `evaluate` reports: AP by class and size, the score threshold, and the errors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from autotune.core.model_results import ClassScore, Metrics, SizeScore
from autotune.metrics import matching, scoring
from autotune.metrics.matching import CLASS, SCORE, UNMATCHED, Flags, ImageObjects, Rows

# The score threshold for a model whose best threshold has not been measured.
USUAL_THRESHOLD = 0.3

_IOU_50, _IOU_75 = 0, 5  # positions in scoring.IOU_THRESHOLDS
_COCO_AREAS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}


@dataclass(frozen=True)
class Pairing:
    """One image's detections, paired with its true objects at an IoU of 0.5.

    `partner` holds the row in `truth` that each detection matches, or -1. Crowds are left out, and
    so are the detections inside them.
    """

    truth: Rows
    found: Rows
    partner: NDArray[np.int64]

    @property
    def is_right(self) -> Flags:
        """Whether each detection matches a true object of its own class."""
        true_classes = np.append(self.truth[:, CLASS], np.nan)
        right: Flags = true_classes[self.partner] == self.found[:, CLASS]
        return right

    @property
    def is_found(self) -> Flags:
        """Whether each true object is matched by a detection of its own class."""
        return np.isin(np.arange(len(self.truth)), self.partner[self.is_right])

    @property
    def mistakes(self) -> int:
        return int((~self.is_right).sum() + (~self.is_found).sum())


@dataclass(frozen=True)
class Detections:
    """The true and the detected objects of a validation set, for the classes of a label map."""

    images: Sequence[ImageObjects]

    @classmethod
    def read(cls, path: Path, names: Mapping[int, str]) -> Self:
        return cls(matching.read_detections(path, names.keys() - {0}))

    def pairings(self, threshold: float, any_class: bool = False) -> list[Pairing]:
        """Pair detections scoring `threshold` or more with true objects, of any class if asked."""
        return [_pair(image, threshold, any_class) for image in self.images]

    def best_threshold(self) -> float | None:
        """Return the score threshold with the highest F1, or None with no true positive."""
        # Detections are matched by falling score, so one matching serves every threshold.
        pairings = self.pairings(0.0)
        right = np.concatenate([[], *(pairing.is_right for pairing in pairings)])
        if not right.any():
            return None
        scores = np.concatenate([pairing.found[:, SCORE] for pairing in pairings])
        # Thresholds have three decimals, so that the printed value gives the reported F1.
        levels, level_of = np.unique(-np.floor(scores * 1000), return_inverse=True)
        hits, kept = np.bincount(level_of, right).cumsum(), np.bincount(level_of).cumsum()
        objects = sum(len(pairing.truth) for pairing in pairings)
        # F1 is 2 * hits / (kept + objects).
        return abs(float(levels[np.argmax(hits / (kept + objects))])) / 1000


def _pair(image: ImageObjects, threshold: float, any_class: bool) -> Pairing:
    kept, is_crowd = image.found[:, SCORE] >= threshold, image.is_crowd
    ious = np.where(image.same_class | any_class, image.box_ious(is_crowd), 0)[kept]
    (matches,) = matching.assign(ious, scoring.IOU_THRESHOLDS[:1], is_crowd, is_crowd)
    counted = ~np.isin(matches, np.flatnonzero(is_crowd))
    row_without_crowds = np.append(np.cumsum(~is_crowd) - 1, UNMATCHED)
    partner = row_without_crowds[matches[counted]]
    return Pairing(image.truth[~is_crowd], image.found[kept][counted], partner)


def measure(path: Path, names: Mapping[int, str]) -> Metrics | None:
    """Score a detections file. Return None if it has no true object of the label map's classes."""
    detections, ids = Detections.read(path, names), sorted(names.keys() - {0})
    images, weights = detections.images, np.ones(len(detections.images))
    boxes = scoring.match_classes(images)
    if not (aps := scoring.mean_aps(boxes.values(), weights)):
        return None
    class_aps = [
        scoring.mean_aps([boxes[class_id]], weights) if class_id in boxes else []
        for class_id in ids
    ]
    masks_or_keypoints = scoring.match_classes(images, by_masks_or_keypoints=True)

    threshold = detections.best_threshold()
    min_score = threshold_or_usual(threshold)
    by_class = _confusion(detections.pairings(min_score), ids)
    hits, objects, kept = np.diag(by_class)[:-1], by_class.sum(1)[:-1], by_class.sum(0)[:-1]
    confusion = _confusion(detections.pairings(min_score, any_class=True), ids)
    return Metrics(
        images=len(images),
        ap=float(np.mean(aps)),
        ap50=aps[_IOU_50],
        ap75=aps[_IOU_75],
        mask_or_keypoint_ap=_mean(scoring.mean_aps(masks_or_keypoints.values(), weights)),
        threshold=threshold,
        f1=_ratio(2 * hits.sum(), kept.sum() + objects.sum()) or 0.0,
        precision=_ratio(hits.sum(), kept.sum()),
        recall=_ratio(hits.sum(), objects.sum()) or 0.0,
        classes=tuple(
            ClassScore(
                class_id,
                names[class_id],
                int(objects[index]),
                _mean(class_aps[index]),
                class_aps[index][_IOU_50] if class_aps[index] else None,
                _ratio(hits[index], kept[index]),
                _ratio(hits[index], objects[index]),
            )
            for index, class_id in enumerate(ids)
        ),
        sizes=tuple(_by_size(images)),
        confusion=tuple(map(tuple, confusion.tolist())),
    )


def threshold_or_usual(threshold: float | None) -> float:
    return USUAL_THRESHOLD if threshold is None else threshold


def _by_size(images: Sequence[ImageObjects]) -> Iterator[SizeScore]:
    areas = np.concatenate([image.areas(image.truth[~image.is_crowd]) for image in images])
    for name, (low, high) in _COCO_AREAS.items():
        classes = scoring.match_classes(images, (low, high)).values()
        objects = int(((low <= areas) & (areas < high)).sum())
        yield SizeScore(name, objects, _mean(scoring.mean_aps(classes, np.ones(len(images)))))


def _confusion(pairings: list[Pairing], ids: list[int]) -> NDArray[np.int64]:
    """Count objects by true class (rows) and detected class (columns).

    The last row counts unmatched detections, and the last column missed objects.
    """
    counts = np.zeros((len(ids) + 1,) * 2, np.int64)
    for pairing in pairings:
        true = np.append(np.searchsorted(ids, pairing.truth[:, CLASS]), len(ids))
        np.add.at(counts, (true[pairing.partner], np.searchsorted(ids, pairing.found[:, CLASS])), 1)
        np.add.at(counts[:, -1], np.delete(true[:-1], pairing.partner[pairing.partner >= 0]), 1)
    return counts


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
