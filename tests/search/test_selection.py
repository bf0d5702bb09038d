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
