import numpy as np
import pytest

from autotune.worker.averaging import WeightAverage


def averaged(first_step, last_step):
    """Return the average of a weight that equals the step."""
    average = WeightAverage(first_step)
    for step in range(first_step + 1, last_step + 1):
        average.sample(step, last_step, lambda step=step: [np.float32([step])])
    return average


@pytest.mark.parametrize("paused_at", [500, 850, 900, 999])
def test_a_pause_hardly_changes_the_average_of_the_last_fifth(paused_at):
    earlier, resumed = averaged(0, paused_at), averaged(paused_at, 1000)
    resumed.include_earlier(lambda: earlier.mean, paused_at, 1000)
    assert averaged(0, 1000).mean[0] == 900
    assert resumed.mean[0] == pytest.approx(900, abs=25)
    assert resumed.mean[0].dtype == np.float32
