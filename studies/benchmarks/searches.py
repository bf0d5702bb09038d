"""Search a tutorial's config from the COCO weights, and score the search's model on the test split.

python -m studies.benchmarks.searches MATERIAL OUT_FOLDER [PART ...] [--resolution 160]

Each data set has four parts:

- `cards` is the search, and `cards-high-rates` is a search with ten times the portfolio's learning rates.
- `cards-steps` finds how many steps of the portfolio's first member `autotune train` makes in the
  same time. Like the searches, it needs an idle machine.
- `cards-no-search` then trains that member for that many steps, with a schedule of that length.

Each part's figures are saved in OUT_FOLDER when it ends, so running the command again resumes.
"""

import argparse
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from autotune.core.files import write_text
from autotune.core.progress import Progress
from autotune.pipeline import family
from autotune.runtime import host
from autotune.runtime.trainer import Trainer, find_trainer
from autotune.space.problem import Problem
from studies.benchmarks import metering, parts
from studies.benchmarks.trainings import analysis, fit, plan
from studies.benchmarks.trainings.recording import record
from studies.benchmarks.trainings.table import recorded_rows
from studies.benchmarks.trainings.tasks import FINE_TUNING_TASKS, Task, Weights

_BUDGET_SECONDS = 1200
_TIMED_STEPS = 60
_run = functools.partial(metering.autotune, poll_seconds=1.0)


def _trainer() -> Trainer:
    return find_trainer(None, Progress())


@dataclass(frozen=True)
class _Benchmark:
    task: Task
    material: Path
    resolution: int | None

    def _given(self, folder: Path) -> Problem:
        return self.task.given(self.material, folder, _trainer().library(folder))

    def _test_ap(self, model: Path, folder: Path) -> float | None:
        records = self.task.splits(self.material, folder)[1]
        ap: float | None = _run(
            folder / "test.log", "evaluate", model, "--eval-records", records
        ).document.get("ap")
        return ap

    def search(self, folder: Path, module: str = "autotune") -> parts.Figures:
        config, path = self._given(folder).config, folder / "given.config"
        if side := self.resolution:
            config = family.with_size(config, side, side)
        write_text(path, config.text)
        command = "search", path, "--budget", f"{_BUDGET_SECONDS}s", "--out", folder / "run"
        result = _run(folder / "search.log", *command, module=module).document
        if not result.get("model"):
            return {"failed": result.get("verdict") or result["error"]}
        trials = result["trials"]
        training = sum((trial["train_seconds"] or 0) * trial["cores"] for trial in trials)
        return {
            "status": result["status"],
            "candidates": sum(t["ap"] is not None and t["first_step"] == 0 for t in trials),
            "share_of_training": training / (result["elapsed_seconds"] * host.usable_cores()),
            "changes": {change["setting"]: change["after"] for change in result["changes"]},
            "model": result["model"],
            "test_ap": self._test_ap(Path(result["model"]["path"]), folder),
        }

    def steps(self, folder: Path) -> parts.Figures:
        given, config = self._given(folder), folder / "timed.config"
        first = fit.members(analysis.complete_grids(recorded_rows()))[0]
        options = plan.at_rising_resolutions(first)
        name = next(n for n in options if not plan.FINE_TUNING[n].makes_boxes_tiny(given))
        write_text(config, plan.FINE_TUNING[name].applied_to(given, _TIMED_STEPS).text)
        flags = "--model-dir", folder / "model", "--eval-every", 0, "--eval-records", "absent"
        timed = _run(folder / "train.log", "train", config, "--watch-every", 10, *flags)
        step_seconds = plan.FINE_TUNING[name].batch_size / timed.document["images_per_second"]
        steps = _TIMED_STEPS + int((_BUDGET_SECONDS - timed.seconds) / step_seconds)
        return {"member": name, "steps": steps}

    def no_search(self, folder: Path) -> parts.Figures:
        """Train the first member with `record`, which gives the same losses as `train` in less time."""
        timed = json.loads(folder.with_name(f"{self.task.data_set}-steps.json").read_bytes())
        config = plan.FINE_TUNING[timed["member"]].applied_to(self._given(folder), timed["steps"])
        test_records = self.task.splits(self.material, folder)[1]
        figures = record(_trainer(), config, test_records, 0, [])
        return {**timed, "test_ap": figures["test"]["ap"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("material", "out"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--resolution", type=int, help="of the given config, for a slow machine")
    given = parser.parse_args()
    runs: dict[str, Callable[[Path], parts.Figures]] = {}
    for task in (task for task in FINE_TUNING_TASKS if task.weights is Weights.COCO):
        benchmark, name = _Benchmark(task, given.material, given.resolution), task.data_set
        runs[name] = benchmark.search
        runs[f"{name}-high-rates"] = functools.partial(
            benchmark.search, module=f"{__package__}.high_rates"
        )
        runs[f"{name}-steps"] = benchmark.steps
        runs[f"{name}-no-search"] = benchmark.no_search
    parts.run(runs, given.parts, given.out)


if __name__ == "__main__":
    main()
