import numpy as np
import pytest

from autotune.worker.batch_norm import Reestimator
from autotune.worker.warm_model import compacted


class Layers:
    """Two layers that train, at different decays, and one that is frozen."""

    weight_names = ("kernel", "a/moving_mean", "b/moving_variance", "frozen/moving_mean")

    def restore(self, state):
        self.values = [np.array(value, np.float32) for value in state]

    def weights(self):
        return self.values[:4]

    def step(self):
        for index, decay, seen in ((1, 0.9997, 5), (2, 0.9, 300)):
            self.values[index] -= (self.values[index] - seen) * np.float32(1 - decay)


def test_statistics_lose_their_lag_and_nothing_else_changes():
    layers = Layers()
    initial = [np.full(2, value, np.float32) for value in (0, 0, 1, 7, 1)]
    trained = [np.full(2, value, np.float32) for value in (3, 0.4, 250, 7)]
    Reestimator(layers).run(trained, compacted(initial), layers.step, steps=8)
    assert [value[0] for value in layers.values] == pytest.approx([3, 5, 300, 7, 1], rel=0.002)
