"""Replay the search and other tuners on the table, with each data set left out of its own portfolio.

python -m studies.benchmarks.trainings.replay [--seeds 50]

It prints the tables of docs/replay.md.
"""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import mean

from autotune.space.portfolio import Portfolio
from studies.benchmarks.trainings import analysis, fit, plan, playback, rivals
from studies.benchmarks.trainings.analysis import Grid, share_of_best
from studies.benchmarks.trainings.page import markdown_table
from studies.benchmarks.trainings.playback import Case
from studies.benchmarks.trainings.table import recorded_rows

_LARGER_BUDGETS = (1, 2, 3, 5, 10)
_WORSE_AP = 0.02


@dataclass(frozen=True)
class HeldOut:
    """A task, with what was fitted on the other data sets."""

    name: str
    grid: Grid
    portfolio: Portfolio
    members: Sequence[str]


Method = Callable[[HeldOut, Case], str]

METHODS: dict[str, Method] = {
    "autotune": lambda task, case: playback.search(case, task.portfolio, task.members).name,
    "The portfolio's first member": lambda task, _: task.members[0],
    "Random search": lambda _, case: rivals.random_search(case, ()),
    "Random search, portfolio first": lambda task, case: rivals.random_search(case, task.members),
    "TPE with Hyperband": lambda _, case: rivals.tpe_with_hyperband(case, ()),
    "TPE with Hyperband, portfolio first": lambda task, case: rivals.tpe_with_hyperband(
        case, task.members
    ),
}


def held_out(grids: fit.Grids) -> Iterator[HeldOut]:
    for task, grid in grids.items():
        others = fit.without(grids, task)
        yield HeldOut(task.name, grid, fit.fitted(others), fit.members_for(grid, others))


def comparison(tasks: Sequence[HeldOut], seeds: int) -> str:
    """Return each method's test AP as a share of the best, and the budget that matches autotune."""

    @functools.cache
    def shares(method: str, budget: int) -> list[float]:
        return [
            mean(
                share_of_best(t.grid, METHODS[method](t, Case(t.grid, budget, s)))
                for s in range(seeds)
            )
            for t in tasks
        ]

    def matching_budget(method: str, budget: int) -> str:
        enough = (
            b
            for b in _LARGER_BUDGETS
            if mean(shares(method, b)) >= mean(shares("autotune", budget))
        )
        return str(next(enough, f"over {_LARGER_BUDGETS[-1]}"))

    rows = [
        [
            str(budget),
            method,
            *(f"{share:.1%}" for share in (*own, mean(own))),
            matching_budget(method, budget),
        ]
        for budget in fit.BUDGETS
        for method in METHODS
        if (own := shares(method, budget))
    ]
    return markdown_table(
        ["Budget", "Method", *(t.name for t in tasks), "Mean", "Budget to match"], rows
    )


def ends_worse(task: HeldOut, budget: int, seed: int, from_best: bool) -> bool:
    """Return whether a search ends clearly below the user's config: the tutorial's, or the best."""
    given = analysis.best(task.grid).run.name if from_best else None
    emitted = METHODS["autotune"](task, Case(task.grid, budget, seed, given))
    return task.grid[emitted].test_ap < task.grid[given or plan.TUTORIAL].test_ap - _WORSE_AP


def harm(tasks: Sequence[HeldOut], seeds: int) -> str:
    """Return a table of how many searches end clearly below the user's config."""
    starts = {"The tutorial's": False} if plan.TUTORIAL in tasks[0].grid else {}
    rows = []
    for name, from_best in (starts | {"The task's best": True}).items():
        runs = (
            [ends_worse(t, b, s, from_best) for t in tasks for s in range(seeds)]
            for b in fit.BUDGETS
        )
        rows.append([name, *(f"{sum(worse)} of {len(worse)}" for worse in runs)])
    return markdown_table(["The user's config", *(f"Budget {b}" for b in fit.BUDGETS)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    seeds = parser.parse_args().seeds
    tasks = list(held_out(analysis.complete_grids(recorded_rows())))
    print(comparison(tasks, seeds), harm(tasks, seeds), sep="\n\n")


if __name__ == "__main__":
    main()
