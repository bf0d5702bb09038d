"""Record the trainings that the table lacks. Start one process for each core to share the work.

python -m studies.benchmarks.trainings.record MATERIAL [--work DIR] [--table DIR]
"""

import argparse
import contextlib
import json
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import filelock

from autotune.core.files import write_text
from autotune.core.progress import Progress
from autotune.runtime import host
from autotune.runtime.trainer import Trainer, find_trainer
from studies.benchmarks.trainings import plan
from studies.benchmarks.trainings.recording import record
from studies.benchmarks.trainings.table import TABLE
from studies.benchmarks.trainings.tasks import FINE_TUNING_TASKS, FROM_SCRATCH_TASK

_TIMED_STEPS = 60


@dataclass(frozen=True)
class _Recorder:
    trainer: Trainer
    material: Path
    work: Path
    table: Path

    def _train(self, run: plan.Run, steps: int, rung_steps: list[int] | None) -> dict[str, Any]:
        given = run.task.given(self.material, self.work, self.trainer.library(self.work))
        config = run.recipe.applied_to(given, steps)
        test_records = run.task.splits(self.material, self.work)[1]
        return {
            "anchor_factor": run.recipe.anchor_factor(given),
            "makes_boxes_tiny": run.recipe.makes_boxes_tiny(given),
            **record(self.trainer, config, test_records, run.seed, rung_steps),
        }

    def _step_seconds(self) -> dict[str, float]:
        """Return the cost of a step of each shape. All are measured in one run, and then kept."""
        path = self.table / "step-seconds.json"
        with filelock.FileLock(self.work / "step-seconds.lock"):
            if not path.exists():
                task = FINE_TUNING_TASKS[0]
                recipes = {recipe.shape: recipe for recipe in reversed(plan.FINE_TUNING.values())}
                timed = {
                    shape: self._train(plan.Run(task, shape, recipe), _TIMED_STEPS, None)
                    for shape, recipe in recipes.items()
                }
                seconds = {shape: figures["step_seconds"] for shape, figures in timed.items()}
                write_text(path, json.dumps(seconds, indent=1) + "\n")
        costs: dict[str, float] = json.loads(path.read_bytes())
        return costs

    def _steps(self, run: plan.Run) -> int:
        if run.task == FROM_SCRATCH_TASK:
            return plan.REFERENCE_STEPS
        seconds = self._step_seconds()
        allowed_seconds = run.allowance * plan.REFERENCE_STEPS * seconds[plan.REFERENCE.shape]
        return round(allowed_seconds / seconds[run.recipe.shape])

    def record(self, run: plan.Run) -> None:
        steps = self._steps(run)
        figures = self._train(run, steps, [round(steps * part) for part in plan.RUNG_FRACTIONS])
        row = {
            "task": run.task.name,
            "name": run.name,
            "recipe": vars(run.recipe),
            "seed": run.seed,
            "allowance": run.allowance,
            "steps": steps,
            "machine": host.description(),
        }
        text = json.dumps(row | figures, separators=(",", ":"), default=attrgetter("value"))
        write_text(run.path(self.table), text + "\n")
        print("Recorded", run.path(self.table), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("material", type=Path, help="holds the data sets and pretrained/")
    parser.add_argument("--work", type=Path, default=Path("results/trainings"))
    parser.add_argument("--table", type=Path, default=TABLE)
    arguments = parser.parse_args()
    recorder = _Recorder(find_trainer(None, Progress()), **vars(arguments))
    for run in plan.planned():
        lock = filelock.FileLock(run.path(recorder.work, ".lock"))
        with contextlib.suppress(filelock.Timeout), lock.acquire(timeout=0):
            if not run.path(recorder.table).exists():
                recorder.record(run)


if __name__ == "__main__":
    main()
