"""Tune the rate and epsilon first, since they decide whether anything is learnt at all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import optuna

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.trial import Score, Stage, Trial
from autotune.search import evidence
from autotune.search.contest import Contest, against
from autotune.search.ridge import SMALL_EPSILON

_SHARE_OF_SPARE_TIME = 0.36
_FIRST_GUESSES = 3  # the user's values and the ridge's two are tried even past that share
_FACTOR = 3.0


def tune_rate(contest: Contest) -> None:
    lab, home = contest.timetable.lab, contest.leader
    whole, share = contest.ends(), contest.ends(_SHARE_OF_SPARE_TIME)
    for count, (candidate, ticket) in enumerate(_candidates(contest, home)):
        # Until something learns, nothing else is worth the time.
        learns = any(_ap(trial) >= evidence.LEAST_TELLING_AP for trial in _trials(contest, home))
        in_time = contest.has_time(
            candidate, share if learns and count >= _FIRST_GUESSES else whole
        )
        if in_time and candidate not in contest.tried:
            within = contest.most_seconds()
            trial = lab.examine(candidate, Stage.RATE, contest.exam, within, _promoted, ticket)
            contest.tried[candidate] = trial
        elif ticket:
            lab.proposals.decline(ticket, too_large=False)
        _choose(contest, home)
        if not in_time:
            return


def _promoted(_scores: Sequence[Score], ticket: optuna.Trial) -> bool:
    return not ticket.should_prune()


def _ap(trial: Trial) -> float:
    return trial.ap or 0.0


def _trials(contest: Contest, home: Candidate) -> list[Trial]:
    """Those that differ from `home` in rate and epsilon alone."""
    return [
        trial
        for candidate, trial in contest.tried.items()
        if replace(candidate, learning_rate=home.learning_rate, epsilon=home.epsilon) == home
    ]


def _candidates(
    contest: Contest, home: Candidate
) -> Iterator[tuple[Candidate, optuna.Trial | None]]:
    """The user's values, the ridge, steps to either side of the best, and then the sampler's."""
    space, bounds = contest.space, contest.space.bounds
    yield home, None
    if home.optimizer is Optimizer.RMSPROP:
        for epsilon in map(bounds.epsilon.clamp, (SMALL_EPSILON, home.epsilon or SMALL_EPSILON)):
            rate = space.ridge.good_rate(epsilon, home.batch_size)
            yield space.with_rate(home, rate, epsilon), None
    while untried := _neighbours(contest, home):
        yield untried[0], None
    epsilon_is_fixed = home.epsilon is None or bounds.epsilon.pinned
    if not (bounds.learning_rate.pinned and epsilon_is_fixed):
        for _ in range(2 * len(contest.exam.rungs)):
            yield contest.timetable.lab.proposals.propose(contest.leader, every_knob=False)


def _neighbours(contest: Contest, home: Candidate) -> list[Candidate]:
    """Of the best so far; or, where all have failed, well below the lowest."""
    trials, space = _trials(contest, home), contest.space
    if scored := [trial for trial in trials if trial.scored_in_full]:
        centre, factors = max(scored, key=_ap).candidate, [_FACTOR, 1 / _FACTOR]
    else:
        lowest = min(trials, key=lambda trial: trial.candidate.learning_rate)
        centre, factors = lowest.candidate, [1 / _FACTOR**2]
    step = space.ridge.step_size(centre.learning_rate, centre.epsilon)
    rates = (space.ridge.rate(step * factor, centre.epsilon) for factor in factors)
    options = (space.with_rate(centre, rate, centre.epsilon) for rate in rates)
    return [new for new in options if not any(_about_the_same(new, t.candidate) for t in trials)]


def _about_the_same(a: Candidate, b: Candidate) -> bool:
    return a.epsilon == b.epsilon and 1 / 1.5 < a.learning_rate / b.learning_rate < 1.5


def _choose(contest: Contest, home: Candidate) -> None:
    """The fewest changes that come within noise of the best: none, the rate alone, or both."""
    lab, history = contest.timetable.lab, contest.timetable.standing.history
    own = contest.tried.get(home)
    history[:] = [replace(history[0], trial=own if own and own.scored_in_full else None)]
    ranked = sorted((t for t in _trials(contest, home) if t.scored_in_full), key=_ap, reverse=True)
    if not ranked:
        return
    planned = lab.planned_images(home)
    close = [trial for trial in ranked if not evidence.beats(ranked[0], trial, planned)]
    chosen = min(close, key=lambda t: (t is not own, t.candidate.epsilon != home.epsilon))
    if chosen is not own:
        history.append(history[0].changed(chosen.candidate, _reason(chosen, own), chosen))
    lab.progress.best(chosen)


def _reason(chosen: Trial, own: Trial | None) -> str:
    if own and own.score:
        return f"{against(chosen, own)} starting from your values (rate {own.candidate.learning_rate:g})"
    yours = f"; with yours, {own.measured.reason}" if own else ""
    return f"the best of the rates tried, at AP {_ap(chosen):.3f}{yours}"
