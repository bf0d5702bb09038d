"""Tell a TFLite detector's four outputs apart. Their order and names change between releases."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np


def names_of(runs: Sequence[Sequence[Any]]) -> list[str]:
    """From the outputs of a few runs. Classes and scores have one shape, but classes are whole."""
    by_rank = {1: "num_detections", 2: "detection_classes", 3: "detection_boxes"}
    names = [by_rank[value.ndim] for value in runs[0]]
    alike = [index for index, name in enumerate(names) if name == "detection_classes"]
    count = names.index("num_detections")
    fractional = [
        index
        for index in alike
        if any(np.any(run[index][0, : int(run[count][0])] % 1) for run in runs)
    ]
    if len(fractional) == 1:
        scores = fractional[0]
    else:
        # Nothing was detected. The known orders are boxes, classes, scores, count and, from
        # TensorFlow 2.6 on, scores, boxes, count, classes.
        scores = alike[1] if names[0] == "detection_boxes" else alike[0]
    names[scores] = "detection_scores"
    return names
