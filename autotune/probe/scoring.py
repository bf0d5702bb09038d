"""COCO average precision, kept per image so that it can be resampled.

pycocotools matches the boxes. The accumulation is ours, since a bootstrap needs it a few hundred
times over, with a weight for each image.
"""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

_RECALLS = np.linspace(0, 1, 101)
_RESAMPLES = 100


@dataclass(frozen=True)
class _ClassMatches:
    """One class's detections by falling score; `hit` and `miss` have a row per IoU threshold."""

    image: NDArray[np.int64]
    hit: NDArray[np.bool_]
    miss: NDArray[np.bool_]
    truths_per_image: NDArray[np.float64]


@dataclass(frozen=True)
class Matches:
    images: int
    classes: tuple[_ClassMatches, ...]

    def average_precision(self, weights: NDArray[Any] | None = None) -> tuple[float, float]:
        """AP over IoU 0.5 to 0.95, and AP50, with each image counted `weights` times."""
        weights = np.ones(self.images) if weights is None else weights
        per_class = [
            _precisions(matches, weights)
            for matches in self.classes
            if matches.truths_per_image @ weights
        ]
        if not per_class:
            return 0.0, 0.0
        per_threshold = np.mean(per_class, axis=0)
        return float(per_threshold.mean()), float(per_threshold[0])

    def resampled_aps(self) -> tuple[float, ...]:
        """AP on resamples of the images. They are the same for every probe, so they pair up."""
        shares = np.full(self.images, 1 / self.images)
        resamples = np.random.default_rng(0).multinomial(self.images, shares, _RESAMPLES)
        return tuple(round(self.average_precision(weights)[0], 5) for weights in resamples)


def _precisions(matches: _ClassMatches, weights: NDArray[Any]) -> list[float]:
    weight = weights[matches.image]
    hits = np.cumsum(matches.hit * weight, axis=1)
    misses = np.cumsum(matches.miss * weight, axis=1)
    recall = hits / (matches.truths_per_image @ weights)
    precision = hits / np.maximum(hits + misses, 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return [
        float(np.append(row, 0)[np.searchsorted(reached, _RECALLS)].mean())
        for row, reached in zip(envelope, recall, strict=True)
    ]


def as_coco(rows: NDArray[Any], images: int, classes: list[int], third_column: str) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in classes],
        "annotations": [
            {
                "id": number,
                "image_id": int(image),
                "category_id": int(category),
                "bbox": [left, top, right - left, bottom - top],
                "area": abs((right - left) * (bottom - top)),
                third_column: third,
            }
            for number, (image, category, third, top, left, bottom, right) in enumerate(
                rows.tolist(), start=1
            )
        ],
    }
    coco.createIndex()
    return coco


def match(detections_path: Path) -> Matches:
    """Match the boxes in a worker's detections file."""
    with np.load(detections_path) as saved:
        truth, found, images = saved["truth"], saved["found"], int(saved["images"])
    if not len(truth):
        return Matches(images, ())
    found = found[np.isfinite(found).all(axis=1)]
    classes = sorted({int(category) for category in truth[:, 1]})
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            as_coco(truth, images, classes, "iscrowd"),
            as_coco(found, images, classes, "score"),
            "bbox",
        )
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
    per_class: dict[int, list[Any]] = {}
    for result in filter(None, evaluation.evalImgs):
        per_class.setdefault(result["category_id"], []).append(result)
    return Matches(images, tuple(_gather(results, images) for results in per_class.values()))


def _gather(results: list[Any], images: int) -> _ClassMatches:
    def joined(key: str) -> NDArray[Any]:
        return np.concatenate([result[key] for result in results], axis=-1)

    order = np.argsort(-joined("dtScores"), kind="stable")
    matched, counted = joined("dtMatches") > 0, ~joined("dtIgnore").astype(bool)
    ids = [result["image_id"] for result in results]
    truths = np.zeros(images)
    truths[ids] = [np.count_nonzero(result["gtIgnore"] == 0) for result in results]
    return _ClassMatches(
        image=np.repeat(ids, [len(result["dtScores"]) for result in results])[order],
        hit=(matched & counted)[:, order],
        miss=(~matched & counted)[:, order],
        truths_per_image=truths,
    )
