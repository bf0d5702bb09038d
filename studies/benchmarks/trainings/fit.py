"""Compute the search's portfolio and two parameters from the table.

python -m studies.benchmarks.trainings.fit
"""

import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import cattrs
import numpy as np
from scipy.stats import binom

from autotune.core.files import write_text
from autotune.space.portfolio import FILE, Member, Portfolio
from studies.benchmarks.trainings import analysis, playback
from studies.benchmarks.trainings.analysis import Grid, as_searched, share_of_best
from studies.benchmarks.trainings.recipes import Recipe
from studies.benchmarks.trainings.table import recorded_rows
from studies.benchmarks.trainings.tasks import Task

Grids = Mapping[Task, Grid]

BUDGETS = (1, 3)  # in whole trainings
_MEMBERS = 6
_SEEDS = 8
# Each parameter's default comes first. The share of 0.3 was chosen by judgement, and the factor of 3
# is that of Optuna's Hyperband.
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "exploration_share": (0.3, 0.2, 0.5),
    "reduction_factor": (3, 2, 4),
}


def _recipes(grids: Grids) -> dict[str, Recipe]:
    """Return the recipes that set their own optimizer, and so can be applied to any config."""
    rows = next(iter(grids.values()))
    return {name: row.run.recipe for name, row in rows.items() if row.run.recipe.optimizer}


def members(grids: Grids) -> list[str]:
    """Pick each next recipe for how much it reduces the mean regret (Feurer et al. 2022).

    Once no recipe reduces the regret further, the choice begins again among the rest.
    """

    def share(grid: Grid, names: list[str]) -> float:
        return max((share_of_best(grid, name) for name in as_searched(grid, names)), default=0)

    def gain(name: str) -> float:
        return mean(
            share(grid, [*this_round, name]) - share(grid, this_round) for grid in grids.values()
        )

    left, chosen = list(_recipes(grids)), list[str]()
    this_round: list[str] = []
    while left and len(chosen) < _MEMBERS:
        best = max(left, key=gain)
        if this_round and not gain(best):
            this_round = []
            continue
        left.remove(best)
        chosen.append(best)
        this_round.append(best)
    return chosen


def members_for(grid: Grid, others: Grids) -> list[str]:
    """Return the portfolio that is fitted on `others`, as a search would try it on `grid`'s task."""
    names = members(others)
    return as_searched(grid, names) or names


def _with_usual_parameters(grids: Grids) -> Portfolio:
    chosen = (_recipes(grids)[name] for name in members(grids))
    return Portfolio(
        tuple(dict.fromkeys(task.data_set for task in grids)),
        tuple(
            Member(recipe.settings, recipe.optimizer, recipe.learning_rate, recipe.epsilon)
            for recipe in chosen
            if recipe.optimizer and recipe.learning_rate
        ),
        **{name: options[0] for name, options in _PARAMETERS.items()},
    )


def without(grids: Grids, task: Task) -> Grids:
    return {other: grid for other, grid in grids.items() if other.data_set != task.data_set}


def fitted(grids: Grids) -> Portfolio:
    """Fit each parameter by replaying each task with the portfolio of the others.

    A search is scored by its emitted config and its partly trained model, with equal weights. A value
    replaces the default only if it is better on significantly more tasks, by a one-sided sign test
    at 5%. That takes at least five tasks. With fewer, some value always seems better by chance.
    """
    usual = _with_usual_parameters(grids)
    if len(usual.data_sets) < 2:
        return usual
    others = {task: without(grids, task) for task in grids}
    held_out = [
        (grids[t], _with_usual_parameters(rest), members_for(grids[t], rest))
        for t, rest in others.items()
    ]

    def values(**changed: Any) -> list[float]:
        return [_value(grid, replace(own, **changed), names) for grid, own, names in held_out]

    usual_values = values()

    def significant_gain(name: str, value: float) -> float:
        gains = np.subtract(values(**{name: value}), usual_values)
        chance = binom.sf(np.sum(gains > 0) - 1, np.count_nonzero(gains), 0.5)
        return float(np.mean(gains)) if chance < 0.05 else 0.0

    best: dict[str, Any] = {
        name: max(options, key=functools.partial(significant_gain, name))
        for name, options in _PARAMETERS.items()
    }
    return replace(usual, **best)


def _value(grid: Grid, portfolio: Portfolio, names: list[str]) -> float:
    """Score replayed searches. Half reverse the portfolio, to imitate data that it does not suit."""
    cases = (playback.Case(grid, budget, seed) for budget in BUDGETS for seed in range(_SEEDS))
    endings = [playback.search(c, portfolio, names[::-1] if c.seed % 2 else names) for c in cases]
    return mean(share_of_best(grid, end.name) + end.model_share(grid) for end in endings) / 2


if __name__ == "__main__":
    portfolio = fitted(analysis.complete_grids(recorded_rows()))
    write_text(Path(str(FILE)), json.dumps(cattrs.unstructure(portfolio), indent=1) + "\n")
