"""Check `autotune estimate` against real trainings, and run searches in a limited memory pool.

python -m studies.benchmarks.estimates BCCD_FOLDER ZOO_FOLDER OUT_FOLDER [PART ...]

A pool is TensorFlow's GPU allocator (BFC) run on the CPU with a size limit, to imitate a GPU.
ZOO_FOLDER holds the Object Detection API's configs, in tf1/ and tf2/. Each part's figures are saved
in OUT_FOLDER when it ends, so running the command again resumes.
"""

import argparse
import contextlib
import functools
import math
import os
import resource
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.core.trial import Measurement
from autotune.core.units import GIB, MIB
from autotune.pipeline import family
from autotune.pipeline.document import FieldPath
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER
from autotune.prepare import preflight
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.runtime.worker_process import Launch
from autotune.worker import messages
from studies.benchmarks import metering, parts
from studies.benchmarks.parts import Figures

_LOOP_STEPS = 12  # Memory jumps in the first few steps, each time that a new thread runs a step.
_STRIDE = 1.15  # the factor between pool sizes, until the answer is bracketed
_BRACKET = 1.05  # the bisection ends when a pool that works is within this factor of one that fails
# On a CPU the reader's images count against the pool, unlike on a GPU, so keep few of them.
_LEAN_READER = {(*TRAIN_READER, n): 1 for n in ("num_parallel_batches", "num_prefetch_batches")}
# Peaks need little polling, and on one core the polling slows down what is being timed.
_autotune = functools.partial(metering.autotune, poll_seconds=0.5)


@dataclass(frozen=True)
class Case:
    """A config and a shape to measure. `config` is a glob that starts with "zoo/" or "bccd/".

    `host_memory` limits the estimate's own probes to about half of the memory that it predicts.
    """

    config: str
    side: int
    batch_size: int
    host_memory: str | None = None
    edits: tuple[tuple[FieldPath, int], ...] = ()


_FPNLITE = "zoo/tf2/ssd_mobilenet_v2_fpnlite_320*"
_EFFICIENTDET = Case("zoo/tf2/ssd_efficientdet_d0_*", 512, 4, "2.5GiB")
# Use an eighth of the zoo's proposals, because they take most of a step's time on a CPU.
_PROPOSALS = ("model", "faster_rcnn", "second_stage_batch_size"), 8
_FASTER_RCNN = Case("zoo/tf2/faster_rcnn_resnet50_v1_640*", 384, 10, "2.5GiB", (_PROPOSALS,))
CASES = {
    # This case has no memory limit, so it times the command with its defaults.
    "ssd": Case(_FPNLITE, 320, 20),
    "efficientdet": _EFFICIENTDET,
    "faster-rcnn": _FASTER_RCNN,
    "ssd-large": Case(_FPNLITE, 320, 40),
    "faster-rcnn-large": replace(_FASTER_RCNN, side=256, batch_size=16),
    "tf1-ssd": Case("zoo/tf1/ssd_mobilenet_v1_pets.*", 300, 24, "2GiB"),
}
# Each case comes with the size of a pool, in MiB, that is too small for its batch.
SEARCHES = {
    "ssd": (Case("bccd/pipeline.config", 128, 32), 400),
    "efficientdet": (Case(_EFFICIENTDET.config, 256, 4, edits=(*_LEAN_READER.items(),)), 640),
    "faster-rcnn": (
        Case(_FASTER_RCNN.config, 192, 8, edits=(_PROPOSALS, *_LEAN_READER.items())),
        768,
    ),
}


@dataclass(frozen=True)
class Bench:
    """The benchmark's parts. Each takes a case's name and a folder, and returns its figures."""

    bccd: Path
    zoo: Path
    out: Path

    def write_config(
        self, case: Case, folder: Path, more: dict[FieldPath, int] | None = None
    ) -> tuple[Path, Launch]:
        train, validation, labels = (
            str(self.bccd.absolute() / name)
            for name in ("train.record", "val.record", "label_map.pbtxt")
        )
        overrides = Overrides((train,), (validation,), labels, "")
        place, _, pattern = case.config.partition("/")
        source = preflight.Source(next(getattr(self, place).glob(pattern)), None, overrides)
        trainer = preflight.trainer_for(source, Progress())
        inspection = preflight.inspect_source(source, trainer, folder, Progress())
        config = family.with_size(preflight.runnable(inspection, folder), case.side, case.side)
        edits = {BATCH_SIZE: case.batch_size, **dict(case.edits), **(more or {})}
        for path, value in edits.items():
            config = config.set(path, value)
        config = config.set(("train_config", "sync_replicas"), False)
        (folder / "pipeline.config").write_text(config.text)
        return folder / "pipeline.config", trainer.launch_for(inspection.generation)

    def estimate(self, name: str, folder: Path) -> Figures:
        config, _ = self.write_config(CASES[name], folder)
        bound = CASES[name].host_memory
        options = "--cpu", "--out", folder, *(("--host-memory", bound) if bound else ())
        ran = _autotune(folder / "estimate.log", "estimate", config, *options)
        peak = max(ran.worker_peak_bytes.values())
        return {"seconds": ran.seconds, "most_bytes_run": peak, "document": ran.document}

    def host(self, name: str, folder: Path) -> Figures:
        config, launch = self.write_config(CASES[name], folder)
        measured = _run(launch, _training_job(config, _LOOP_STEPS), folder)
        if not measured.ok:
            raise SystemExit(f"the training loop ended as {measured.outcome}: {measured.reason}")
        return {"peak_bytes": measured.peak_host_bytes, "held": measured.memory_curve}

    def pool(self, name: str, folder: Path) -> Figures:
        """Find the smallest pool in which two steps run, by bisection around the estimate."""
        projected = self.figures_of(f"{name}-estimate")["document"]["allocator_bytes"]
        config, launch = self.write_config(CASES[name], folder, _LEAN_READER)
        job = messages.Probe(str(config), 0, [1e-6], 1.0, 2, math.inf)

        def attempt(mib: int, where: Path) -> Figures:
            measured = _run(launch.with_environment(**_pool(mib)), job, where)
            if not measured.ok and not measured.outcome.out_of_memory:
                raise SystemExit(f"a pool of {mib} MiB ended as {measured.reason}")
            return {"runs": measured.ok, "reason": measured.reason}

        fails, runs, mib = 0.0, math.inf, projected // MIB
        while runs > _BRACKET * fails:
            part = f"{name}-pool-{mib}"
            if parts.run({part: functools.partial(attempt, mib)}, (), self.out)[part]["runs"]:
                runs = mib
            else:
                fails = mib
            outwards = fails * _STRIDE if runs == math.inf else runs / _STRIDE
            mib = round(math.sqrt(fails * runs) if fails and runs < math.inf else outwards)
        return {"fails_bytes": fails * MIB, "runs_bytes": runs * MIB}

    def search(self, name: str, folder: Path) -> Figures:
        case, pool_mib = SEARCHES[name]
        config, launch = self.write_config(case, folder)
        options = "--budget", "6m", "--cpu", "--resolution", case.side, "--out", folder / "run"
        with mock.patch.dict(os.environ, _pool(pool_mib)):
            result = _autotune(folder / "search.log", "search", config, *options).document
            trials = result["trials"]
            figures = {
                "status": result["status"],
                "trials": [[t[key] for key in ("stage", "batch_size", "outcome")] for t in trials],
                "reasons": [t["reason"] for t in trials if t["outcome"].endswith("_oom")],
            }
            if result["status"] != "confirmed":
                return figures
            steps = 10 * [t["steps"] for t in trials if t["stage"] == "confirm"][-1]
            after = _run(launch, _training_job(folder / "run/pipeline.config", steps), folder)
        return figures | {"steps_asked": steps, "steps": after.steps, "outcome": after.outcome}

    def figures_of(self, part: str) -> Figures:
        return parts.run(self.parts(), [part], self.out)[part]

    def parts(self) -> dict[str, Callable[[Path], Figures]]:
        kinds = {"estimate": self.estimate, "host": self.host, "pool": self.pool}
        every: dict[str, Callable[[Path], Figures]] = {
            f"{name}-{kind}": functools.partial(part, name)
            for name in CASES
            for kind, part in kinds.items()
        }
        every |= {f"{name}-search": functools.partial(self.search, name) for name in SEARCHES}
        return {name: functools.partial(_timed, part) for name, part in every.items()}


def _timed(part: Callable[[Path], Figures], folder: Path) -> Figures:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu_seconds()
    return part(folder) | {"cpu_seconds": round(cpu_seconds() - before)}


def _pool(mib: int) -> dict[str, str]:
    return messages.POOLED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": str(mib)}


def _training_job(config: Path, steps: int) -> messages.Train:
    """Return a job for the API's training loop. 2 steps per call build the same graph as its usual 100."""
    return messages.Train(str(config), str(config.parent / "model"), steps, 2, math.inf)


def _run(launch: Launch, job: messages.Job, folder: Path) -> Measurement:
    recording = Recording(batch_size=1)
    with Pool(launch, Limits(12 * GIB, cpu=True), folder) as pool:
        Runner(pool).run("job", job, recording)
    return recording.measurement()


def _summary(figures: dict[str, Any]) -> Iterator[str]:
    for name in CASES:
        with contextlib.suppress(KeyError):
            estimate = figures[f"{name}-estimate"]
            estimated = estimate["document"]["host_bytes"]
            real = figures[f"{name}-host"]["peak_bytes"]
            beyond = real / estimate["most_bytes_run"]
            yield f"{name}: host {estimated / GIB:.2f} against {real / GIB:.2f} GiB ({estimated / real - 1:+.1%}), {beyond:.1f} times the largest probe, in {estimate['seconds']:.0f} s"
        with contextlib.suppress(KeyError):
            estimated = figures[f"{name}-estimate"]["document"]["allocator_bytes"]
            low, high = (figures[f"{name}-pool"][key] for key in ("fails_bytes", "runs_bytes"))
            yield f"{name}: pool {estimated / GIB:.2f} against {low / GIB:.2f} to {high / GIB:.2f} GiB ({estimated / high - 1:+.1%} to {estimated / low - 1:+.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bccd", "zoo", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("parts", nargs="*")
    given = parser.parse_args()
    bench = Bench(given.bccd, given.zoo, given.out)
    print(*_summary(parts.run(bench.parts(), given.parts, given.out)), sep="\n")


if __name__ == "__main__":
    main()
