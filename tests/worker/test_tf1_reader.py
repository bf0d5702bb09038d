import importlib
import sys
from unittest import mock

from autotune.worker.warm_model import input_key

NEED_TENSORFLOW = (
    *("tensorflow", "tensorflow.compat.v1", "object_detection.builders"),
    *("object_detection.legacy.trainer", "autotune.worker.record_order"),
    "autotune.worker.tf1.sessions",
)


def test_starting_a_reader_leaves_the_key_that_decides_whether_it_is_reused(parse):
    config = parse("train_config { batch_size: 2 } train_input_reader { shuffle: true }").message
    configs = {"train_config": config.train_config, "train_input_config": config.train_input_reader}
    key = input_key(configs, None)
    with mock.patch.dict(sys.modules, {name: mock.MagicMock() for name in NEED_TENSORFLOW}):
        importlib.import_module("autotune.worker.tf1.reader").Reader(configs, None, 0)
    assert input_key(configs, None) == key
