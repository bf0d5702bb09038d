"""Replay the search on the recorded table, and print how near to each task's best it ends.

python -m studies.curves.replay MATERIAL [--seeds 10] [--budget 20m] [--speeds 5 20 100]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.backend.replay import ReplayBackend
from autotune.check.inspected import Library
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.files import write_text
from autotune.core.limits import MemoryLimits
from autotune.core.progress import Progress
from autotune.core.result import Machine, Result
from autotune.core.units import GIB, parse_duration
from autotune.estimate.reader import reader_of
from autotune.probe.trainer import find_trainer
from autotune.search.policy import Policy
from autotune.search.result import result_of
from autotune.search.view import Setup, View
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.store.trial_store import TrialStore
from autotune.study.loop import Loop
from studies.curves import tasks
from studies.curves.table import RecordedCurves, Row, rows_of

_LIMITS = MemoryLimits(16 * GIB)


@dataclass(frozen=True)
class Replayed:
    result: Result
    final_ap: float | None  # of the recorded setting nearest to the winner
    curves: RecordedCurves  # with its counts


def prepared(task: tasks.Task, material: Path, library: Library) -> tuple[Space, int]:
    """The task's space, and the number of held-out images that its probes see."""
    with tempfile.TemporaryDirectory() as name:
        config = tasks.given_config(task, material, Path(name), library.schema)
        write_text(path := Path(name, "pipeline.config"), config.text)
        train, held_out = inspect(path, library, Overrides(), Progress()).readers
    return Space(Problem(config, train.scanned.summary)), held_out.scanned.summary.records


def replay(
    space: Space,
    held_out: int,
    rows: Sequence[Row],
    budget_seconds: float,
    images_per_second: float | None = None,
    seed: int = 0,
) -> Replayed:
    curves = RecordedCurves(rows, images_per_second)
    setup = Setup(space, reader_of(space, cores=1), _LIMITS, held_out, seed=seed)
    backend = ReplayBackend(curves, space, _LIMITS)
    loop = Loop(Policy(setup), backend, TrialStore.in_memory(), Progress(), budget_seconds)
    loop.run()
    machine = Machine("a replay", "the recorded table", _LIMITS.host_bytes, None)
    result = result_of(View(setup, loop.snapshot()), machine, interrupted=False)
    as_given = not any(change.setting in ("total_steps", "decay") for change in result.changes)
    final_ap = curves.final_ap(result.winner.candidate, as_given) if result.winner else None
    return Replayed(result, final_ap, curves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("material", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=parse_duration, default="20m")
    parser.add_argument("--speeds", type=float, nargs="+", default=[5, 20, 100], help="images/s")
    arguments = parser.parse_args()
    library = find_trainer(None, Progress()).library(Path(tempfile.gettempdir()))
    print(
        "| Task | Images/s | Trials | Budget used | Final AP | Best | Substituted | CPU seconds |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for task in tasks.TASKS.values():
        if not (rows := [row for row in rows_of(task.name) if row.length == 1]):
            continue
        space, held_out = prepared(task, arguments.material, library)
        best = max(
            statistics.mean(r.final_ap for r in rows if r.setting == own.setting) for own in rows
        )
        for speed in arguments.speeds:
            started, seeds = time.process_time(), range(arguments.seeds)
            runs = [replay(space, held_out, rows, arguments.budget, speed, seed) for seed in seeds]
            probes = sum(run.curves.probes for run in runs)
            cells = (
                *(task.name, f"{speed:g}"),
                f"{statistics.mean(len(run.result.trials) for run in runs):.1f}",
                f"{statistics.mean(run.result.elapsed_seconds for run in runs) / arguments.budget:.0%}",
                f"{statistics.mean(run.final_ap or 0 for run in runs):.3f}",
                f"{best:.3f}",
                f"{sum(run.curves.substituted for run in runs)} of {probes}",
                f"{(time.process_time() - started) / len(runs):.2f}",
            )
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
