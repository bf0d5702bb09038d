"""Spend the time that is left: on neighbours that were skipped, and then on Optuna's proposals.

The sampler is asked on a study of its own in memory, so the same snapshot gives the same proposal.
"""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace

import optuna
from optuna.trial import TrialState

from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Stage, Suggestion
from autotune.core.units import significant
from autotune.search import compare
from autotune.search.budget import Budget
from autotune.search.phases import coordinate
from autotune.search.state import Step
from autotune.search.view import View
from autotune.space.parameters import Parameters, ending

# TPE's kernels are wide while it has few trials, and ten times off the best step nothing is learnt.
_STEP_SIZE_SPAN = 4
_MOST_DECLINED = 12


def step(view: View) -> Step:
    for trial in view.of_stage(Stage.CHALLENGE):
        incumbent = view.state.incumbent.trial
        later = incumbent and trial.number > incumbent.number
        if incumbent and later and view.judge.beats(trial, incumbent, compare.PROPOSED):
            view = view.at(coordinate.promoted(view, trial))
    running = tuple(one for one in view.snapshot.running if one.stage is Stage.CHALLENGE)
    if wanted := _skipped(view) or propose(view) or running:
        return Step(view.state, wanted)
    if any((trial.ap or 0) >= compare.LEAST_TELLING_AP for trial in view.trials):
        return Step(view.state)
    assert view.state.fidelity is not None
    why = f"no probe reached an AP of {compare.LEAST_TELLING_AP} in {view.state.fidelity.rungs[-1]:,} images"
    return Step(replace(view.state, fidelity=None, unresolved=why))


def _skipped(view: View) -> tuple[Suggestion, ...]:
    """Neighbouring values that no trial has had."""
    untried = [
        knob.moved(view.best, value)
        for knob in view.space.searched * bool(view.state.incumbent.trial)
        for direction in knob.neighbours(view.best[knob.name])
        for value in direction
        if all(candidate[knob.name] != value for candidate in view.tried)
    ]
    # A shape that has been fitted comes first, so that no start is wasted.
    untried.sort(key=lambda candidate: candidate.shape not in view.memory.fitted)
    return tuple(filter(None, (coordinate.challenge(view, candidate) for candidate in untried)))


def propose(view: View) -> tuple[Suggestion, ...]:
    """By turns for the rate and epsilon, and for every knob at a shape that has been fitted."""
    if not view.state.incumbent.trial or not Budget(view).affords(view.best):
        return ()
    fitted = (c for c in proposals(view, every_knob=True) if c.shape in view.memory.fitted)
    return tuple(itertools.islice(filter(None, (coordinate.challenge(view, c) for c in fitted)), 1))


def proposals(view: View, every_knob: bool) -> Iterator[Candidate]:
    """New candidates near the incumbent. To ask for another is to decline the last."""
    parameters, turn = Parameters(view.space), len(view.trials) + len(view.snapshot.running)
    study = _study(view, parameters, view.setup.seed + turn)
    for attempt in range(turn, turn + _MOST_DECLINED):
        asked = study.ask()
        candidate = _candidate(view, parameters, asked, every_knob and attempt % 2 == 1)
        if not (view.trial_of(candidate) or view.running(candidate, Stage.RATE, Stage.CHALLENGE)):
            yield candidate
        asked.set_constraint("declined", 1.0)
        study.tell(asked, state=TrialState.PRUNED)


def _study(view: View, parameters: Parameters, seed: int) -> optuna.Study:
    with warnings.catch_warnings(action="ignore"):  # its first trials are ours, and not random
        sampler = optuna.samplers.TPESampler(n_startup_trials=3, multivariate=True, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    rungs = view.state.fidelity.rungs if view.state.fidelity else ()
    for trial in (*view.setup.earlier.learnt, *view.trials):
        measured, params = trial.measured, parameters.of(trial.candidate)
        alike = measured.scores and measured.scores[0].images in rungs[:1]
        if params and (
            alike or measured.outcome is Outcome.DIVERGED or measured.outcome.out_of_memory
        ):
            state, value, constraints = ending(measured, view.setup.limits)
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    params=params,
                    distributions=parameters.distributions,
                    intermediate_values={score.images: score.ap for score in measured.scores},
                    constraints=constraints,
                )
            )
    return study


def _candidate(
    view: View, parameters: Parameters, asked: optuna.Trial, every_knob: bool
) -> Candidate:
    candidate, step_size = view.best, view.problem.step_size
    for knob in view.space.searched if every_knob else ():
        choices = parameters.choices[knob.name]
        value = choices[asked.suggest_categorical(knob.name, list(choices))]  # type: ignore[index]
        candidate = knob.moved(candidate, value) if knob.competes(value) else candidate
    own, epsilon = step_size.at_any_batch(view.best), candidate.epsilon
    step = asked.suggest_float("step_size", own / _STEP_SIZE_SPAN, own * _STEP_SIZE_SPAN, log=True)
    if epsilon is not None:
        epsilon = significant(asked.suggest_float("epsilon", *parameters.epsilons, log=True), 1)
    rate = step_size.rate(step * step_size.batch_factor(candidate.batch_size), epsilon)
    return view.problem.with_rate(candidate, rate, epsilon)
