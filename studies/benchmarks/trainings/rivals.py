"""Random search and Optuna's TPE with Hyperband, played back on the same recorded trainings.

Each returns the recipe that it would emit. `first` has the recipes to try before sampling any.
"""

import math
import warnings
from collections.abc import Sequence

import optuna

from studies.benchmarks.trainings.playback import RUNGS, SCORING, STARTING, Case
from studies.benchmarks.trainings.recipes import Recipe


def _recipes(case: Case) -> dict[str, Recipe]:
    recipes = {name: case.grid[name].run.recipe for name in case.shuffled()}
    return {name: recipe for name, recipe in recipes.items() if recipe.optimizer}


def random_search(case: Case, first: Sequence[str]) -> str:
    """Train whole configs one after another. No time is charged for start-up or scoring."""
    tried = list(dict.fromkeys([*first, *_recipes(case)]))[: int(case.budget)]
    return max(tried, key=lambda name: case.score(name, 1).ap)


def tpe_with_hyperband(case: Case, first: Sequence[str]) -> str:
    """Run Optuna, replacing each proposal by the nearest recorded recipe that has not been tried."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(n_startup_trials=3, multivariate=True, seed=case.seed)
    pruner = optuna.pruners.HyperbandPruner(1, round(1 / RUNGS[0]))
    study = optuna.create_study(
        study_name=str(case.seed), direction="maximize", sampler=sampler, pruner=pruner
    )
    recipes, left = _recipes(case), case.budget
    for name in first:
        study.enqueue_trial(_parameters(recipes[name]))
    reached: dict[str, tuple[float, float]] = {}
    while left > 0 and (untried := [name for name in recipes if name not in reached]):
        trial = study.ask()
        asked = {
            key: trial.suggest_float(key, min(values), max(values))
            for key in _parameters(recipes[untried[0]])
            if (values := [_parameters(recipe)[key] for recipe in recipes.values()])
        }
        name = min(
            untried, key=lambda n: math.dist(_parameters(recipes[n]).values(), asked.values())
        )
        left, reached[name] = left - STARTING, (0.0, 0.0)
        for rung in RUNGS:
            if (left := left - (rung - reached[name][0]) - SCORING) < 0:
                break
            reached[name] = rung, case.score(name, rung).ap
            trial.report(reached[name][1], round(rung / RUNGS[0]))
            if trial.should_prune():
                break
        if reached[name][0] == 1:
            study.tell(trial, reached[name][1])
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return max(reached, key=lambda name: reached[name][1])


def _parameters(recipe: Recipe) -> dict[str, float]:
    values = vars(recipe.settings) | {"step_size": recipe.step_size}
    return {key: float(v) if isinstance(v, bool) else math.log2(v) for key, v in values.items()}
