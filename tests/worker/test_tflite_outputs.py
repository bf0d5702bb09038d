import itertools

import numpy as np

from autotune.worker.tflite_outputs import names_of

OUTPUTS = {
    "detection_boxes": np.zeros((1, 4, 4)),
    "detection_classes": np.array([[1.0, 0, 0, 0.5]]),  # beyond the count is anything
    "detection_scores": np.array([[1.0, 0.5, 0.25, 0]]),
    "num_detections": np.array([3.0]),
}


def test_outputs_are_told_apart_in_any_order():
    for order in itertools.permutations(OUTPUTS):
        empty = [np.zeros_like(OUTPUTS[name]) for name in order]
        assert names_of([empty, [OUTPUTS[name] for name in order]]) == list(order)


def test_without_a_detection_the_known_orders_stand():
    boxes, classes, scores, count = OUTPUTS
    for order in ([boxes, classes, scores, count], [scores, boxes, count, classes]):
        assert names_of([[np.zeros_like(OUTPUTS[name]) for name in order]]) == order
