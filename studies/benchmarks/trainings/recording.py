"""Run one training in a process of its own, and score its detections."""

import dataclasses
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from autotune.core.files import write_text
from autotune.metrics import scoring
from autotune.pipeline.document import Document
from autotune.runtime.trainer import Trainer
from studies.benchmarks.trainings.training import Job

_ROOT = Path(__file__).parents[3]
_ENVIRONMENT = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # These make glibc keep freed memory, which avoids page faults in every step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


def record(
    trainer: Trainer, config: Document, test_records: Path, seed: int, rung_steps: list[int] | None
) -> dict[str, Any]:
    """Return a training's costs, its validation score at each rung, and its final scores."""
    with tempfile.TemporaryDirectory(prefix="autotune-") as name:
        folder = Path(name)
        write_text(folder / "pipeline.config", config.text)
        _run(
            trainer,
            Job(str(folder / "pipeline.config"), str(test_records), name, seed, rung_steps),
        )
        figures: dict[str, Any] = json.loads((folder / "figures.json").read_bytes())
        scores = {path.stem: _score(path) for path in folder.glob("*.npz")}
    for rung in figures["rungs"]:
        rung |= scores[f"rung-{rung['step']}"]
    return figures | {split: scores.get(split) for split in ("validation", "test")}


def _run(trainer: Trainer, job: Job) -> None:
    launch = trainer.launch.on_cpu().with_environment(**_ENVIRONMENT)
    done = subprocess.run(
        [launch.python, "-m", Job.__module__, json.dumps(dataclasses.asdict(job))],
        cwd=_ROOT,
        env={**os.environ, **launch.environment},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(
            f"the training ended with status {done.returncode}:\n{done.stderr[-3000:]}"
        )


def _score(detections: Path) -> dict[str, Any]:
    """Return the APs. `resampled` has the AP, in thousandths, of each of a search's bootstrap samples."""
    matches = scoring.match(detections)
    ap, ap50 = matches.average_precision()
    resampled = [round(1000 * value) for value in matches.resampled_aps()]
    return {"ap": round(ap, 4), "ap50": round(ap50, 4), "resampled": resampled}
