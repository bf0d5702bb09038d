"""Tune the rate and epsilon first, since they decide whether anything is learnt at all."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import optuna

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.trial import Stage, Trial
from autotune.search import agenda, evidence
from autotune.search.contest import Contest, against
from autotune.search.exam import Entry
from autotune.search.ridge import SMALL_EPSILON

_LEAST_SHARE = 0.65  # of the time that is not kept for the resolution
_MOST_CANDIDATES = 22  # more are better spent around the leader that the other knobs leave
_FACTOR = 3.0


def tune_rate(contest: Contest) -> None:
    home = contest.standing.history[contest.standing.settled - 1].candidate
    lab, guesses = contest.timetable.lab, first_guesses(contest, home)
    kept = agenda.seconds_for_resolution(contest)
    others = agenda.seconds_for_augmentations(contest) + agenda.seconds_for_batches(contest)
    whole = contest.ends()
    # From the first rate's start, so that a resumed search does not take its share twice.
    began = min((t.started_seconds for t in agenda.rates_tried(contest)), default=contest.ends(0))
    least = began + _LEAST_SHARE * (contest.ends(1, kept) - began)
    share = max(least, contest.ends(1, kept + others))
    for candidate, ticket in itertools.islice(
        _candidates(contest, home, guesses), _MOST_CANDIDATES
    ):
        # Until something learns, nothing else is worth the time.
        learns = any(_ap(trial) >= evidence.LEAST_TELLING_AP for trial in _trials(contest, home))
        entry = _entry(contest, home, candidate)
        in_time = bool(contest.trial_of(entry)) or contest.has_time(
            candidate, share if learns and candidate not in guesses else whole
        )
        if in_time and (candidate == home or not contest.ruled_out(entry)):
            contest.sit(entry, ticket)
        elif ticket:
            lab.proposals.decline_if_unused(ticket, too_large=False)
        _choose(contest, home)
        if not in_time:
            return


def first_guesses(contest: Contest, home: Candidate) -> list[Candidate]:
    """The values that the search starts from, a fallen champion's, and the ridge's."""
    space, champion = contest.space, contest.standing.champion
    if contest.standing.reigning:  # which has been through all of that
        return [home]
    guesses = [home]
    if champion and champion.candidate.optimizer is home.optimizer:
        carried = space.reshaped(champion.candidate, home.shape)
        guesses.append(space.with_rate(home, carried.learning_rate, carried.epsilon))
    if home.optimizer is Optimizer.RMSPROP:
        ends = (SMALL_EPSILON, space.start.epsilon or SMALL_EPSILON)
        for epsilon in map(space.bounds.epsilon.clamp, ends):
            rate = space.ridge.good_rate(epsilon, home.batch_size)
            guesses.append(space.with_rate(home, rate, epsilon))
    return list(dict.fromkeys(guesses))


def _ap(trial: Trial) -> float:
    return trial.ap or 0.0


def _entry(contest: Contest, home: Candidate, candidate: Candidate) -> Entry:
    """The first guesses are never stopped early, as all else is held to the best of them.

    On BCCD the ridge's guesses, which end best, were behind halfway in about every other search.
    """
    scored = (trial for trial in _trials(contest, home) if trial.scored_in_full)
    guessed = candidate in first_guesses(contest, home)
    holder = None if guessed else max(scored, key=_ap, default=None)
    return Entry(candidate, Stage.RATE, holder)


def _trials(contest: Contest, home: Candidate) -> list[Trial]:
    """Those that differ from `home` in rate and epsilon alone."""
    return [
        trial
        for candidate, trial in contest.tried.items()
        if replace(candidate, learning_rate=home.learning_rate, epsilon=home.epsilon) == home
    ]


def _candidates(
    contest: Contest, home: Candidate, guesses: list[Candidate]
) -> Iterator[tuple[Candidate, optuna.Trial | None]]:
    """The first guesses, steps to either side of the best, and then the sampler's."""
    given: list[Candidate] = []
    while wanted := [c for c in guesses if c not in given] or _neighbours(contest, home, given):
        contest.offer(_entry(contest, home, candidate) for candidate in wanted)
        given.append(wanted[0])
        yield wanted[0], None
    bounds = contest.space.bounds
    while not (bounds.learning_rate.pinned and (home.epsilon is None or bounds.epsilon.pinned)):
        yield contest.timetable.lab.proposals.propose(contest.leader, every_knob=False)


def _neighbours(contest: Contest, home: Candidate, given: list[Candidate]) -> list[Candidate]:
    """Of the best so far; or, where all have failed, well below the lowest."""
    trials, space = _trials(contest, home), contest.space
    seen = [*given, *(trial.candidate for trial in trials)]
    if scored := [trial for trial in trials if trial.scored_in_full]:
        centre = max(scored, key=_ap).candidate
        # The crest most likely lies towards the other steps that learnt something.
        step_of = space.ridge.step_at_any_batch
        pull = sum(_ap(t) * math.log(step_of(t.candidate) / step_of(centre)) for t in scored)
        factors = sorted([_FACTOR, 1 / _FACTOR], reverse=pull >= 0)
    else:
        centre, factors = min(seen, key=lambda known: known.learning_rate), [1 / _FACTOR**2]
    step = space.ridge.step_size(centre.learning_rate, centre.epsilon)
    rates = (space.ridge.rate(step * factor, centre.epsilon) for factor in factors)
    options = (space.with_rate(centre, rate, centre.epsilon) for rate in rates)
    return [new for new in options if not any(_about_the_same(new, known) for known in seen)]


def _about_the_same(a: Candidate, b: Candidate) -> bool:
    return a.epsilon == b.epsilon and 1 / 1.5 < a.learning_rate / b.learning_rate < 1.5


def _choose(contest: Contest, home: Candidate) -> None:
    """The fewest changes that come within noise of the best: none, the rate alone, or both."""
    history, last = contest.standing.history, contest.standing.settled - 1
    own = contest.tried.get(home)
    history[last:] = [replace(history[last], trial=own if own and own.scored_in_full else None)]
    ranked = sorted((t for t in _trials(contest, home) if t.scored_in_full), key=_ap, reverse=True)
    if not ranked:
        return
    judge = contest.judge
    close = [trial for trial in ranked if not judge.beats(ranked[0], trial)]
    chosen = min(close, key=lambda t: (t is not own, t.candidate.epsilon != home.epsilon))
    if chosen is not own:
        whose = "the reigning winner's" if last else "your"
        history.append(history[last].changed(chosen.candidate, _reason(chosen, own, whose), chosen))
    contest.timetable.lab.progress.best(chosen)


def _reason(chosen: Trial, own: Trial | None, whose: str) -> str:
    if own and own.score:
        return f"{against(chosen, own)} starting from {whose} values (rate {own.candidate.learning_rate:g})"
    before = f"; with {whose} values, {own.measured.reason}" if own else ""
    return f"the best of the rates tried, at AP {_ap(chosen):.3f}{before}"
