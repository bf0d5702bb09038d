"""Decides which training to continue, by asynchronous successive halving (Li et al. 2020).

The leader is the contender that has priority in training; selection.py picks the winner. New
candidates are tried until they stop bringing gains, and also in any time that the leader does not
need to finish. After that the leader comes first, and halving goes on only in the other workers.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from autotune.core.trial import Score, Stage
from autotune.metrics.statistics import LEAST_RANKABLE_AP, TWO_SIDED_95
from autotune.search.contender import Contender, Role
from autotune.search.selection import is_clearly_higher, ranked_at
from autotune.space.portfolio import Portfolio


class FirstScore(NamedTuple):
    """A candidate's score at the first rung, with the start time and stage of that probe."""

    started_seconds: float
    stage: Stage
    score: Score


def end_of_exploring(firsts: Sequence[FirstScore], now: float, end: float, share: float) -> float:
    """Return the time at which exploring ends, in a search that ends at `end`.

    Exploring gets `share` of the time that was left at the last gain. A gain is a first score that
    clearly beats all earlier ones, or beats them at all in a learning-rate sweep. `firsts` leaves
    out the user's config. If it is empty, the last gain is taken as `now`, or halfway if earlier.
    """

    def is_gain(new: FirstScore) -> bool:
        earlier = (old.score for old in firsts if old.started_seconds < new.started_seconds)
        deviations = 0 if new.stage is Stage.RATE else 1
        return all(is_clearly_higher(new.score, score, deviations) for score in earlier)

    gains = (first.started_seconds for first in firsts if is_gain(first))
    since = max(gains, default=min(now, end / 2))
    return since + share * (end - since)


@dataclass(frozen=True)
class Halving:
    """A search at one moment. `contenders` has the possible winners and the user's config."""

    contenders: Sequence[Contender]
    portfolio: Portfolio
    first_rung: float
    exploring_seconds: float  # until `end_of_exploring`
    seconds_left: float

    def queue(self, untried: Iterable[Contender]) -> Iterator[Contender]:
        """Yield the contenders that are worth training to their next rung, most useful first."""
        standings = self.standings()
        unfinished = [contender for contender in standings if not contender.finished]
        leader = unfinished[:1]  # A finished leader leaves its place to the next in line.
        while_exploring, in_spare_time = itertools.tee(untried)
        # The first contender is trained before anything is compared with it.
        yield from (first for first in leader if not first.scores)
        spare = self.seconds_left - sum(contender.seconds_to(1) for contender in leader)
        if (seconds := max(min(self.exploring_seconds, self.seconds_left), spare)) > 0:
            yield from self._within(seconds, self._promoted(), self._references(), while_exploring)
        # The leader and its close rivals train to the deadline, even if that is between two rungs.
        yield from leader
        yield from self._within(self.seconds_left, self._default_if_behind(), self._references())
        yield from (rival for rival in unfinished[1:] if _is_close(rival, standings[0]))
        yield from self._within(self.seconds_left, self._promoted(), in_spare_time, unfinished)

    def standings(self) -> list[Contender]:
        """Sort the contenders that may be emitted, with the leader first."""
        scored = [contender for contender in self._competing if contender.rung]
        rest = (rival for rival in self.contenders if not rival.obstacle and rival not in scored)
        return [
            *sorted(scored, key=lambda rival: (self._is_too_late(rival), self._place(rival))),
            *sorted(rest, key=lambda rival: rival.role is Role.FOR_COMPARISON),
        ]

    def seconds_to_next_rung(self, contender: Contender) -> float:
        return contender.seconds_to(contender.next_rung(self.first_rung))

    @cached_property
    def _competing(self) -> list[Contender]:
        """The contenders that may lead. A config that is trained only for comparison may not.

        Early scores use averaged weights and fresh batch-norm statistics, which hide faults such
        as a learning rate that never decays. So such a config's early lead would not last.
        """
        eligible = (contender for contender in self.contenders if not contender.obstacle)
        return [contender for contender in eligible if contender.role is not Role.FOR_COMPARISON]

    def _place(self, contender: Contender) -> tuple[int, float]:
        """Return a sort key from the contender's rank at the highest rung that it was scored at.

        Of the contenders that top a rung, the least trained comes first, as it beat the others'
        scores at its own rung. At any other rank, the most trained comes first.
        """
        rung = next(rung for rung, ranking in self._rankings.items() if contender in ranking)
        place = self._rankings[rung].index(contender)
        return place, -rung if place else rung

    def _is_too_late(self, contender: Contender) -> bool:
        """Return whether another contender has trained further, and this one has no time to finish.

        The incumbent, or a contender with a clear lead, only needs time to reach the highest rung.
        """
        rung = contender.rung
        furthest = max(self._rankings[rung], key=lambda rival: rival.scored_progress)
        score, other = contender.score_at(rung), furthest.score_at(rung)
        has_lead = score and other and is_clearly_higher(score, other)
        goal = self._top_rung if has_lead or contender.role is Role.INCUMBENT else 1
        is_behind = contender.scored_progress < furthest.scored_progress
        return is_behind and contender.seconds_to(goal) > self.seconds_left

    @cached_property
    def _top_rung(self) -> float:
        return max(self._rankings, default=0)

    @cached_property
    def _rankings(self) -> dict[float, list[Contender]]:
        """The contenders that reached each rung, best first. The highest rung comes first."""
        rungs = sorted({contender.rung for contender in self._competing} - {0}, reverse=True)
        return {rung: ranked_at(self._competing, rung) for rung in rungs}

    def _promoted(self) -> Iterator[Contender]:
        """Yield the best fraction of each rung, or the whole rung if its APs are all near zero."""
        for rung, rivals in self._rankings.items():
            best = rivals[: len(rivals) // self.portfolio.reduction_factor]
            scores = filter(None, (rival.score_at(rung) for rival in rivals))
            if best and all(score.ap < LEAST_RANKABLE_AP for score in scores):
                best = rivals
            yield from (rival for rival in best if rival.rung == rung and not rival.finished)

    def _references(self) -> Iterator[Contender]:
        """Yield the contenders that the winner is compared with, if they have fallen behind.

        The incumbent is trained to the top rung until it has lost. A beaten incumbent and the
        user's config are kept two rungs below it, as a schedule with a long warm-up may catch up.
        """
        for contender in self.contenders:
            is_incumbent = contender.role is Role.INCUMBENT
            follows_top_rung = is_incumbent and not self._has_lost(contender)
            goal = self._top_rung if follows_top_rung else self._top_rung / 4
            is_behind = not contender.scores or contender.next_rung(self.first_rung) <= goal
            is_reference = is_incumbent or contender.stage is Stage.BASELINE
            if is_reference and is_behind and not contender.finished:
                yield contender

    def _default_if_behind(self) -> Iterator[Contender]:
        """Yield the first contender until it reaches the top rung, or loses above its first rung.

        That is normally the default, the best config known beforehand. Early rungs favour weak
        augmentations, so a rival that overtook it there may still end lower.
        """
        for default in self._competing[:1]:
            is_out = default.finished or (len(default.rungs) > 1 and self._has_lost(default))
            if default.rung < self._top_rung and not is_out:
                yield default

    def _has_lost(self, contender: Contender) -> bool:
        """Return whether any rival is ahead at the contender's latest rung, with 95% confidence."""
        own = contender.score_at(contender.rung)
        others = filter(None, (rival.score_at(contender.rung) for rival in self.contenders))
        return any(own and is_clearly_higher(other, own, TWO_SIDED_95) for other in others)

    def _within(self, seconds: float, *groups: Iterable[Contender]) -> Iterator[Contender]:
        """Yield the contenders that can reach their next rung in this time."""
        return (c for c in itertools.chain(*groups) if self.seconds_to_next_rung(c) <= seconds)


def _is_close(rival: Contender, leader: Contender) -> bool:
    """Return whether a rival is at most a rung behind the leader, and not clearly worse there."""
    rival_score, leader_score = rival.score_at(rival.rung), leader.score_at(rival.rung)
    is_within_a_rung = 2 * rival.progress >= leader.progress
    can_win = is_within_a_rung and rival.role is not Role.FOR_COMPARISON
    if not (can_win and rival_score and leader_score):
        return False
    return not is_clearly_higher(leader_score, rival_score)
