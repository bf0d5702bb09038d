"""Before the incumbent is emitted: keep its rate well below divergence, and repeat its win."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.core import statistics
from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import significant
from autotune.search import compare
from autotune.search.budget import Budget
from autotune.search.state import Incumbent, SearchState, Step
from autotune.search.view import View, answers

_MARGIN = 3
_ROUNDING = 1.05
_HELD = (Outcome.OK, Outcome.PRUNED)


def stepped_down(view: View, why: str) -> Incumbent | None:
    """None where the user's bounds allow no lower rate."""
    best = view.best
    lower = view.problem.with_rate(best, significant(best.learning_rate / _MARGIN), best.epsilon)
    return None if lower == best else view.state.incumbent.changed(lower, f"stepped down {why}")


def margin(view: View) -> Step:
    """Step the rate down until three times it does not diverge."""
    state = view.state
    if state.previous_best_leads and view.setup.earlier.learnt:
        return Step(state)  # it was shown on this data and model, and a second look could be luck
    stressed = view.best.but(learning_rate=significant(view.best.learning_rate * _MARGIN, 3))
    trial = _already_shown(stressed, view.trials)
    if trial is None:
        failed = stressed in answers(view.of_stage(Stage.MARGIN))
        if not failed and (wanted := Budget(view).briefly(stressed, Stage.MARGIN)):
            return Step(state, (wanted,))
        return Step(
            state.warned(
                f"the learning rate could not be tried at {_MARGIN} times its value, so its margin is unknown"
            )
        )
    if trial.measured.outcome in _HELD:
        return Step(state)
    seen = f"at a rate of {trial.candidate.learning_rate:g}, {trial.measured.reason}"
    if (lower := stepped_down(view, f"for a margin: {seen}")) is None:
        return Step(state.warned(f"the learning rate that you asked for has little margin: {seen}"))
    if state.previous_best_leads:
        state = replace(state, replaced="has too little margin in its learning rate")
    return margin(view.at(replace(state.led_by(lower), gain=None)))


def _already_shown(stressed: Candidate, trials: Sequence[Trial]) -> Trial | None:
    """A trial that diverged at this rate or below, or else one that held at it or above.

    One hard batch can look like a divergence. So one above the incumbent's own rate does not count
    where a higher rate still has held for longer.
    """
    rate, diverged, held = stressed.learning_rate, [], []
    for trial in (trial for trial in trials if trial.stage is not Stage.FIT):
        theirs, outcome = trial.candidate, trial.measured.outcome
        if theirs.but(learning_rate=rate, decay=stressed.decay) != stressed:
            continue
        if outcome is Outcome.DIVERGED and theirs.learning_rate <= rate * _ROUNDING:
            diverged.append(trial)
        elif outcome in _HELD and theirs.learning_rate >= rate / _ROUNDING:
            held += [trial] * (theirs.decay == stressed.decay)

    def counts(failed: Trial) -> bool:
        at, steps = failed.candidate.learning_rate * _ROUNDING, failed.measured.steps or 0
        higher = (t for t in held if t.candidate.learning_rate > at)
        own_rate = failed.candidate.learning_rate <= rate / _MARGIN * _ROUNDING
        return own_rate or not any((t.measured.steps or 0) > steps for t in higher)

    return next(iter([*filter(counts, diverged), *held]), None)


def repeat(view: View) -> Step:
    """The best of many is partly luck, so it and its reference run again on a fresh seed."""
    state, budget = view.state, Budget(view)
    rival = state.remeasured.candidate if state.remeasured else view.space.user
    rivals = [view.best, *[rival] * (state.reference is not None)]
    stands = state.previous_best_leads if state.remeasured else view.best == rival
    done = answers(view.of_stage(Stage.REPEAT))
    left = [candidate for candidate in rivals if candidate not in done and not stands]
    to_start = [candidate for candidate in left if not view.running(candidate, Stage.REPEAT)]
    if sum(map(budget.probing, to_start)) > max(budget.before_confirming, 0):
        left = [candidate for candidate in left if candidate not in to_start]
    if left:
        return Step(state, tuple(budget.probe(candidate, Stage.REPEAT) for candidate in left))
    trials = [done[c] for c in rivals if c in done and done[c].scored_in_full]
    pair = trials if len(trials) == len(rivals) else []
    if state.remeasured:
        return Step(_against_previous_best(state, state.remeasured, pair))
    diverged = view.best in done and done[view.best].measured.outcome is Outcome.DIVERGED
    return Step(state if stands or diverged else _against_baseline(view, pair))


def _against_previous_best(
    state: SearchState, previous: Incumbent, pair: list[Trial]
) -> SearchState:
    gain = statistics.gain(*pair) if len(pair) == 2 else None
    if gain and gain.low > 0:
        why = f"was beaten on a fresh seed: {compare.in_words(*pair)} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
        state = replace(state.rescored(pair[0]), replaced=why)
    elif not (state.previous_best_leads or state.replaced):
        state = state.led_by(previous)
    winner, baseline = state.incumbent.trial, state.baseline
    if winner and baseline and baseline.scored_in_full and winner.candidate != baseline.candidate:
        return replace(state, gain=statistics.gain(winner, baseline))
    return state


def _against_baseline(view: View, pair: list[Trial]) -> SearchState:
    """Where the gain does not hold, the user's values stand as far as they can."""
    state, user = view.state, view.space.user
    if pair:
        state = replace(state.rescored(pair[0]), baseline=pair[1] if pair[1:] else state.baseline)
    elif state.incumbent.trial:
        state = state.warned(
            "the winner could not be repeated on a fresh seed, so its AP may be partly luck"
        )
    winner, baseline, least = state.incumbent.trial, state.reference, state.incumbents[0]
    if not (winner and baseline):
        return state
    gain = statistics.gain(winner, baseline)
    state, fallback = replace(state, gain=gain), state.incumbent
    if gain.low > 0:
        return state
    if least.candidate == user:
        fallback = replace(least, trial=baseline)
    elif least.trial and statistics.gain(least.trial, baseline).high >= 0:
        fallback = least
    elif gain.high < 0 and least.candidate == view.space.mended and view.space.unmended == user:
        fallback = Incumbent(
            user, trial=baseline
        )  # the probes are clearly against the rules' values
    if fallback.trial is None or fallback.candidate == view.best:
        return state
    left = None if fallback.trial is baseline else statistics.gain(fallback.trial, baseline)
    return replace(state.led_by(fallback), gain=left)
