"""Compute the search's portfolio and two parameters from the table.

python -m studies.benchmarks.trainings.fit
"""

import itertools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import mean

import cattrs
import numpy as np
from scipy.stats import binom

from autotune.core.files import write_text
from autotune.space.portfolio import FILE, Member, Portfolio, in_trial_order
from studies.benchmarks.trainings import analysis, playback
from studies.benchmarks.trainings.analysis import Grid, share_of_best
from studies.benchmarks.trainings.recipes import Recipe
from studies.benchmarks.trainings.table import recorded_rows
from studies.benchmarks.trainings.tasks import Task

Grids = Mapping[Task, Grid]

BUDGETS = (1, 3)  # in whole trainings
_MEMBERS = 6
_SEEDS = 8
# The usual value of each parameter comes first. The share for exploring is a judgement, and Optuna's
# Hyperband promotes one in three.
_PARAMETERS = (0.3, 0.2, 0.5), (3, 2, 4)


def _recipes(grids: Grids) -> dict[str, Recipe]:
    """Return the recipes that set their own optimizer, and so can be applied to any config."""
    rows = next(iter(grids.values()))
    return {name: row.run.recipe for name, row in rows.items() if row.run.recipe.optimizer}


def members(grids: Grids) -> list[str]:
    """Pick each next recipe for how much it reduces the mean regret (Feurer et al. 2022).

    Once no recipe reduces it further, the choice begins again among the rest.
    """

    def value(names: list[str]) -> float:
        return mean(
            max((share_of_best(g, name) for name in names), default=0) for g in grids.values()
        )

    left, chosen = list(_recipes(grids)), list[str]()
    team: list[str] = []
    while left and len(chosen) < _MEMBERS:
        best = max(left, key=lambda name: value([*team, name]))
        if team and value([*team, best]) <= value(team):
            team = []
            continue
        left.remove(best)
        chosen.append(best)
        team.append(best)
    return chosen


def members_for(grid: Grid, others: Grids) -> list[str]:
    """Return the portfolio of the other tasks, in the order in which a search tries it on this one."""
    return in_trial_order(members(others), lambda name: grid[name].makes_boxes_tiny)


def _with_usual_parameters(grids: Grids) -> Portfolio:
    chosen = (_recipes(grids)[name] for name in members(grids))
    return Portfolio(
        tuple(dict.fromkeys(task.data_set for task in grids)),
        tuple(
            Member(recipe.settings, recipe.optimizer, recipe.learning_rate, recipe.epsilon)
            for recipe in chosen
            if recipe.optimizer and recipe.learning_rate
        ),
        *next(itertools.product(*_PARAMETERS)),
    )


def without(grids: Grids, task: Task) -> Grids:
    return {other: grid for other, grid in grids.items() if other.data_set != task.data_set}


def fitted(grids: Grids) -> Portfolio:
    """Fit the parameters by replaying each task with the portfolio of the others.

    A search is valued by its emitted config and its model in equal parts. Parameters replace the
    usual ones only if their gain is significant between tasks, by a one-sided sign test at 5%.
    That takes at least five tasks. With fewer, some combination always seems better by chance.
    """
    usual = _with_usual_parameters(grids)
    if len(usual.data_sets) < 2:
        return usual
    others = {task: without(grids, task) for task in grids}
    held_out = [
        (grids[t], _with_usual_parameters(rest), members_for(grids[t], rest))
        for t, rest in others.items()
    ]

    def with_parameters(portfolio: Portfolio, values: tuple[float, int]) -> Portfolio:
        return replace(portfolio, exploration_share=values[0], reduction_factor=values[1])

    values = {
        parameters: [
            _value(grid, with_parameters(own, parameters), names) for grid, own, names in held_out
        ]
        for parameters in itertools.product(*_PARAMETERS)
    }

    def significant_gain(parameters: tuple[float, int]) -> float:
        gains = np.subtract(values[parameters], next(iter(values.values())))
        chance = binom.sf(np.sum(gains > 0) - 1, np.count_nonzero(gains), 0.5)
        return float(np.mean(gains)) if chance < 0.05 else 0.0

    return with_parameters(usual, max(values, key=significant_gain))


def _value(grid: Grid, portfolio: Portfolio, names: list[str]) -> float:
    cases = (playback.Case(grid, budget, seed) for budget in BUDGETS for seed in range(_SEEDS))
    endings = [playback.search(case, portfolio, names) for case in cases]
    return mean(share_of_best(grid, end.name) + end.models_share(grid) for end in endings) / 2


if __name__ == "__main__":
    portfolio = fitted(analysis.complete_grids(recorded_rows()))
    write_text(Path(str(FILE)), json.dumps(cattrs.unstructure(portfolio), indent=1) + "\n")
