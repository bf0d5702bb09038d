"""The selection rule, on contenders that are written out by hand."""

from dataclasses import replace

import pytest

from autotune.core.candidate import Candidate
from autotune.core.trial import Score, TrainingLength
from autotune.search import selection
from autotune.search.contender import Contender, Role


def scored(ap, rung=0.25, **fields):
    score = Score(round(4000 * rung), ap, ap, fraction=rung)
    length = TrainingLength(1000, 1000)
    return Contender(Candidate(), length, scores=(score,), step=round(1000 * rung), **fields)


@pytest.mark.parametrize(("ap", "stays"), [(0.30, True), (0.33, True), (0.40, False)])
def test_only_a_clear_gain_replaces_the_incumbent(ap, stays):
    incumbent = scored(0.31, role=Role.INCUMBENT)
    assert (selection.winner([incumbent, scored(ap)]) is incumbent) == stays


def test_a_score_from_halfway_does_not_stand_for_the_finished_training():
    assert replace(scored(0.3, rung=0.5), step=1000).score_at(1) is None
    ends_halfway = replace(scored(0.3, rung=0.5), length=TrainingLength(500, 1000))
    assert ends_halfway.score_at(1).ap == 0.3


@pytest.mark.parametrize(
    ("ap", "rung", "wins"),
    [(0.31, 0.125, False), (0.31, 0.5, False), (0.31, 0.9, True), (0.40, 0.125, True)],
)
def test_a_much_shorter_training_wins_only_by_a_clear_lead(ap, rung, wins):
    shorter = scored(ap, rung)
    assert (selection.winner([shorter, scored(0.30, rung=1)]) is shorter) == wins


@pytest.mark.parametrize(
    ("earlier_ap", "last_ap", "stays"),
    [(0.067, 0.021, True), (0.067, 0.002, False), (0.01, 0.021, False)],
)
def test_a_long_training_that_dipped_loses_to_an_early_score_only_if_it_collapsed(
    earlier_ap, last_ap, stays
):
    longer = scored(last_ap, rung=0.5)
    longer = replace(longer, scores=scored(earlier_ap, rung=0.0625).scores + longer.scores)
    assert (selection.winner([scored(0.058, rung=0.0625), longer]) is longer) == stays


@pytest.mark.parametrize(
    ("first_ap", "other_ap", "stays"),
    [(0.022, 0.031, True), (0.002, 0.031, False), (0.022, 0.06, False), (0.122, 0.131, False)],
)
def test_the_first_config_keeps_the_lead_while_all_aps_are_too_low_to_rank(
    first_ap, other_ap, stays
):
    contenders = [scored(first_ap), scored(other_ap)]
    expected = contenders[0 if stays else 1]
    assert selection.ranked_at(contenders, 0.25)[0] is expected
    assert selection.winner(contenders) is expected
