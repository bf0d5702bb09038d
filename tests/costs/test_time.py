import pytest

from autotune.core.candidate import Candidate, Size
from autotune.core.trial import Measurement, Outcome, Stage, Trial
from autotune.costs.time import TimeEstimate


def test_one_slow_start_does_not_set_the_estimate():
    candidate = Candidate(batch_size=4, resolution=Size(128, 128))
    starts = [Measurement(Outcome.OK, cold_start_seconds=seconds) for seconds in (12, 14, 38)]
    trials = [Trial(0, Stage.CHALLENGE, candidate, 0, 0, measured) for measured in starts]
    assert TimeEstimate(trials).cold_start(candidate.shape) == 14


def test_a_memory_test_beside_other_workers_does_not_set_a_shapes_speed():
    small = Candidate(batch_size=4, resolution=Size(128, 128))
    large = small.but(batch_size=8)

    def timed(stage, candidate, speed, alone):
        measured = Measurement(Outcome.OK, images_per_second=speed, train_seconds=4)
        return Trial(0, stage, candidate, 0, 0, measured, alone=alone)

    probe = timed(Stage.CHALLENGE, small, 30, alone=True)
    for alone, expected in ((False, 30), (True, 44)):
        time = TimeEstimate([probe, timed(Stage.FIT, large, 44, alone)], slots=2)
        assert time.images_per_second(large.shape) == expected


def test_a_new_workers_slow_first_scoring_is_remembered():
    candidate = Candidate(batch_size=4, resolution=Size(128, 128))
    speed = {"images_per_second": 30, "train_seconds": 60}
    scorings = [Measurement(Outcome.OK, scoring_seconds=seconds, **speed) for seconds in (11, 4)]
    time = TimeEstimate(Trial(0, Stage.CHALLENGE, candidate, 0, 0, each) for each in scorings)
    assert time.scoring(candidate.shape, 100) == pytest.approx(4)
    assert time.scoring(candidate.shape, 100, slowest=True) == pytest.approx(11)
