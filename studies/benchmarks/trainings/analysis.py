"""What the table shows. Each function uses only the rows that allow a fair comparison."""

import statistics
from collections.abc import Iterable, Sequence

from scipy.stats import spearmanr

from studies.benchmarks.trainings import plan
from studies.benchmarks.trainings.table import Row
from studies.benchmarks.trainings.tasks import FROM_SCRATCH_TASK, Task

Grid = dict[str, Row]  # one task's rows, by the name of their recipe


def grids(rows: Iterable[Row], allowance: int = 1) -> dict[Task, Grid]:
    """Return each task's rows of the first seed, without the extra run under a plain cosine."""
    found: dict[Task, Grid] = {}
    for row in rows:
        run = row.run
        if (run.seed, run.allowance) == (0, allowance) and run.name != plan.PLAIN_COSINE:
            found.setdefault(run.task, {})[run.name] = row
    return found


def complete_grids(rows: Iterable[Row]) -> dict[Task, Grid]:
    """Return the largest block of fine-tuning tasks and recipes in which no training is missing."""
    by_task = {task: grid for task, grid in grids(rows).items() if task != FROM_SCRATCH_TASK}
    tasks = sorted(by_task, key=lambda task: -len(by_task[task]))
    blocks = []
    for count in range(1, len(tasks) + 1):
        names = [
            name for name in by_task[tasks[0]] if all(name in by_task[t] for t in tasks[:count])
        ]
        included = (task for task in by_task if task in tasks[:count])  # in the plan's order
        blocks.append({task: {name: by_task[task][name] for name in names} for task in included})
    return max(blocks, key=lambda block: sum(map(len, block.values())))


def as_searched(grid: Grid, names: Iterable[str]) -> list[str]:
    """Return the recipes as a search would try them: at a resolution that makes few boxes tiny.

    A recipe is left out if it was not recorded at such a resolution. Tiny means under 16x16 pixels.
    """
    suitable = {name for name, row in grid.items() if not row.makes_boxes_tiny}
    options = ([n for n in plan.at_rising_resolutions(name) if n in suitable] for name in names)
    return list(dict.fromkeys(found[0] for found in options if found))


def share_of_best(grid: Grid, name: str) -> float:
    """Return a recipe's test AP as a fraction of the task's best."""
    return grid[name].test_ap / best(grid).test_ap


def best(grid: Grid) -> Row:
    return max(grid.values(), key=lambda row: row.test_ap)


def regret(grid: Grid, name: str) -> float:
    """Return the test AP that a recipe loses against the task's best."""
    return best(grid).test_ap - grid[name].test_ap


def best_single_recipe(by_task: dict[Task, Grid]) -> str | None:
    """Return the recipe with the lowest mean regret, among those recorded on every fine-tuning task."""
    fine_tunings = [grid for task, grid in by_task.items() if task != FROM_SCRATCH_TASK]
    if not fine_tunings:
        return None
    shared = (name for name in fine_tunings[0] if all(name in grid for grid in fine_tunings))
    return min(
        shared, key=lambda name: sum(regret(grid, name) for grid in fine_tunings), default=None
    )


def rank_correlations(grid: Grid) -> list[float | None]:
    """Return Spearman's correlation with the test AP, for each rung and for the last step."""
    test_aps = [row.test_ap for row in grid.values()]
    curves = [row.curve for row in grid.values()]
    return [_spearman(aps, test_aps) for aps in zip(*curves, strict=True)]


def _spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Two points always correlate perfectly, and equal values have no ranks, so both give None."""
    if len(first) < 3 or len(set(first)) == 1 or len(set(second)) == 1:
        return None
    return float(spearmanr(first, second).statistic)


def seed_deviation(rows: Sequence[Row], task: Task) -> float | None:
    """Return the standard deviation of the test AP between seeds, pooled over the recipes."""
    by_recipe = (final_aps(rows, task, name) for name in plan.WITH_THREE_SEEDS)
    variances = [statistics.variance(aps) for aps in by_recipe if len(aps) > 1]
    return float(statistics.mean(variances) ** 0.5) if variances else None


def final_aps(rows: Iterable[Row], task: Task, name: str) -> list[float]:
    """Return the test AP of each seed of a recipe, at the usual training time."""
    return [
        row.test_ap
        for row in rows
        if (row.run.task, row.run.name, row.run.allowance) == (task, name, 1)
    ]
