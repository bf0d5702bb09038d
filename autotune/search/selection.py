"""The selection rule: predict each contender's final AP from its prior and its latest score."""

import math
from collections.abc import Mapping, Sequence

from autotune.core.trial import Score
from autotune.metrics.statistics import LEAST_RANKABLE_AP, noise
from autotune.search.contender import Contender, Role


def is_clearly_higher(score: Score, other: Score, deviations: float = 1) -> bool:
    """Return whether a score is ahead by more than so many standard deviations of the difference."""
    return score.ap - other.ap > deviations * noise(score, other)


def ranked(
    scores: Mapping[Contender, Score], rung: float, trust_exponent: float
) -> list[Contender]:
    """Sort contenders by their predicted final AP, given their scores at about this rung.

    The prediction is the prior's, corrected by how far the score is from what the prior expected at
    this rung. The correction counts for more at later rungs, and in full at the last.
    """

    def predicted_log_ap(contender: Contender) -> float:
        score, prior = scores[contender], contender.prior
        ap = score.ap
        if contender.role is Role.INCUMBENT:
            # It keeps the lead within the noise, unless it has learnt next to nothing.
            others = (other for one, other in scores.items() if one is not contender)
            ap += min(ap, noise(score, max(others, key=lambda other: other.ap, default=score)))
        surprise = math.log(ap + LEAST_RANKABLE_AP) - prior.at(rung)
        return prior.at(1) + math.pow(rung, trust_exponent) * surprise

    return sorted(scores, key=lambda one: (predicted_log_ap(one), one.role), reverse=True)


def ranked_at(
    contenders: Sequence[Contender], rung: float, trust_exponent: float
) -> list[Contender]:
    scores = {contender: score for contender in contenders if (score := contender.score_at(rung))}
    return ranked(scores, rung, trust_exponent)


def winner(contenders: Sequence[Contender], trust_exponent: float) -> Contender | None:
    """Return the contender to emit. It is never clearly behind the highest score.

    Until there are scores to compare, it is the first that does not contradict itself.
    """
    scores = {contender: contender.scores[-1] for contender in contenders if contender.scores}
    if all(contender.role is Role.FAULTY_CONFIG for contender in scores):
        return next((one for one in contenders if one.role is not Role.FAULTY_CONFIG), None)
    top = max(scores, key=lambda one: (max(scores[one].ap, LEAST_RANKABLE_AP), one.progress))
    close = {
        one: score
        for one, score in scores.items()
        if not is_clearly_higher(scores[top], score)
        and (2 * one.progress > top.progress or one.role > top.role)
    }
    return max(ranked(close, top.progress, trust_exponent), key=lambda one: one.role)
