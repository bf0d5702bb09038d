"""How fast `autotune explain` reads a log, and in how much memory.

python -m studies.benchmarks.explain_speed
"""

import gzip
import random
import resource
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from studies.benchmarks import metering


def _tf2(step: int, loss: float) -> str:
    """Return model_main_tf2.py's log lines for 100 steps. That script prints every message twice."""
    parts = {"classification": 0.6, "localization": 0.3, "regularization": 0.1, "total": 1}
    losses = "".join(f"'Loss/{name}_loss': {share * loss:.8g},\n " for name, share in parts.items())
    return "".join(
        f"{prefix}Step {100 * step} per-step time {random.uniform(0.3, 0.5):.3f}s\n"
        f"{prefix}{{{losses}'learning_rate': {random.uniform(0.01, 0.08):.8g}}}\n"
        for prefix in ("INFO:tensorflow:", "I0305 10:00:00.123456 140088353 model_lib_v2.py:705] ")
    )


def _tf1(step: int, loss: float) -> str:
    seconds = random.uniform(0.3, 0.5)
    return f"INFO:tensorflow:global step {step}: loss = {loss:.4f} ({seconds:.3f} sec/step)\n"


def _write(path: Path, report: Callable[[int, float], str], megabytes: int) -> None:
    with path.open("w") as file:
        step = written = 0
        while written < 1e6 * megabytes:
            step += 1
            written += file.write(report(step, random.uniform(0.3, 0.9) + 5 / step))
        file.write("Killed\n")


def _measure(name: str, log: Path, megabytes: int) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = metering.autotune(log.with_name("errors.log"), "explain", log)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    if run.document.get("cause") != "host_oom":
        raise SystemExit(run.document)
    peak = run.driver_peak_bytes / 2**20
    print(
        f"| {name} | {megabytes} MB | {seconds:.1f} | {megabytes / seconds:.0f} | {peak:.0f} MiB |"
    )


def main() -> None:
    random.seed(0)
    print("| Log | Text | CPU seconds | MB/s | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        log, zipped = Path(folder, "train.log"), Path(folder, "train.log.gz")
        for name, report, megabytes in (("TF1", _tf1, 100), ("TF2", _tf2, 10), ("TF2", _tf2, 100)):
            _write(log, report, megabytes)
            _measure(name, log, megabytes)
        with log.open("rb") as plain, gzip.open(zipped, "wb", compresslevel=1) as archive:
            shutil.copyfileobj(plain, archive)
        _measure("TF2, gzip", zipped, megabytes)


if __name__ == "__main__":
    main()
