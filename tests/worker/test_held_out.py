import importlib
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest


class Records(list):
    reader = SimpleNamespace(max_number_of_boxes=100)


@pytest.mark.parametrize(("is_tf1", "channels"), [(True, 3), (False, 4)])
def test_a_model_is_scored_on_the_channels_that_it_was_trained_on(is_tf1, channels):
    record = {
        "image": np.zeros((4, 4, 3)),
        "image_additional_channels": np.zeros((4, 4, 1)),
        "groundtruth_boxes": np.zeros((0, 4)),
        "groundtruth_classes": np.zeros(0),
    }
    with mock.patch.dict(sys.modules, {"tensorflow": mock.MagicMock()}):
        held_out = importlib.import_module("autotune.worker.held_out")
    detect = mock.MagicMock()
    with (
        mock.patch.object(held_out.runtime, "is_tf1", return_value=is_tf1),
        mock.patch.object(held_out.detections, "found_in"),
    ):
        list(held_out.scenes(Records([record]), detect, lambda seconds: None))
    assert detect.call_args.args[0].shape == (4, 4, channels)
