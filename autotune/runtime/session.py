"""Prepares the workers that a command needs, and runs single jobs on one of them."""

import math
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from autotune.core.errors import InputError, TrainerError
from autotune.core.generation import Generation
from autotune.core.trial import Outcome
from autotune.runtime.gpu_check import with_usable_gpus
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Recording, Runner
from autotune.runtime.trainer import Trainer
from autotune.runtime.worker_process import Launch
from autotune.worker import messages

_Event = TypeVar("_Event", bound=messages.Event)


def prepare_workers(
    trainer: Trainer, generation: Generation, limits: Limits
) -> tuple[Launch, Limits]:
    """Return how to start workers for a TF1 or TF2 config, and the limits that they run under.

    The returned limits list only GPUs that the trainer can use. Show their `findings` to the user.
    """
    launch = trainer.launch_for(generation)
    limits = with_usable_gpus(limits, launch)
    return launch, limits if generation.uses_every_gpu else limits.on_one_gpu()


class OutOfMemoryError(TrainerError):
    """A job ran out of host or GPU memory. `reason` is the message without the log's path."""

    def __init__(self, message: str, reason: str | None) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class JobResult:
    """What a successful job reported, and the most host memory that its worker used."""

    events: list[messages.Event]
    peak_host_bytes: int

    def events_of(self, kind: type[_Event]) -> list[_Event]:
        return [event for event in self.events if isinstance(event, kind)]


class WorkerSession:
    """Runs jobs one after another on one worker, and raises an error when a job fails.

    `folder` is a temporary folder with the worker's log, which callers may use for their own files.
    The folder is deleted on exit, unless the `with` block raises an error that names a file in it.
    """

    def __init__(self, launch: Launch, limits: Limits) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="autotune-"))
        self._runner = Runner(Pool(launch, limits, self.folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.stop_worker()
        if str(self.folder) not in str(error):
            shutil.rmtree(self.folder, ignore_errors=True)

    def stop_worker(self) -> None:
        """Kill the worker, so that the next job starts in a new process."""
        self._runner.pool.close()

    def run(
        self,
        job: messages.Job,
        activity: str,
        on_event: Callable[[messages.Event], None] = lambda event: None,
        timeout_seconds: float = math.inf,
    ) -> JobResult:
        """Run a job to its end. `activity` names it in error messages, as in "the export".

        Raises InputError if the config or the checkpoint is rejected, OutOfMemoryError if the job
        does not fit, and TrainerError for any other failure.
        """
        events: list[messages.Event] = []

        def collect(event: messages.Event) -> None:
            events.append(event)
            on_event(event)

        recording = Recording(batch_size=1)
        self._runner.run("session", job, recording, time.monotonic() + timeout_seconds, collect)
        outcome, reason = recording.ending
        if outcome is Outcome.OK:
            return JobResult(events, recording.peak_host_bytes)
        message = f"{activity} ended as {outcome}: {reason}. Its log is {self._runner.last_log}"
        if outcome is Outcome.INVALID:
            raise InputError.of((recording.done and recording.done.refusal) or message)
        raise OutOfMemoryError(message, reason) if outcome.out_of_memory else TrainerError(message)
