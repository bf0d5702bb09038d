"""What every part of the benchmark shares: the config, the split, and how a config is trained."""

import contextlib
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.check import overrides
from autotune.check.inspected import Inspection
from autotune.core.files import replacing, write_text
from autotune.core.progress import Progress
from autotune.data import tfrecord
from autotune.pipeline.document import Document
from autotune.probe.trainer import Trainer
from autotune.study import preflight
from studies.parts import Figures


@dataclass(frozen=True)
class Bench:
    """`config` evaluates on one half of the held-out images. No search sees the `unseen` half."""

    trainer: Trainer
    inspection: Inspection
    config: Document
    unseen: Path
    out: Path
    budget_seconds: float

    def read(self, path: Path) -> Document:
        schema = self.trainer.library(self.out).schema
        return Document(path.read_text(), schema.pipeline, str(path))


def prepare(pipeline: Path, out: Path, budget_seconds: float) -> Bench:
    out, source = out.absolute(), preflight.Source(pipeline)
    trainer = preflight.trainer_for(source, Progress())
    inspection = preflight.inspect_source(source, trainer, out, Progress())
    if inspection.evaluation is None:
        raise SystemExit(f"{pipeline} has no evaluation records to split")
    seen, unseen = out / "seen.record", out / "unseen.record"
    if not unseen.exists():
        records = (r for path in inspection.evaluation.files for r in tfrecord.records(path))
        with replacing(unseen) as odd, replacing(seen) as even:
            for index, record in enumerate(records):
                tfrecord.write(odd if index % 2 else even, record)
    config = overrides.with_eval_records(preflight.runnable(inspection, out), (str(seen),))
    return Bench(trainer, inspection, config, unseen, out, budget_seconds)


def save(config: Document, folder: Path) -> Path:
    write_text(folder / "pipeline.config", config.text)
    return folder / "pipeline.config"


def autotune(log: Path, *arguments: object, timeout_seconds: float | None = None) -> Any:
    """The command's JSON document, which is empty if it had to be stopped."""
    command = [sys.executable, "-m", "autotune", *map(str, arguments), "--json"]
    with log.open("w") as errors, contextlib.suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=errors, timeout=timeout_seconds, check=False
        )
        return json.loads(done.stdout)
    return {}


def train_to_the_end(bench: Bench, config: Path, folder: Path) -> Figures:
    """By the library's own loop, and scored by its own evaluation. A failure scores 0."""
    started = time.monotonic()
    training = autotune(
        folder / "train.log",
        *("train", config, "--model-dir", folder / "model", "--eval-records", bench.unseen),
        *("--eval-every", 0, "--watch-every", 100),
    )
    if "error" in training:
        raise SystemExit(f"{config} could not be trained: {training['error']}")
    return {
        **{key: training[key] for key in ("outcome", "steps", "peak_host_bytes", "checkpoint")},
        "ap": training["ap"] or 0.0,
        "ap50": training["ap50"] or 0.0,
        "seconds": round(time.monotonic() - started),
    }
