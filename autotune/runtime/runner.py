"""Runs one job on a worker, under the memory limits and a deadline, and records measurements."""

import errno
import math
import os
import tempfile
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from autotune.core.errors import TrainerError
from autotune.core.limits import GPU_CONTEXT_BYTES
from autotune.core.trial import Measurement, Outcome
from autotune.runtime import gpu_check, host, outcomes
from autotune.runtime.memory_guard import MemoryGuard
from autotune.runtime.pool import Pool
from autotune.runtime.slots import Slot
from autotune.worker import messages

_CURVE_POINTS = 200
_POLL_SECONDS = 0.1

Ending = tuple[Outcome, str | None]  # how a job ended, and the reason if it failed


@dataclass
class Recording:
    """Collects the measurements of one trial, which may take several jobs."""

    batch_size: int
    steps: list[messages.Step] = field(default_factory=list)
    # The Step events that count towards the speed, each with the number of steps that it covers.
    steady: list[tuple[int, messages.Step]] = field(default_factory=list)
    memory: list[tuple[int, int]] = field(default_factory=list)  # step and host bytes
    startup_seconds: float | None = None
    # The time that a new worker had spent on imports before this trial. None for a warm worker.
    earlier_import_seconds: float | None = None
    peak_host_bytes: int = 0
    runtime_host_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    built: messages.Built = field(default_factory=lambda: messages.Built(None))
    input_seconds: float | None = None  # the time to read one batch when none is prefetched
    seconds_per_image: float | None = None
    trained_at: float = 0.0  # when the last job's steps ended, on the monotonic clock
    done: messages.Done | None = None
    ending: Ending = (Outcome.OK, None)
    step_was_shared: bool = False  # other work ran during the step that is under way

    def forget_speed(self) -> None:
        """Drop the step times so far, because other work is sharing the machine."""
        self.steady.clear()
        self.step_was_shared = True

    def forget_all_but(self, steps: int) -> None:
        """Keep only the last steps, so that a long training does not fill the driver's memory."""
        for series in (self.steps, self.steady, self.memory):
            del series[:-steps]

    def measurement(self) -> Measurement:
        seconds = sum(step.seconds for _, step in self.steady)
        steps = sum(count for count, _ in self.steady)
        waits = [step.input_seconds for _, step in self.steady if step.input_seconds is not None]
        # Prefetched batches hide a slow reader in a short trial, but not in a whole training.
        sustained = max(seconds, steps * (self.input_seconds or 0))
        waited = sum(waits) + sustained - seconds
        cold_start = None
        if self.startup_seconds is not None and self.earlier_import_seconds is not None:
            cold_start = self.startup_seconds + self.earlier_import_seconds
        stride = math.ceil(len(self.steps) / _CURVE_POINTS) or 1
        return Measurement(
            *self.ending,
            **vars(self.built),
            steps=self.steps[-1].step if self.steps else None,
            startup_seconds=self.startup_seconds,
            cold_start_seconds=cold_start,
            train_seconds=seconds or None,
            images_per_second=steps * self.batch_size / sustained if sustained else None,
            input_wait_share=waited / sustained if waits and sustained else None,
            seconds_per_image=self.seconds_per_image,
            peak_host_bytes=self.peak_host_bytes or None,
            runtime_host_bytes=self.runtime_host_bytes,
            peak_gpu_bytes=self.peak_gpu_bytes,
            loss_curve=tuple(
                (event.step, round(event.loss, 4) if math.isfinite(event.loss) else None)
                for event in self.steps[::-stride][::-1]
            ),
            memory_curve=tuple(self.memory[::-stride][::-1]),
        )


class Runner:
    """Starts jobs on a pool's workers. A job is killed at its `deadline`, a `time.monotonic()` time."""

    def __init__(self, pool: Pool, machine: host.HostMemory | None = None) -> None:
        self.pool, self.machine = pool, machine or host.HostMemory()
        self.last_log = ""  # the path of the log of the latest job's worker

    def start(
        self,
        key: Hashable,
        job: messages.Job,
        recording: Recording,
        deadline: float = math.inf,
        slot: Slot | None = None,
    ) -> "RunningJob":
        """Send a job to the pool's worker for `key`. With no `slot`, it gets every core and GPU."""
        running = RunningJob(self, key, job, recording, deadline, slot)
        self.last_log = str(running.log_path)
        return running

    def run(
        self,
        key: Hashable,
        job: messages.Job,
        recording: Recording,
        deadline: float = math.inf,
        on_event: Callable[[messages.Event], None] = lambda event: None,
    ) -> None:
        """Start a job and wait for its end, which `recording.ending` then holds."""
        running = self.start(key, job, recording, deadline)
        try:
            while not running.ended:
                if event := running.poll():
                    on_event(event)
        finally:
            running.cancel()


class RunningJob:
    """A job that a worker is running. The worker is kept for reuse only if it finishes the job."""

    def __init__(
        self,
        runner: Runner,
        key: Hashable,
        job: messages.Job,
        recording: Recording,
        deadline: float,
        slot: Slot | None,
    ) -> None:
        is_probe, pool = isinstance(job, messages.Probe), runner.pool
        worker = self._worker = pool.take(key, is_probe, slot)
        if not worker.jobs_sent and recording.startup_seconds is None:
            recording.earlier_import_seconds = worker.importing_seconds
        recording.done = None
        self.ended, self.log_path = False, worker.log_path
        self._pool, self._key, self._recording, self._deadline = pool, key, recording, deadline
        self._gpus = slot.gpus if slot else pool.limits.gpus
        self._guard = MemoryGuard(worker, pool, runner.machine, expendable=is_probe)
        self._started = time.monotonic()
        self._exhaustion = outcomes.ExhaustionWatch(worker.log_path)
        self._oom_kills = host.oom_kills()
        self._last_step: int | None = None
        self._training = True
        worker.send(job)

    @property
    def held_bytes(self) -> int:
        """The worker's host memory at the last reading."""
        return self._guard.held_bytes

    def poll(self, wait: bool = True) -> messages.Event | None:
        """Return the next event, if one comes soon. At the end, set `ended` and `recording.ending`."""
        event = self._worker.next_event(_POLL_SECONDS if wait else 0)
        if ending := self._ending(event):
            self._recording.ending = ending
            self._guard.stop()
            if self._recording.done is None:
                self.cancel()
            self._pool.release(self._key)
            self.ended = True
            return None
        if event:
            self._record(event)
        return event

    def cancel(self) -> None:
        """Kill the worker, unless the job has ended."""
        if not self.ended:
            self._pool.discard(self._key)
            self.ended = True

    def _ending(self, event: messages.Event | None) -> Ending | None:
        """Return the job's outcome and its reason, or None if the job is still running."""
        worker, recording, guard = self._worker, self._recording, self._guard
        guard.check()
        if self._training or guard.violation:  # Scoring counts only if it broke a memory limit.
            recording.peak_host_bytes = max(recording.peak_host_bytes, guard.peak_bytes)
        if guard.violation:
            return Outcome.HOST_OOM, guard.violation
        if isinstance(event, messages.Done):
            recording.done = event
            if event.refusal:
                return Outcome.INVALID, event.refusal
            return (Outcome.DIVERGED if event.divergence else Outcome.OK), event.divergence
        event = event or self._exhaustion.failure()
        if isinstance(event, messages.Failed):
            if event.cause is messages.Cause.DISK_FULL:  # This stops the command, not just a trial.
                folders = f"{self.log_path.parent} or {tempfile.gettempdir()}"
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folders)
            return outcomes.of_exception(event, bool(self._gpus), worker.log_tail())
        if worker.ended:
            kills = host.oom_kills()
            killed = None if kills is None else kills != self._oom_kills
            return outcomes.of_death(worker.exit_status, worker.log_tail(), killed)
        if (now := time.monotonic()) < self._deadline:
            return None
        doing = "starting" if self._last_step is None else f"at step {self._last_step}"
        return Outcome.TIMEOUT, f"stopped after {now - self._started:.0f} s, while {doing}"

    def _record(self, event: messages.Event) -> None:
        recording = self._recording
        if isinstance(event, messages.Ready):
            recording.runtime_host_bytes = self.held_bytes or None
            if event.gpu_count < len(self._gpus):
                names = ", ".join(device.name for device in self._gpus)
                raise TrainerError(
                    f"NVML sees {names}, but the trainer's TensorFlow sees only {event.gpu_count}: "
                    f"{gpu_check.cause_in(self._worker.log_tail())}. To run without a GPU, pass "
                    f"--cpu. The log is {self.log_path}"
                )
        elif isinstance(event, messages.Built):
            recording.built = event
        elif isinstance(event, messages.Step):
            # A job's first step is not timed, because it compiles the graph and fills the buffers.
            if self._last_step is not None and not recording.step_was_shared:
                recording.steady.append((event.step - self._last_step, event))
            if recording.startup_seconds is None:
                recording.startup_seconds = time.monotonic() - self._started
            self._last_step, recording.step_was_shared = event.step, False
            recording.steps.append(event)
            recording.memory.append((event.step, self.held_bytes))
        elif isinstance(event, messages.InferenceTimed):
            recording.seconds_per_image = event.seconds_per_image
        elif isinstance(event, messages.Trained):
            self._training, recording.input_seconds = False, event.input_seconds
            recording.trained_at = time.monotonic()
            if event.peak_gpu_bytes is not None:  # bytes in use, not TensorFlow's whole pool
                used = event.peak_gpu_bytes + GPU_CONTEXT_BYTES
                recording.peak_gpu_bytes = max(recording.peak_gpu_bytes or 0, used)
