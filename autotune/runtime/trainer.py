"""Finds a trainer, which is a Python that can import `object_detection`, and its config schema."""

import base64
import contextlib
import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.check.inspected import Library, RemoteCopy
from autotune.core.errors import InputError, TrainerError
from autotune.core.files import scratch_folder
from autotune.core.generation import TF2, Generation, of_tensorflow
from autotune.core.progress import Progress
from autotune.core.units import MIB
from autotune.pipeline.schema import Schema
from autotune.runtime import builtin, cache
from autotune.runtime.trainer_errors import describe_broken_trainer
from autotune.runtime.worker_process import Launch, Worker
from autotune.worker import messages

ANSWER_SECONDS = 15.0  # how long a remote file system has to list the files that match a pattern

_CACHE_FORMAT = 4
_IMPORT_SECONDS = 600.0
_FETCH_SECONDS = 120.0
_FETCH_BYTES = 64 * MIB
# `-c` puts the working directory on sys.path. A worker cannot import from there, so remove it.
_HAS_LIBRARY = (
    "import sys, importlib.util; sys.path[:] = filter(None, sys.path);"
    "sys.exit(importlib.util.find_spec('object_detection.builders') is None)"
)


class JobError(OSError):
    """A job failed in the worker. `log` holds the last lines of the worker's log."""

    def __init__(self, message: str, log: list[str]) -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class Trainer:
    """A Python environment with the Object Detection API: the user's own, or the built-in one."""

    launch: Launch
    description: messages.Description
    built_in: bool
    install_seconds: float  # the time that this command spent on setting up the built-in trainer

    def __str__(self) -> str:
        name = "the built-in trainer" if self.built_in else self.launch.python
        versions = self.description
        return (
            f"{name} (Python {versions.python_version}, TensorFlow {versions.tensorflow_version})"
        )

    def launch_for(self, generation: Generation) -> Launch:
        """Return how to start a worker for a TF1 or a TF2 config."""
        if generation is TF2:
            return self.launch
        return self.launch.with_environment(**{messages.TF1_VARIABLE: "1"})

    def library(
        self, scratch: Path, deadline: float | None = None, progress: Progress | None = None
    ) -> Library:
        """Return this Object Detection API's config schema, feature extractors and file reader.

        The reader copies remote files, such as gs:// records, into the folder `scratch` so that
        they can be checked. It gives up at `deadline`, a reading of `time.monotonic()`.
        """
        fetch = _Fetcher(self.launch, scratch, deadline, progress or Progress())
        schema = Schema(base64.b64decode(self.description.descriptors_base64))
        generation = of_tensorflow(self.description.tensorflow_version)
        return Library(schema, self.description.feature_extractors, fetch, generation)


class _Fetcher:
    """Copies remote files through the trainer. After a timeout, it stops trying that URL scheme."""

    def __init__(
        self, launch: Launch, scratch: Path, deadline: float | None, progress: Progress
    ) -> None:
        self._launch, self._scratch, self._deadline = launch, scratch, deadline
        self._progress = progress
        self._answers: dict[str, list[RemoteCopy] | OSError] = {}
        self._timed_out: dict[str, OSError] = {}

    def __call__(self, pattern: str) -> list[RemoteCopy]:
        if pattern not in self._answers:
            scheme = pattern.partition(":")[0]
            try:
                self._answers[pattern] = self._timed_out.get(scheme) or self._copies(pattern)
            except OSError as error:
                self._answers[pattern] = error
                if isinstance(error, TimeoutError):
                    self._timed_out[scheme] = error
        if isinstance(answer := self._answers[pattern], OSError):
            raise answer
        return answer

    def _copies(self, pattern: str) -> list[RemoteCopy]:
        self._progress.say(
            f"Reading {pattern} over the network, with the trainer's credentials. The server has {ANSWER_SECONDS:g} s to answer."
        )
        job = messages.Fetch(pattern, tempfile.mkdtemp(dir=self._scratch), _FETCH_BYTES)
        events = ask(self._launch, job, _sooner(self._deadline, _FETCH_SECONDS), ANSWER_SECONDS)
        fetched = (event for event in events if isinstance(event, messages.Fetched))
        return [RemoteCopy(event.remote, Path(event.local), event.whole) for event in fetched]


def find_trainer(python: str | None, progress: Progress, deadline: float | None = None) -> Trainer:
    """Return the trainer at `python`, or else the active environment's, or else the built-in one."""
    if python is not None:
        found = shutil.which(os.path.expanduser(python)) or _in_environment(python)
        if found is None:
            raise InputError.of(
                f"--python {python} is not a Python interpreter. Give the path of one, such as ~/envs/tf/bin/python"
            )
    else:
        found = next(filter(_has_library, _active_interpreters()), None)
    if found:
        launch = Launch(os.path.abspath(found))
        return Trainer(launch, _description(launch, progress, deadline), False, 0.0)

    started = time.monotonic()
    # Some installers leave bytecode out, and without it every worker would compile TensorFlow.
    environment = {
        "PYTHONPATH": str(builtin.library_folder(progress)),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    launch = Launch(sys.executable, environment)
    return Trainer(launch, _description(launch, progress, None), True, time.monotonic() - started)


def _in_environment(root: str) -> str | None:
    """Return the Python of the environment in the folder `root`, if it has one."""
    places = (
        Path(root, place).expanduser()
        for place in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    return next((str(place) for place in places if place.is_file()), None)


def _active_interpreters() -> list[str]:
    """Return the Pythons of the active virtual environment, conda environment and PATH."""
    roots = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    found = [*map(_in_environment, roots), shutil.which("python") or shutil.which("python3")]
    return list(dict.fromkeys(filter(None, found)))


def _has_library(python: str) -> bool:
    try:
        command = [python, "-c", _HAS_LIBRARY]
        return not subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False
        ).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False


def _description(
    launch: Launch, progress: Progress, deadline: float | None
) -> messages.Description:
    """Return the trainer's schema and versions, from the cache if its files are unchanged."""
    path_variable = launch.environment.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    key = hashlib.sha256(repr((_CACHE_FORMAT, launch.python, path_variable)).encode())
    path = cache.cache_folder() / f"schema-{key.hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # a bad cache is ignored
        cached = json.loads(path.read_bytes())
        description = messages.Description(**cached["description"])
        if cached["stamps"] == cache.stamps(description.source_files):
            return description
    progress.stage("Reading the trainer's config schema (once)")
    try:
        events = ask(launch, messages.Describe(), _sooner(deadline, _IMPORT_SECONDS))
    except OSError as error:
        log = error.log if isinstance(error, JobError) else ()
        raise TrainerError(describe_broken_trainer(launch.python, str(error), log)) from error
    description = events[0]
    assert isinstance(description, messages.Description)
    stamps = cache.stamps(description.source_files)
    cache.save(path, {"description": vars(description), "stamps": stamps}, progress)
    return description


def _sooner(deadline: float | None, seconds: float) -> float:
    """Return the time `seconds` from now, or the deadline if that comes first."""
    return min(time.monotonic() + seconds, deadline or math.inf)


def ask(
    launch: Launch, job: messages.Job, deadline: float, answer_seconds: float = math.inf
) -> list[Any]:
    """Run one job in a new CPU-only worker, and return its events. Raises OSError if it fails."""
    with scratch_folder() as folder, Worker(launch.on_cpu(), folder / "log") as worker:
        return answer_of(worker, job, deadline, answer_seconds)


def answer_of(
    worker: Worker, job: messages.Job, deadline: float, answer_seconds: float = math.inf
) -> list[Any]:
    """Run one job and return its events. Time out if none comes within `answer_seconds` of Ready."""
    worker.send(job)
    events: list[Any] = []
    answer_due = math.inf
    while time.monotonic() < deadline:
        event = worker.next_event(0.1)
        if isinstance(event, messages.Done):
            return events
        if failure := worker.failure(event):
            raise JobError(failure, worker.log_tail())
        if isinstance(event, messages.Ready):
            answer_due = time.monotonic() + answer_seconds
        elif event:
            events.append(event)
        elif not events and time.monotonic() > answer_due:
            raise TimeoutError(f"the network gave no answer in {answer_seconds:g} s")
    raise TimeoutError("the worker did not answer in time (if the budget is short, raise --budget)")
