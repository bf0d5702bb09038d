"""Runs trials on the real trainer: chooses their workers, sends the jobs and scores the results."""

import itertools
import shutil
import time
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from autotune.backend import jobs
from autotune.backend.base import Ended
from autotune.backend.jobs import TrialInputs
from autotune.core.files import write_text
from autotune.core.progress import Progress
from autotune.core.trial import Measurement, Outcome, Score, Stage, Suggestion
from autotune.costs import leaks
from autotune.data import checkpoint
from autotune.metrics import scoring
from autotune.pipeline.document import Document
from autotune.runtime import host
from autotune.runtime.runner import Recording, Runner, RunningJob
from autotune.runtime.slots import Slot
from autotune.space.emit import Emitter
from autotune.space.space import Space
from autotune.store.checkpoints import Checkpoints
from autotune.worker import messages

_POLL_SECONDS = 0.25

# A trial is a generator, which yields while it waits for its workers.
_Trial = Generator[None, None, Measurement]


class _WorkerKey(NamedTuple):
    model: Hashable
    model_config: bytes = b""  # the emitted `model` block, which can vary with the training length
    serial: int | None = None  # tells workers of one model apart; None if one has the whole machine


@dataclass
class _Running:
    """A trial that is running. Without a slot, it has the whole machine."""

    id: int
    suggestion: Suggestion
    config: Document
    folder: Path  # for its temporary files
    deadline: float
    slot: Slot | None
    key: _WorkerKey
    generator: _Trial = field(init=False)
    job: RunningJob | None = None


class TrainerBackend:
    """The backend that runs probes and confirmations in worker processes."""

    def __init__(
        self,
        runner: Runner,
        space: Space,
        inputs: TrialInputs,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> None:
        self._runner, self._space, self._inputs, self._progress = runner, space, inputs, progress
        self._pool, self._checkpoints = runner.pool, checkpoints
        self._running: dict[int, _Running] = {}
        self._serials = itertools.count()

    @property
    def slots(self) -> int:
        return len(self._pool.slots) or 1

    def now(self) -> float:
        return time.monotonic()

    def warm(self) -> frozenset[Hashable]:
        return frozenset((key.model, key.serial is None) for key in self._idle())

    def _idle(self) -> list[_WorkerKey]:
        busy = {trial.key for trial in self._running.values()}
        return [k for k in self._pool.warm_keys() if isinstance(k, _WorkerKey) and k not in busy]

    def checkpoints(self) -> frozenset[str]:
        return self._checkpoints.names()

    def keep_checkpoints(self, best_first: Sequence[str]) -> None:
        self._checkpoints.keep_only(best_first)

    def start(self, trial_id: int, suggestion: Suggestion) -> None:
        self._progress.advance(0, 1, str(suggestion.candidate.shape))
        confirms, inputs = suggestion.stage is Stage.CONFIRM, self._inputs
        base = inputs.confirmation_config if confirms else inputs.probe_config
        config = Emitter(self._space).config(base, suggestion.candidate, suggestion.length)
        folder, deadline = inputs.scratch / f"trial-{trial_id}", self.now() + suggestion.max_seconds
        write_text(folder / jobs.CONFIG, config.text)
        if suggestion.resume_from:  # Use a local copy, as the run's folder may be on a slow drive.
            self._checkpoints.copy(suggestion.resume_from, folder / jobs.RESUMED)
        place = self._place(suggestion, config)
        trial = _Running(trial_id, suggestion, config, folder, deadline, *place)
        trial.generator = self._confirm(trial) if confirms else self._probe(trial)
        self._running[trial_id] = trial

    def _place(self, suggestion: Suggestion, config: Document) -> tuple[Slot | None, _WorkerKey]:
        """Choose a trial's slot and worker. A reused worker keeps its thread count and GPUs."""
        if suggestion.stage is Stage.CONFIRM:
            return None, _WorkerKey(Stage.CONFIRM)
        model_config = config.message.model.SerializeToString(deterministic=True)
        key = _WorkerKey(self._space.model_key(suggestion.candidate), model_config)
        taken = [trial.slot.cpus for trial in self._running.values() if trial.slot]
        free = [slot for slot in self._pool.slots if slot.cpus not in taken]
        if suggestion.stage is Stage.LATENCY:
            cpus = free[0].cpus if free else host.usable_cpus()
            return Slot(1, cpus, gpus=()), _WorkerKey(Stage.LATENCY, serial=next(self._serials))
        if suggestion.exclusive:
            return None, key
        self._pool.discard(key)  # An idle whole-machine worker would waste memory.
        for idle, slot in itertools.product(reversed(self._idle()), free):
            if idle[:2] == key[:2] and (not slot.gpus or self._pool.slot_of[idle] == slot):
                return slot, idle
        return free[0], key._replace(serial=next(self._serials))

    def poll(self) -> list[Ended]:
        trials = list(self._running.values())
        if all(trial.job for trial in trials):  # A trial with no job yet must start one at once.
            self._pool.has_event.wait(_POLL_SECONDS)
        self._pool.has_event.clear()
        ended = []
        for trial in trials:
            try:
                next(trial.generator)
            except StopIteration as end:
                del self._running[trial.id]
                shutil.rmtree(trial.folder, ignore_errors=True)
                ended.append(self._ended(trial, end.value))
        return ended

    def _ended(self, trial: _Running, measured: Measurement) -> Ended:
        cores = trial.slot.cores if trial.slot else host.usable_cores()
        if cores == 1 and not (trial.slot or self._pool.limits).gpus:
            measured = replace(measured, latency_seconds=measured.seconds_per_image)
        fits_alone = (measured.peak_host_bytes or 0) <= self._pool.limits.host_bytes
        if measured.outcome is Outcome.HOST_OOM and trial.slot and fits_alone:
            # The probe was within the memory limit, and was stopped to make room for other trials.
            measured = replace(measured, outcome=Outcome.CRASHED)
        elif measured.outcome is Outcome.CRASHED and trial.job:
            measured = replace(measured, reason=f"{measured.reason} (see {trial.job.log_path})")
        return Ended(trial.id, measured, cores)

    def _run(
        self, trial: _Running, key: _WorkerKey, job: messages.Job, recording: Recording
    ) -> Generator[None, None, None]:
        """Run one job of a trial to its end. Only the oldest trial shows progress."""
        running = trial.job = self._runner.start(key, job, recording, trial.deadline, trial.slot)
        while not running.ended:
            event = running.poll(wait=False)
            if isinstance(event, messages.Step):
                if trial.suggestion.rung and trial.id == min(self._running):
                    detail = f"step {event.step:,}, loss {event.loss:.2f}"
                    self._progress.advance(event.step, trial.suggestion.until_step, detail)
            elif event is None and not running.ended:
                yield None

    def _probe(self, trial: _Running) -> _Trial:
        """Run a probe. If it trains to a rung, also score the model and keep its checkpoint."""
        suggestion, batch_size = trial.suggestion, trial.suggestion.candidate.batch_size
        recording = Recording(batch_size)
        job = jobs.probe(suggestion, trial.config, trial.folder, self._inputs, self._space.problem)
        yield from self._run(trial, trial.key, job, recording)
        measured = recording.measurement()
        if suggestion.stage is Stage.LATENCY:
            self._pool.discard(trial.key)
        if measured.outcome is Outcome.DIVERGED and measured.steps == 1:
            reason = f"{measured.reason}, before any weight was updated. So the cause is in the data or the checkpoint, and not the learning rate"
            return replace(measured, outcome=Outcome.INVALID, reason=reason)
        saved = checkpoint.latest_in(trial.folder / jobs.SAVED)
        if saved and measured.outcome is Outcome.TIMEOUT:  # It timed out during scoring.
            return replace(measured, checkpoint=self._keep_unscored(trial, saved))
        if not (measured.ok and suggestion.rung and measured.steps):
            return measured

        matches = scoring.match(trial.folder / jobs.DETECTIONS)
        was_cut_short = measured.steps < suggestion.until_step
        fraction = measured.steps / suggestion.length.allowed_steps
        score = Score(
            measured.steps * batch_size,
            *matches.average_precision(),
            matches.resampled_aps(),
            fraction=fraction if was_cut_short else suggestion.rung,
        )
        name = self._checkpoints.add(trial.folder / jobs.SAVED)
        (trial.folder / jobs.DETECTIONS).rename(self._inputs.detections(name))
        seconds = self.now() - recording.trained_at
        return replace(measured, scores=(score,), scoring_seconds=seconds, checkpoint=name)

    def _keep_unscored(self, trial: _Running, prefix: str) -> str:
        """Store a checkpoint that has no score, together with the last scored weights."""
        return self._checkpoints.add(jobs.extract_checkpoint(prefix, trial.folder / jobs.RESUMED))

    def _confirm(self, trial: _Running) -> _Trial:
        """Run the emitted config in new processes, with the real training loop and evaluation."""
        pool, suggestion, folder = self._pool, trial.suggestion, trial.folder
        pool.close()
        trained, evaluated = Recording(suggestion.candidate.batch_size), Recording(batch_size=1)
        job = jobs.confirmation(suggestion, trial.config, folder, self._inputs)
        training = self._run(trial, trial.key, job, trained)
        evaluation_key = _WorkerKey("evaluation")
        evaluate = jobs.evaluation(suggestion, folder, self._inputs)
        evaluation = self._run(trial, evaluation_key, evaluate, evaluated)
        if suggestion.evaluates_beside:  # Cores are idle while the training loop starts.
            for _ in evaluation:
                trained.forget_speed()
                yield next(training, None)
            pool.discard(evaluation_key)
        yield from training
        pool.close()

        measured = leaks.projected(trained.measurement(), pool.limits, suggestion.length.steps)
        in_time = 0 < suggestion.evaluation_seconds <= trial.deadline - self.now()
        if measured.ok and in_time and not suggestion.evaluates_beside:
            self._progress.stage("Measuring the evaluation's memory")
            yield from evaluation
            pool.close()
        outcome, reason = evaluated.ending
        if outcome is Outcome.OK:
            measured = replace(measured, evaluation_bytes=evaluated.peak_host_bytes or None)
        elif outcome is not Outcome.TIMEOUT:
            measured = replace(measured, evaluation_failure=f"{outcome}: {reason}")
        saved = trained.done and trained.done.checkpoint
        # A confirmation trains on held-out records too, so no probe may resume and score it.
        is_kept = not (jobs.is_finished(suggestion) or self._inputs.holds_out)
        if measured.ok and saved and is_kept:
            measured = replace(measured, checkpoint=self._keep_unscored(trial, saved))
        return measured
