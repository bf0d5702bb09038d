"""Asks Optuna's TPE for candidates near the leader.

Each call builds a new Optuna study in memory, so the same snapshot gives the same proposals.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import optuna
from optuna.trial import TrialState

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.units import significant
from autotune.search.leaderboard import Leaderboard
from autotune.space.parameters import Parameters, ending

_STEP_SIZE_SPAN = 4  # TPE's kernels are wide while it has few trials, so its range is kept narrow.
_PROPOSALS = 12


def proposals(board: Leaderboard, centre: Candidate) -> Iterator[Candidate]:
    """Vary the learning rate and epsilon, and in every second proposal the other knobs too."""
    view, turn = board.view, len(board.contenders)
    parameters = Parameters(view.space)
    with warnings.catch_warnings(action="ignore"):  # `multivariate` is marked as experimental
        tpe = optuna.samplers.TPESampler(
            n_startup_trials=3, multivariate=True, seed=view.setup.seed + turn
        )
    study = optuna.create_study(direction="maximize", sampler=tpe)
    for contender in board.contenders:
        if contender.trials and (params := parameters.of(contender.candidate)):
            # Contenders are compared by their first score, as many never get a second.
            first = replace(contender.trials[0].measured, scores=contender.scores[:1])
            state, value, constraints = ending(first, view.setup.limits)
            distributions = {name: parameters.distributions[name] for name in params}
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    params=params,
                    distributions=distributions,
                    constraints=constraints,
                )
            )
    for attempt in range(turn, turn + _PROPOSALS):
        asked = study.ask()
        yield _candidate(board, parameters, centre, asked, every_knob=attempt % 2 == 1)
        # The caller asks again only if it declined this proposal, so steer TPE away from it.
        asked.set_constraint("declined", 1.0)
        study.tell(asked, state=TrialState.PRUNED)


def _candidate(
    board: Leaderboard,
    parameters: Parameters,
    centre: Candidate,
    asked: optuna.Trial,
    every_knob: bool,
) -> Candidate:
    problem = board.view.problem
    candidate, step_size = centre, problem.step_size(centre.optimizer)
    for knob in (k for k in board.view.space.searched if every_knob and k.name != "optimizer"):
        choices = parameters.choices[knob.name]
        value = choices[asked.suggest_categorical(knob.name, list(choices))]  # type: ignore[index]
        candidate = knob.moved(candidate, value) if knob.competes(value) else candidate
    leader_step, epsilon = step_size.at_any_batch(centre), candidate.epsilon
    low, high = leader_step / _STEP_SIZE_SPAN, leader_step * _STEP_SIZE_SPAN
    sampled_step = asked.suggest_float("step_size", low, high, log=True)
    if epsilon is not None and candidate.optimizer is Optimizer.RMSPROP:
        epsilon = significant(asked.suggest_float("epsilon", *parameters.epsilons, log=True), 1)
    rate = step_size.rate(sampled_step * step_size.batch_factor(candidate.batch_size), epsilon)
    return problem.with_rate(candidate, rate, epsilon)
