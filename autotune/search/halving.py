"""Decides which training to continue, by asynchronous successive halving (Li et al. 2020).

New candidates are tried until they stop bringing gains, and for longer if the leader can still
finish. After that the leader comes first, and halving goes on only in workers that it leaves free.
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
    started_seconds: float
    stage: Stage
    score: Score


def end_of_exploring(firsts: Sequence[FirstScore], now: float, end: float, share: float) -> float:
    """Return the time at which exploring ends, in a search that ends at `end`.

    It gets a share of the time that is left, which is counted again from each candidate that began
    clearly better than all before it. A learning-rate sweep goes on after any gain, clear or not.
    `firsts` leaves out the user's config, so the count waits for a new candidate, until halfway.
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
    """A search at one moment. `contenders` holds those that may be emitted, and the user's config."""

    contenders: Sequence[Contender]
    portfolio: Portfolio
    first_rung: float
    exploring_seconds: float  # until `end_of_exploring`
    seconds_left: float

    def queue(self, untried: Iterable[Contender]) -> Iterator[Contender]:
        """Yield the contenders that are worth training to their next rung, the most useful first."""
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
        yield from self._within(self.seconds_left, self._references())
        yield from (rival for rival in unfinished[1:] if _is_close(rival, standings[0]))
        yield from self._within(self.seconds_left, self._promoted(), in_spare_time, unfinished)

    def standings(self) -> list[Contender]:
        """Sort the contenders that may be emitted, with the leader first."""
        scored = [contender for contender in self._competing if contender.rung]
        rest = (one for one in self.contenders if not one.obstacle and one not in scored)
        return [
            *sorted(scored, key=lambda one: (self._is_too_late(one), self._place(one))),
            *sorted(rest, key=lambda one: one.role is Role.FOR_COMPARISON),
        ]

    @cached_property
    def _competing(self) -> list[Contender]:
        """The contenders that may lead, which a config that is trained only for comparison may not.

        Early scores are of averaged weights and fresh batch-norm statistics. They hide faults such
        as a learning rate that never decays, so a lead in them would not last.
        """
        eligible = (contender for contender in self.contenders if not contender.obstacle)
        return [contender for contender in eligible if contender.role is not Role.FOR_COMPARISON]

    def _place(self, contender: Contender) -> tuple[int, float]:
        """Return a sort key from its place at the highest rung that it has a score for.

        A contender that ranks first at that rung goes ahead of those that have trained longer.
        """
        rung = next(rung for rung, ranking in self._rankings.items() if contender in ranking)
        place = self._rankings[rung].index(contender)
        return place, -rung if place else rung

    def _is_too_late(self, contender: Contender) -> bool:
        """Return whether it is below the top rung, and has no time to finish its training.

        The incumbent, or a contender with a clear lead, only needs time to reach the top rung.
        """
        top, rung, score = self._top_rung, contender.rung, contender.scores[-1]
        furthest = next((one for one in self._rankings[rung] if one.rung == top), contender)
        has_lead = is_clearly_higher(score, furthest.score_at(rung) or score)
        goal = top if has_lead or contender.role is Role.INCUMBENT else 1
        return rung < top and contender.seconds_to(goal) > self.seconds_left

    @cached_property
    def _top_rung(self) -> float:
        return max(self._rankings, default=0)

    @cached_property
    def _rankings(self) -> dict[float, list[Contender]]:
        """The contenders that reached each rung, best first. The highest rung comes first."""
        rungs = sorted({contender.rung for contender in self._competing} - {0}, reverse=True)
        return {rung: ranked_at(self._competing, rung) for rung in rungs}

    def _promoted(self) -> Iterator[Contender]:
        """Yield the best fraction of each rung, or all of a rung that is too early to rank them."""
        for rung, rivals in self._rankings.items():
            best = rivals[: len(rivals) // self.portfolio.reduction_factor]
            scores = filter(None, (one.score_at(rung) for one in rivals))
            if best and all(score.ap < LEAST_RANKABLE_AP for score in scores):
                best = rivals
            yield from (one for one in best if one.rung == rung and not one.finished)

    def _references(self) -> Iterator[Contender]:
        """Yield the contenders that the winner is compared with, if they have fallen behind.

        An incumbent keeps up with the top rung until it has lost. After that, it and the user's
        config stay two rungs below the top, since a schedule with a long warm-up may yet catch up.
        """
        for contender in self.contenders:
            is_incumbent = contender.role is Role.INCUMBENT
            keeps_up = is_incumbent and not self._has_lost(contender)
            goal = self._top_rung if keeps_up else self._top_rung / 4
            is_behind = not contender.scores or contender.next_rung(self.first_rung) <= goal
            is_reference = is_incumbent or contender.stage is Stage.BASELINE
            if is_reference and is_behind and not contender.finished:
                yield contender

    def _has_lost(self, contender: Contender) -> bool:
        """Return whether any rival is ahead at its rung, with 95% confidence."""
        own = contender.score_at(contender.rung)
        others = (rival.score_at(contender.rung) for rival in self.contenders)
        return any(own and s and is_clearly_higher(s, own, TWO_SIDED_95) for s in others)

    def _within(self, seconds: float, *groups: Iterable[Contender]) -> Iterator[Contender]:
        """Yield the contenders that can reach their next rung in this time."""
        for contender in itertools.chain(*groups):
            if contender.seconds_to(contender.next_rung(self.first_rung)) <= seconds:
                yield contender


def _is_close(rival: Contender, leader: Contender) -> bool:
    """Return whether a rival is at most one rung behind the leader, and not clearly worse there."""
    own, leaders = rival.score_at(rival.rung), leader.score_at(rival.rung)
    is_level = 2 * rival.progress >= leader.progress
    can_win = is_level and rival.role is not Role.FOR_COMPARISON
    return bool(can_win and own and leaders and not is_clearly_higher(leaders, own))
