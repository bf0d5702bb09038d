"""Starts one worker process, exchanges messages with it, and kills and reaps it."""

import contextlib
import os
import queue
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from autotune.core import interrupts
from autotune.runtime import host
from autotune.worker import messages

_ENTRY_POINT = Path(messages.__file__).parents[1] / "main.py"
_TAIL_BYTES = 200_000


@dataclass(frozen=True)
class Launch:
    """How to start a worker: the interpreter, and the environment variables to add.

    `probe_environment` has further variables for the workers that run probes.
    """

    python: str
    environment: Mapping[str, str] = field(default_factory=dict)
    script: Path = _ENTRY_POINT
    probe_environment: Mapping[str, str] = field(default_factory=dict)

    def with_environment(self, **variables: str) -> "Launch":
        return replace(self, environment={**self.environment, **variables})

    def on_cpu(self) -> "Launch":
        return self.with_environment(CUDA_VISIBLE_DEVICES="-1")


def _environment(launch: Launch) -> dict[str, str]:
    variables = {**os.environ, "MPLBACKEND": "agg"}  # A notebook's backend may not be installed.
    # Without AVX-512, oneDNN runs a batch of one on its reference convolution, which is 50 to 170
    # times slower, and every kind of worker scores single images.
    if host.is_x86_without_avx512():
        variables[messages.ONEDNN_VARIABLE] = "0"
    return {**variables, **launch.environment}


class Worker(contextlib.AbstractContextManager["Worker"]):
    """A running worker. It sets `has_event` with each event, so a caller can wait for several workers."""

    def __init__(
        self, launch: Launch, log_path: Path, has_event: threading.Event | None = None
    ) -> None:
        self._has_event = has_event or threading.Event()
        self.log_path = log_path
        self.ended = False  # the process has exited, and all its events have been taken
        self.jobs_sent = 0
        self._started = time.monotonic()
        self._ready: float | None = None
        self._events: queue.Queue[messages.Event | None] = queue.Queue()
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [launch.python, launch.script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=_environment(launch),
                start_new_session=True,  # so that Ctrl-C reaches only autotune's own process
            )
        self.pid = self._process.pid  # after Ready, the pid of the process that runs TensorFlow
        host.offer_to_oom_killer(self.pid)
        threading.Thread(target=self._read_events, daemon=True).start()

    def __exit__(self, *_exception: object) -> None:
        self.kill()

    def _read_events(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for event in filter(None, map(messages.decode, lines)):
                if isinstance(event, messages.Ready):
                    self._ready = time.monotonic()
                    pids = [self.pid, *(child.pid for child in self._children())]
                    self.pid = max(pids, key=lambda pid: host.held_by(pid).bytes)
                self._events.put(event)
                self._has_event.set()
        self._events.put(None)
        self._has_event.set()

    def _children(self) -> list[psutil.Process]:
        """Return the process's descendants. If --python is a wrapper script, one is the real Python."""
        with contextlib.suppress(psutil.Error):
            return list(psutil.Process(self._process.pid).children(recursive=True))
        return []

    @property
    def importing_seconds(self) -> float:
        """The time that the worker has spent on its imports so far."""
        return (self._ready or time.monotonic()) - self._started

    def send(self, job: messages.Job) -> None:
        assert self._process.stdin
        self.jobs_sent += 1
        with contextlib.suppress(OSError):  # a dead worker shows as `ended`
            self._process.stdin.write(messages.encode(job))
            self._process.stdin.flush()

    def next_event(self, timeout_seconds: float) -> messages.Event | None:
        """Return the next event, or None if none comes in time or the worker has ended."""
        try:
            event = self._events.get(timeout=timeout_seconds)
        except queue.Empty:
            return None
        if event is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=2)
            self.kill()
            self.ended = True
        return event

    def failure(self, event: messages.Event | None) -> str | None:
        """Return a one-line reason if `event` is Failed or the worker has ended, or else None."""
        if isinstance(event, messages.Failed):
            return f"{event.error_type}: {event.message.strip().partition(os.linesep)[0][:300]}"
        if self.ended:
            last_line = "".join(self.log_tail()[-1:]).strip()
            return f"it ended with status {self.exit_status}. {last_line}".rstrip(". ")
        return None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def kill(self) -> None:
        """Kill the process and its descendants, and wait for its end."""
        gets_signals = threading.current_thread() is threading.main_thread()
        with interrupts.deferred() if gets_signals else contextlib.nullcontext():
            if self._process.poll() is None:
                for child in self._children():
                    with contextlib.suppress(psutil.Error):  # It may have ended meanwhile.
                        child.kill()
                self._process.kill()
                self._process.wait()
            assert self._process.stdin
            with contextlib.suppress(OSError):
                self._process.stdin.close()

    def log_tail(self) -> list[str]:
        with self.log_path.open("rb") as log:
            log.seek(max(0, self.log_path.stat().st_size - _TAIL_BYTES))
            return log.read().decode(errors="replace").splitlines()
