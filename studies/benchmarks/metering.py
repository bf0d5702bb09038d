"""Run an autotune command, and measure its time and memory without any of autotune's own code."""

import contextlib
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

_POLL_SECONDS = 0.02


@dataclass
class Metered:
    """A command's time, JSON output (`document`) and peak memory. Workers are keyed by process id."""

    seconds: float = 0.0
    exit_code: int = 0
    document: Any = None
    driver_peak_bytes: int = 0
    worker_peak_bytes: dict[int, int] = field(default_factory=dict)
    all_workers_peak_bytes: int = 0


def _status(pid: int) -> tuple[int, int]:
    """Return a process's resident bytes, and the kernel's high-water mark of them."""
    with contextlib.suppress(OSError, KeyError):
        figures = dict(
            re.findall(r"(VmRSS|VmHWM):\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        )
        return 1024 * int(figures["VmRSS"]), 1024 * int(figures["VmHWM"])
    return 0, 0


def autotune(
    log: Path,
    *arguments: object,
    stop: Callable[[Metered], bool] = lambda so_far: False,
    poll_seconds: float = _POLL_SECONDS,
    module: str = "autotune",
) -> Metered:
    """Run the command with --json, and send it SIGTERM once `stop` returns true."""
    metered, started, stopped = Metered(), time.monotonic(), False
    command = [sys.executable, "-m", module, *map(str, arguments), "--json"]
    output = log.with_suffix(".json")
    with (
        log.open("w") as errors,
        output.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=errors) as driver,
    ):
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                workers = {
                    child.pid: _status(child.pid) for child in psutil.Process(driver.pid).children()
                }
                for pid, (_, peak) in workers.items():
                    metered.worker_peak_bytes[pid] = max(
                        metered.worker_peak_bytes.get(pid, 0), peak
                    )
                together = sum(resident for resident, _ in workers.values())
                metered.all_workers_peak_bytes = max(metered.all_workers_peak_bytes, together)
            metered.driver_peak_bytes = max(metered.driver_peak_bytes, _status(driver.pid)[1])
            metered.seconds = time.monotonic() - started
            if not stopped and stop(metered):
                stopped = True
                driver.terminate()
            time.sleep(poll_seconds)
    metered.exit_code, metered.document = driver.returncode, json.loads(output.read_text())
    return metered
