"""Check that a tuned config stays within its memory limit in a long training, measured from outside.

python -m studies.benchmarks.memory_holds BCCD_FOLDER OUT_FOLDER [PART ...]

The parts are the cases a to d, `shrink` (which needs a) and `runaway`. Each part's figures are
saved in OUT_FOLDER when it ends, so running the command again resumes.
"""

import argparse
import functools
import math
from collections.abc import Callable
from pathlib import Path

from autotune.core.units import GIB
from studies.benchmarks import metering, parts
from studies.benchmarks.memory_cases import CASES, Case

_BUDGET = "8m"
_MAX_TRAINING_SECONDS = 600
_RUNAWAYS = {
    "a shuffle buffer filling with photos": CASES["a"],
    "activations at 1024 px": Case("", 2.5, {": 128": ": 1024"}),
}


def _train(config: Path, folder: Path, steps: int, *options: str) -> metering.Metered:
    """Train until the evaluation begins or time runs out. Only `options` can set a memory limit."""
    return metering.autotune(
        folder / "train.log",
        *("train", config, "--model-dir", folder / "model", "--steps", steps, *options),
        *("--eval-every", 0, "--watch-every", 100),
        stop=lambda run: (
            run.seconds > _MAX_TRAINING_SECONDS
            or "Evaluating" in (folder / "train.log").read_text()
        ),
    )


def _case(case: Case, bccd: Path, folder: Path) -> parts.Figures:
    limit = ("--host-memory", f"{case.limit_gib}GiB") if case.limit_gib else ()
    options = "--budget", _BUDGET, "--out", folder / "run", *limit
    search = metering.autotune(folder / "search.log", "search", case.write(bccd, folder), *options)
    result = search.document
    if search.exit_code:
        return {"case": case.title, "failed": result.get("verdict") or result["error"]}
    confirmed_steps = [
        trial["steps"] - trial["first_step"]
        for trial in result["trials"]
        if trial["stage"] == "confirm" and trial["steps"]
    ]
    steps = max(100, math.ceil(10 * max(confirmed_steps, default=0) / 100) * 100)
    training = _train(folder / "run/pipeline.config", folder, steps)
    winner, metered = result["winner"], max(training.worker_peak_bytes.values())
    return {
        "case": case.title,
        "status": result["status"],
        "search_seconds": round(search.seconds),
        "winner": {
            key: winner[key]
            for key in ("batch_size", "height", "learning_rate", "epsilon", "buffers")
        },
        "limit_gib": round(result["machine"]["host_limit_bytes"] / GIB, 2),
        "search_peak_gib": round(
            max(search.all_workers_peak_bytes, *search.worker_peak_bytes.values()) / GIB, 2
        ),
        "reported_gib": round(winner["peak_host_bytes"] / GIB, 2),
        "metered_gib": round(metered / GIB, 2),
        "error": f"{winner['peak_host_bytes'] / metered - 1:+.1%}",
        "confirmed_steps": confirmed_steps,
        "trained_steps": training.document["steps"],
        "failure_in_training": training.document["reason"],
        "images_per_second": training.document["images_per_second"],
    }


def _shrink(folder: Path) -> parts.Figures:
    """Time case a's tuned config on the large photos, and on the copies that `shrink` makes."""
    emitted = folder.parent / "a/run/pipeline.config"
    metering.autotune(folder / "shrink.log", "shrink", emitted, "--out", folder / "small")
    before = _train(emitted, folder, 300).document["images_per_second"]
    after = _train(folder / "small/pipeline.config", folder / "small", 600).document[
        "images_per_second"
    ]
    return {"images_per_second": [before, after], "times_as_fast": round(after / before, 1)}


def _runaway(bccd: Path, folder: Path) -> parts.Figures:
    """Measure how far a worker passes the limit before it is killed. A search would avoid these configs."""
    figures = {}
    for index, (title, case) in enumerate(_RUNAWAYS.items()):
        own = folder / str(index)
        own.mkdir()
        run = _train(case.write(bccd, own), own, 100, "--host-memory", f"{case.limit_gib}GiB")
        peak = max(run.document["peak_host_bytes"], *run.worker_peak_bytes.values())
        figures[title] = {
            "outcome": run.document["outcome"],
            "over_the_limit": f"{peak / GIB / (case.limit_gib or 1) - 1:+.1%}",
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bccd", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*")
    given = parser.parse_args()
    runs = {name: functools.partial(_case, case, given.bccd) for name, case in CASES.items()}
    others: dict[str, Callable[[Path], parts.Figures]] = {
        "shrink": _shrink,
        "runaway": functools.partial(_runaway, given.bccd),
    }
    parts.run({**runs, **others}, given.parts, given.out)


if __name__ == "__main__":
    main()
