"""The selection rule: the highest validation AP wins, unless its lead is only noise."""

from collections.abc import Mapping, Sequence

from autotune.core.trial import Score
from autotune.metrics.statistics import LEAST_RANKABLE_AP, TWO_SIDED_95, noise
from autotune.search.contender import Contender, Role


def is_clearly_higher(score: Score, other: Score, deviations: float = 1) -> bool:
    """Return whether `score` leads `other` by more than `deviations` times the noise."""
    return score.ap - other.ap > deviations * noise(score, other)


def _merit(contender: Contender, scores: Mapping[Contender, Score], deviations: float = 1) -> float:
    """Return the AP that a contender is ranked by. `scores` is in the contenders' starting order.

    An incumbent keeps the lead within the noise, unless it has learnt next to nothing. So does the
    first contender, the best one known beforehand, while all APs are too low to rank.
    """
    score, best = scores[contender], max(scores.values(), key=lambda other: other.ap)
    is_best_guess = best.ap < LEAST_RANKABLE_AP and contender is next(iter(scores))
    if contender.role is Role.INCUMBENT or is_best_guess:
        return score.ap + min(score.ap, deviations * noise(score, best))
    return score.ap


def ranked_at(contenders: Sequence[Contender], rung: float) -> list[Contender]:
    """Sort the contenders that were scored at this rung, with the best first."""
    scores = {contender: score for contender in contenders if (score := contender.score_at(rung))}

    def key(contender: Contender) -> tuple[float, Role]:
        # The first rung favours configs that start fast, so a lead there needs 95% confidence.
        deviations = TWO_SIDED_95 if rung == contender.rungs[0] else 1
        return _merit(contender, scores, deviations), contender.role

    return sorted(scores, key=key, reverse=True)


def _outscores(contender: Contender, rival: Contender) -> bool:
    """Return whether the contender's latest score is clearly above the rival's.

    A rival that has trained further may have matched that score earlier and then dipped. Some dips
    are only chance, so against such a rival the lead must hold with 95% confidence.
    """
    score = contender.scores[-1]
    has_matched = rival.rung > contender.rung and not all(
        is_clearly_higher(score, earlier) for earlier in rival.scores
    )
    return is_clearly_higher(score, rival.scores[-1], TWO_SIDED_95 if has_matched else 1)


def winner(contenders: Sequence[Contender]) -> Contender | None:
    """Return the contender to emit. No other contender outscores it.

    Within the noise, the higher role wins, and then a contender that has trained at least twice as
    long. If at most a FOR_COMPARISON contender has scores, the first of the other contenders wins.
    """
    scores = {rival: rival.scores[-1] for rival in contenders if rival.scores}
    if all(rival.role is Role.FOR_COMPARISON for rival in scores):
        return next((rival for rival in contenders if rival.role is not Role.FOR_COMPARISON), None)
    best_first = sorted(scores, key=lambda rival: -scores[rival].ap)  # so that `any` stops early
    close = [rival for rival in scores if not any(_outscores(other, rival) for other in best_first)]
    furthest = max(close, key=lambda rival: (rival.role, rival.progress))
    close = [rival for rival in close if rival.role is furthest.role]
    similarly_trained = {r: scores[r] for r in close if 2 * r.progress > furthest.progress}
    return max(similarly_trained, key=lambda r: _merit(r, similarly_trained), default=furthest)
