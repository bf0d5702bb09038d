"""The selection rule: the highest validation AP wins, unless its lead is only noise."""

from collections.abc import Sequence

from autotune.core.trial import Score
from autotune.metrics.statistics import LEAST_RANKABLE_AP, noise
from autotune.search.contender import Contender, Role


def is_clearly_higher(score: Score, other: Score, deviations: float = 1) -> bool:
    """Return whether a score is ahead by more than so many standard deviations of the difference."""
    return score.ap - other.ap > deviations * noise(score, other)


def ranked_at(contenders: Sequence[Contender], rung: float) -> list[Contender]:
    """Sort the contenders that were scored at this rung, with the best first."""
    scores = {contender: score for contender in contenders if (score := contender.score_at(rung))}

    def merit(contender: Contender) -> float:
        score = scores[contender]
        if contender.role is not Role.INCUMBENT:
            return score.ap
        # An incumbent keeps the lead within the noise, unless it has learnt next to nothing.
        best = max(scores.values(), key=lambda other: other.ap)
        return score.ap + min(score.ap, noise(score, best))

    return sorted(scores, key=lambda one: (merit(one), one.role), reverse=True)


def winner(contenders: Sequence[Contender]) -> Contender | None:
    """Return the contender to emit. It is never clearly behind the highest score.

    Within the noise, the higher role wins, and then a training that is at least twice as long.
    Until there are scores to compare, it is the first that does not contradict itself.
    """
    scores = {contender: contender.scores[-1] for contender in contenders if contender.scores}
    if all(contender.role is Role.FOR_COMPARISON for contender in scores):
        return next((one for one in contenders if one.role is not Role.FOR_COMPARISON), None)
    top = max(scores, key=lambda one: (max(scores[one].ap, LEAST_RANKABLE_AP), one.progress))
    close = [one for one in scores if not is_clearly_higher(scores[top], scores[one])]
    furthest = max(close, key=lambda one: (one.role, one.progress))
    close = [one for one in close if one.role is furthest.role]
    level = (one for one in close if 2 * one.progress > furthest.progress)
    return max(level, key=lambda one: scores[one].ap, default=furthest)
