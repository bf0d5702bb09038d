from autotune.core.candidate import Candidate, Size
from autotune.core.trial import Measurement, Outcome, Stage, Trial
from autotune.costs.time import TimeEstimate


def test_one_slow_start_does_not_set_the_estimate():
    candidate = Candidate(batch_size=4, resolution=Size(128, 128))
    starts = [Measurement(Outcome.OK, cold_start_seconds=seconds) for seconds in (12, 14, 38)]
    trials = [Trial(0, Stage.CHALLENGE, candidate, 0, 0, measured) for measured in starts]
    assert TimeEstimate(trials).cold_start(candidate.shape) == 14
