"""Write docs/trainings.md from the table.

python -m studies.benchmarks.trainings.page
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from autotune.core.files import write_text
from studies.benchmarks.trainings import analysis, plan
from studies.benchmarks.trainings.table import Row, recorded_rows
from studies.benchmarks.trainings.tasks import LONGER_TASKS, REPEATED_TASKS, Task

PAGE = Path(__file__).parents[3] / "docs/trainings.md"

_Cell = str | int | float | None

_TEXT = """\
# Which configs train best, and how early does that show?

`python -m studies.benchmarks.trainings.page` writes this page from a table of
{recorded} complete trainings. The search's portfolio is [computed from it](replay.md).

The table fine-tunes the same {recipes} configs of SSD MobileNetV2 FPNLite on each [data set](benchmarks.md#machine-and-data). Each gets the training time of
{steps:,} steps at 160 px and batch 4. Anchors are scaled to the boxes as a search would scale them, except in `tutorial` and `other-anchors`. The COCO weights were rebuilt from an 8-bit copy, so the zoo's own checkpoint may prefer
somewhat different learning rates.

Regret is the test AP that the best single config ({single}) loses against a task's best. The last five columns give
Spearman's correlation between the validation AP after that fraction of a training and the final test AP. `bccd-scratch` is a small RMSProp SSD from random weights, with a grid of its own.

{ranking}

All but the tutorials' configs warm up, hold their learning rate until halfway, and then decay it. The next table compares the test AP of that schedule with
a plain cosine (both `{held}`).

{checks}

The held schedule is within noise of the cosine, or slightly ahead. The deviation is pooled over three configs with three seeds each.

These are test APs at the usual training time, and at {long} times as much.

{longer}

With more time, the higher resolutions catch up, and dropping the random crops falls behind. The search therefore [keeps the crops](search.md#the-portfolio) in a long training.

## Method

```sh
python -m studies.benchmarks.trainings.record MATERIAL    # once for each core; the same command resumes
```

`plan.py`, beside that script, lists the configs. A config's steps are the training time divided by its step time, and all step times were measured in one run. A training uses the probes' training step under the
config's own schedule. Early scores are taken as a probe's are, with averaged weights and fresh batch-norm statistics; final ones use the model as it stands.
A data set without a test split gives half of its validation images to one.
"""


def page(rows: Sequence[Row]) -> str:
    single = analysis.best_single_recipe(analysis.grids(rows))
    fractions = [str(Fraction(part)) for part in (*plan.RUNG_FRACTIONS, 1)]
    checks = ["Held", "Cosine", "Deviation between seeds"]
    return _TEXT.format(
        recorded=len(rows),
        recipes=len(plan.FINE_TUNING),
        steps=plan.REFERENCE_STEPS,
        single=f"`{single}`" if single else "not known yet",
        ranking=markdown_table(
            ["Task", "Configs", "Best", "Test AP", "Regret", *fractions], _ranking(rows, single)
        ),
        held=plan.WITH_PLAIN_COSINE,
        longer=markdown_table(["Task", *plan.WITH_LONG_ALLOWANCE], _longer(rows)),
        long=plan.LONG_ALLOWANCE,
        checks=markdown_table(["Task", *checks], _checks(rows)),
    )


def _ranking(rows: Sequence[Row], single: str | None) -> Iterator[list[_Cell]]:
    for task, grid in analysis.grids(rows).items():
        best = analysis.best(grid)
        regret = (
            analysis.regret(grid, single) if single and single in grid and len(grid) > 1 else None
        )
        correlations = analysis.rank_correlations(grid)
        shown = [None if value is None else f"{value:.2f}" for value in correlations]
        yield [task.name, len(grid), best.run.name, best.test_ap, regret, *shown]


def _checks(rows: Sequence[Row]) -> Iterator[list[_Cell]]:
    for task in REPEATED_TASKS:
        cells: list[_Cell] = [task.name]
        for name in (plan.WITH_PLAIN_COSINE, plan.PLAIN_COSINE):
            aps = analysis.final_aps(rows, task, name)
            cells.append(statistics.mean(aps) if aps else None)
        cells.append(analysis.seed_deviation(rows, task))
        yield cells


def _longer(rows: Sequence[Row]) -> Iterator[list[_Cell]]:
    def aps(task: Task, name: str) -> Iterator[str]:
        for allowance in (1, plan.LONG_ALLOWANCE):
            row = analysis.grids(rows, allowance).get(task, {}).get(name)
            yield _cell(row.test_ap if row else None)

    for task in LONGER_TASKS:
        yield [task.name, *(" → ".join(aps(task, name)) for name in plan.WITH_LONG_ALLOWANCE)]


def markdown_table(heading: Sequence[str], rows: Iterable[Sequence[_Cell]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "\n".join(f"|{'|'.join(map(_cell, line))}|" for line in lines)


def _cell(value: _Cell) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


if __name__ == "__main__":
    write_text(PAGE, page(recorded_rows()))
