"""Tune the rate and epsilon first, since they decide whether anything is learnt at all."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.trial import Stage, Suggestion, Trial
from autotune.search import compare
from autotune.search.budget import Budget
from autotune.search.phases import coordinate, tpe
from autotune.search.state import SearchState, Step
from autotune.search.view import View
from autotune.space.step_size import SMALL_EPSILON

_FACTOR = 3.0
_SAME_RATE = 1.5
_MOST_CANDIDATES = 22  # more are better spent around the incumbent that the other knobs leave


def step(view: View) -> Step:
    """The first guesses, steps to either side of the best, and then the sampler's proposals."""
    start = view.state.incumbents[view.state.settled - 1].candidate
    guesses, trials = _first_guesses(view, start), _trials(view, start)
    view = view.at(_chosen(view, start, trials))
    best = max((trial for trial in trials if trial.scored_in_full), key=_ap, default=None)

    budget, searched = Budget(view), view.space.searched

    def probes(
        candidates: Iterable[Candidate], against: Trial | None, tries_of_each_knob: int
    ) -> Iterator[Suggestion]:
        # Until something learns, no other knob is worth any time.
        learns = best and _ap(best) >= compare.LEAST_TELLING_AP
        kept = coordinate.kept_for(view, searched, tries_of_each_knob) if learns else 0.0
        for candidate in candidates if budget.affords(start, kept) else ():
            ruled_out = candidate != start and view.ruled_out(candidate, against)
            if not (ruled_out or view.trial_of(candidate)):
                yield budget.probe(candidate, Stage.RATE, against)

    # The guesses are never stopped early, as all else is held to the best of them. On BCCD those
    # that end best were behind halfway in about every other search.
    wanted = list(probes(guesses, None, 0))
    if trials and len(trials) < _MOST_CANDIDATES:
        wanted = wanted or list(probes(_neighbours(view, trials, best), best, 1))
        proposed = probes(tpe.proposals(view, every_knob=False), best, 2)
        wanted = wanted or list(itertools.islice(proposed, 1))
    running = (one for one in view.snapshot.running if one.stage is Stage.RATE)
    return Step(view.state, (*wanted, *running))


def _first_guesses(view: View, start: Candidate) -> list[Candidate]:
    """The start's values, the rules', a replaced previous best's, and RMSProp's good ones."""
    space, problem, previous = view.space, view.problem, view.state.previous_best
    if view.state.remeasured:  # which has been through all of that
        return [start]
    mended = start.but(decay=space.mended.decay)
    known = [space.mended, *([previous.candidate] if previous else [])]
    carried = (problem.reshaped(c, start.shape) for c in known if c.optimizer is start.optimizer)
    guesses = [start, *(problem.with_rate(mended, c.learning_rate, c.epsilon) for c in carried)]
    if start.optimizer is Optimizer.RMSPROP:
        ends = (SMALL_EPSILON, space.start.epsilon or SMALL_EPSILON)
        for epsilon in map(problem.bounds.epsilon.clamp, ends):
            rate = problem.step_size.good_rate(epsilon, start.batch_size)
            guesses.append(problem.with_rate(mended, rate, epsilon))
    return list(dict.fromkeys(guesses))


def _ap(trial: Trial) -> float:
    return trial.ap or 0.0


def _trials(view: View, start: Candidate) -> list[Trial]:
    """Those that differ from `start` in the optimizer's numbers alone, and are in bounds."""
    numbers = {name: start[name] for name in ("learning_rate", "epsilon", "decay")}
    return [
        trial
        for candidate, trial in view.tried.items()
        if candidate.but(**numbers) == start
        and candidate.decay in (start.decay, view.space.mended.decay)
        and view.problem.with_rate(candidate, candidate.learning_rate, candidate.epsilon)
        == candidate
    ]


def _neighbours(view: View, trials: list[Trial], best: Trial | None) -> list[Candidate]:
    """Of the best so far; or, where all have failed, well below the lowest."""
    step_size, seen = view.problem.step_size, [trial.candidate for trial in trials]
    if best:
        # The crest most likely lies towards the other steps that learnt something.
        centre, step_of = best.candidate, step_size.at_any_batch
        pull = sum(_ap(t) * math.log(step_of(t.candidate) / step_of(centre)) for t in trials)
        factors = sorted([_FACTOR, 1 / _FACTOR], reverse=pull >= 0)
    else:
        centre, factors = min(seen, key=lambda known: known.learning_rate), [1 / _FACTOR**2]
    own = step_size.of(centre.learning_rate, centre.epsilon)
    rates = (step_size.rate(own * factor, centre.epsilon) for factor in factors)
    options = (view.problem.with_rate(centre, rate, centre.epsilon) for rate in rates)
    return [new for new in options if not any(_about_the_same(new, known) for known in seen)]


def _about_the_same(a: Candidate, b: Candidate) -> bool:
    return (
        a.epsilon == b.epsilon and 1 / _SAME_RATE < a.learning_rate / b.learning_rate < _SAME_RATE
    )


def _chosen(view: View, start: Candidate, trials: list[Trial]) -> SearchState:
    """The fewest changes that come within noise of the best: none, the rate alone, or both."""
    own, settled = view.tried.get(start), view.state.settled
    state = replace(view.state, incumbents=view.state.incumbents[:settled])
    state = state.rescored(own if own and own.scored_in_full else None)
    ranked = sorted((trial for trial in trials if trial.scored_in_full), key=_ap, reverse=True)
    close = [trial for trial in ranked if not view.judge.beats(ranked[0], trial)]

    def changes(trial: Trial) -> tuple[bool, ...]:
        theirs = trial.candidate
        return trial is not own, theirs != view.space.user, theirs.epsilon != start.epsilon

    chosen = min(close, key=changes, default=None)
    if chosen is None or own is None or chosen is own:  # a start that was not tried is not beaten
        return state
    whose = "the previous best's" if settled > 1 else "the starting"
    if own.score:
        reason = (
            f"{compare.in_words(chosen, own)} with {whose} values (rate {start.learning_rate:g})"
        )
    else:
        reason = f"the best of the rates tried, at AP {_ap(chosen):.3f}; with {whose} values, {own.measured.reason}"
    return state.led_by(state.incumbent.changed(chosen.candidate, reason, chosen))
