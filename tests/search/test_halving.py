"""Which contender leads, on contenders that are written out by hand."""

from autotune.core.candidate import Candidate
from autotune.core.trial import Score, TrainingLength
from autotune.search.contender import Contender, Role
from autotune.search.halving import Halving
from autotune.search.result.reasons import Comparison
from tests.support.simulation import PORTFOLIO


def trained(aps, steps=1600, role=Role.CHALLENGER):
    """`aps` has the AP at each step that was scored. A step takes a second, and 1,600 are allowed."""
    scores = tuple(Score(4 * step, ap, ap, fraction=step / 1600) for step, ap in aps.items())
    length, step = TrainingLength(steps, 1600), max(aps)
    fields = {"role": role, "scores": scores, "step": step, "saved_step": step, "step_seconds": 1}
    return Contender(Candidate(batch_size=4), length, **fields)


def leader(contenders, seconds_left):
    return Halving(contenders, PORTFOLIO, 1 / 16, -1, seconds_left).standings()[0]


def test_a_short_training_that_has_finished_loses_the_lead_to_a_better_long_one():
    users = trained({400: 0.4, 800: 0.5}, steps=800, role=Role.INCUMBENT)
    better = trained({400: 0.4, 800: 0.48, 1600: 0.65})
    assert leader([users, better], seconds_left=5000) is better


def test_an_incumbent_that_is_ahead_at_its_rung_catches_up_though_it_cannot_finish():
    users = trained({100: 0.1, 200: 0.37}, role=Role.INCUMBENT)
    further = trained({100: 0.2, 200: 0.35, 400: 0.55})
    assert leader([users, further], seconds_left=500) is users
    assert leader([users, further], seconds_left=100) is further


def test_with_no_time_to_finish_a_close_rival_that_was_scored_past_the_rung_leads():
    further = trained({100: 0.45, 200: 0.64, 380: 0.72})
    close, clear = trained({100: 0.47, 200: 0.65}), trained({100: 0.47, 200: 0.72})
    assert leader([close, further], seconds_left=1000) is further
    assert leader([close, further], seconds_left=1500) is close
    assert leader([clear, further], seconds_left=1000) is clear


def test_a_score_between_two_rungs_is_compared_with_a_finished_training():
    users = trained({400: 0.4, 800: 0.5}, steps=800, role=Role.INCUMBENT)
    cut_short = trained({400: 0.4, 800: 0.48, 1300: 0.65})
    assert (
        str(Comparison.of(cut_short, users))
        == "AP 0.650 against 0.500 within the same training time (1,300 steps against 800)"
    )
    assert (
        str(Comparison.of(cut_short, trained({400: 0.3}))) == "AP 0.400 against 0.300 at step 400"
    )


def test_a_spare_worker_continues_the_default_until_it_loses_at_a_later_rung():
    def spare_workers_choice(default):
        rivals = trained({100: 0.5, 200: 0.7, 400: 0.75}), trained({100: 0.45})
        queue = Halving([default, *rivals], PORTFOLIO, 1 / 16, -1, 1000).queue([])
        assert next(queue) is rivals[0]
        return next(queue)

    for aps, goes_on in (
        ({100: 0.2}, True),
        ({100: 0.2, 200: 0.65}, True),
        ({100: 0.2, 200: 0.3}, False),
    ):
        default = trained(aps)
        assert (spare_workers_choice(default) is default) == goes_on


def test_taking_the_lead_from_the_incumbent_needs_twice_the_noise_at_the_first_rung_only():
    users = trained({100: 0.4}, role=Role.INCUMBENT)  # The noise is about 0.05 here.
    assert leader([users, trained({100: 0.48})], seconds_left=5000) is users
    assert leader([users, trained({100: 0.52})], seconds_left=5000) is not users
    users = trained({100: 0.3, 200: 0.4}, role=Role.INCUMBENT)
    assert leader([users, trained({100: 0.3, 200: 0.48})], seconds_left=5000) is not users
