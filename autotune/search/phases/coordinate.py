"""One knob's neighbours challenge the incumbent, so that every change has its own evidence."""

import itertools
from collections.abc import Iterator, Sequence

from autotune.core.candidate import Candidate
from autotune.core.trial import Stage, Suggestion, Trial
from autotune.search import compare
from autotune.search.budget import Budget
from autotune.search.phases.fit import NEAR_BEST_THROUGHPUT
from autotune.search.state import SearchState, Step
from autotune.search.view import View
from autotune.space.knob import Knob


def step(knob: Knob, view: View) -> Step:
    """Time is kept for a first try of each later knob, though never from this one's first."""
    later = view.space.searched[view.space.searched.index(knob) + 1 :]
    begun = any(
        t.candidate[knob.name] != view.best[knob.name] for t in view.of_stage(Stage.CHALLENGE)
    )
    kept, incumbent = kept_for(view, later) if begun else 0.0, view.state.incumbent.trial
    wanted: list[Suggestion] = []
    for direction in _directions(view, knob) if incumbent else ():
        trials = list(filter(None, map(view.trial_of, direction)))
        if winner := next(
            (t for t in trials if incumbent and _takes_over(view, t, incumbent)), None
        ):
            change = knob.describe(winner.candidate[knob.name])
            return step(knob, view.at(promoted(view, winner, change)))
        if not trials:
            wanted += [one for c in direction if (one := challenge(view, c, kept))][:1]
    # A worker that has been started is used before anything else.
    wanted.sort(key=lambda suggestion: not _started_for(view, suggestion.candidate))
    return Step(view.state, tuple(wanted))


def _takes_over(view: View, trial: Trial, incumbent: Trial) -> bool:
    """None leads twice, so that no circle of wins can form."""
    led = any(earlier.trial == trial for earlier in view.state.incumbents)
    return not led and trial.stage is Stage.CHALLENGE and view.judge.beats(trial, incumbent)


def _directions(view: View, knob: Knob) -> Iterator[list[Candidate]]:
    for values in knob.neighbours(view.best[knob.name]):
        yield [knob.moved(view.best, value) for value in values]


def _started_for(view: View, candidate: Candidate) -> bool:
    """Its shape has been fitted, and nothing has been scored there yet."""
    shape = candidate.shape
    return shape in view.memory.fitted and all(other.shape != shape for other in view.tried)


def challenge(view: View, candidate: Candidate, kept_seconds: float = 0.0) -> Suggestion | None:
    """Its shape's fit, and then its probe. None if it is not worth either, or there is no time."""
    budget, shape, incumbent = Budget(view), candidate.shape, view.state.incumbent.trial
    if running := view.running(candidate, Stage.FIT, Stage.RATE, Stage.CHALLENGE):
        return running
    if not view.memory.might_fit(shape) or view.ruled_out(candidate, incumbent):
        return None
    candidate = candidate.but(buffers=view.memory.fitted.get(shape, candidate.buffers))
    # A start that has been paid for is not thrown away for the sake of a later knob.
    if not budget.affords(candidate, 0.0 if _started_for(view, candidate) else kept_seconds):
        return None
    if shape not in view.memory.fitted:
        return budget.fit(candidate, view.seconds_left - budget.kept_for_confirming(view.best))
    # Only batches near the best throughput compete.
    usual = view.time.training(shape.at_batch(view.best.batch_size), 1)
    slow = usual < NEAR_BEST_THROUGHPUT * view.time.training(shape, 1)
    return None if slow else budget.probe(candidate, Stage.CHALLENGE, incumbent)


def kept_for(view: View, knobs: Sequence[Knob], directions: int = 1) -> float:
    """The seconds for so many tries of each, as far as those before it leave time for them."""
    budget, kept = Budget(view), 0.0
    spare = budget.spare(view.best)
    for turn, knob in itertools.product(range(directions), knobs):
        for direction in list(filter(None, _directions(view, knob)))[turn : turn + 1]:
            prices = (budget.price(c) for c in direction if view.memory.might_fit(c.shape))
            kept += next((price for price in prices if kept + price <= spare), 0.0)
    return kept


def promoted(view: View, trial: Trial, change: str = "this change") -> SearchState:
    beaten = view.state.incumbent
    assert beaten.trial is not None
    reason = f"{compare.in_words(trial, beaten.trial)} without {change}"
    changed = beaten.changed(trial.candidate.but(buffers=beaten.candidate.buffers), reason)
    leaner = view.memory.buffers_reason(trial.candidate.shape)
    return view.state.led_by(changed.changed(trial.candidate, leaner, trial))
