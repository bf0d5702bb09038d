"""Runs a training's workers: follows their events, stops them cleanly, and scores the last step."""

import math
import signal
import time
from dataclasses import replace
from pathlib import Path

from autotune.core import interrupts
from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.training import StepScore
from autotune.core.trial import Outcome
from autotune.metrics import scoring
from autotune.runtime.runner import Recording, Runner, RunningJob
from autotune.training.record import TrainingRecord
from autotune.training.status import TrainingStatus
from autotune.worker import messages

# Scoring in a separate worker costs two worker start-ups: its own, and the resumed training's.
# Each turn trains for 18 times as long as a start-up, so that start-ups take 2/20 of the time.
_STARTUPS_PER_TURN = 18
_MAX_STEP_EVENTS = 20_000  # A long training keeps only this many in memory.


class TrainingLoop:
    """Runs one training. If the training worker fails at scoring, separate workers take turns."""

    def __init__(
        self,
        job: messages.Train,
        runner: Runner,
        record: TrainingRecord,
        patience: int | None,
        progress: Progress,
    ) -> None:
        assert job.exchange_dir
        self.trained, self.evaluated = Recording(record.batch_size), Recording(1)
        self.interrupted_by: int | None = None
        self.resumed_from_step: int | None = None
        self.stopped_early = False
        self.scoring_seconds = 0.0
        self._job, self.runner, self._record = job, runner, record
        self._patience, self._progress = patience, progress
        self._stop_file = Path(job.exchange_dir, messages.STOP_FILE)
        self._detections = Path(job.exchange_dir, messages.DETECTIONS_FILE)
        self._status = TrainingStatus(progress, job.steps)
        self._has_unsaved_steps = self._takes_turns = False
        self._scoring_since = 0.0  # stays 0 until the training's worker first scores

    def run(self, has_validation_set: bool) -> None:
        """Train and score until the job ends, fails or is interrupted."""
        earlier = self._record.training
        try:
            # `record.begin` drops the best AP if the validation set or scoring settings changed.
            lacks_best_ap = has_validation_set and earlier.best_ap is None
            if lacks_best_ap and earlier.best_step and earlier.best_checkpoint:
                self._evaluate(earlier.best_step, earlier.best_checkpoint)
            if self._can_continue():
                self._train()
            if has_validation_set and self._can_continue():
                self._score_latest()
        except (interrupts.Interrupted, KeyboardInterrupt) as interrupt:
            self.interrupted_by = self.interrupted_by or _signal_of(interrupt)

    def _can_continue(self) -> bool:
        outcomes = {self.trained.ending[0], self.evaluated.ending[0]}
        return outcomes == {Outcome.OK} and not self.interrupted_by

    def _train(self) -> None:
        earlier, changes = self._record.training, self._record.start.training_changes
        if earlier.stopped_early and not changes and self._stops_on_plateau():
            self.resumed_from_step = earlier.checkpoint_step
            self._progress.say("This training has stopped on a plateau. Raise --patience to go on.")
            return
        self._run_worker(self._job)
        if self.interrupted_by or self.stopped_early:
            return
        if self.trained.ending[0].out_of_memory and self._scoring_since:
            self._switch_to_turns("scoring during the training exceeded the memory limit")
            self.trained.ending = Outcome.OK, None
        if self._takes_turns:
            self._take_turns()

    def _take_turns(self) -> None:
        """Alternate between scoring in one worker and resuming the training in another."""
        job, stride = self._job, self._job.score_every or self._steps_per_turn()
        record = self._record
        while self._can_continue() and (step := record.training.checkpoint_step or 0) < job.steps:
            self._score_latest()
            if not self._can_continue() or self._stops_on_plateau():
                return
            until = min((step // stride + 1) * stride, job.steps)
            latest = record.training.checkpoint
            self._run_worker(replace(job, steps=until, resume_from=latest, score_every=0))

    def _steps_per_turn(self) -> int:
        measured = self.trained.measurement()
        steps_per_second = (measured.images_per_second or 0) / self.trained.batch_size
        seconds = _STARTUPS_PER_TURN * (measured.startup_seconds or 0)
        return math.ceil(seconds * steps_per_second) or self._job.steps

    def _switch_to_turns(self, reason: str) -> None:
        self._takes_turns = True
        message = f"{reason}, so training and scoring now take turns in separate processes, which is slower"
        finding = Finding(Severity.WARNING, message)
        self._record.update(findings=(*self._record.training.findings, finding))
        self._progress.finding(finding)

    def _run_worker(self, job: messages.Train) -> None:
        self._stop_file.unlink(missing_ok=True)
        self._detections.unlink(missing_ok=True)
        self._has_unsaved_steps = False
        self._status.new_worker()
        self._follow(self.runner.start("train", job, self.trained))
        ended_early = (self._record.training.steps or 0) < job.steps
        if ended_early and self._can_continue() and not self._stop_file.exists():
            self.interrupted_by = signal.SIGTERM  # The worker was signalled, but not this process.

    def _follow(self, running: RunningJob) -> None:
        """Handle a job's events until it ends. On the first interrupt, let the worker save."""
        try:
            while not running.ended:
                try:
                    with interrupts.deferred():
                        if event := running.poll():
                            self._handle(event, running.held_bytes)
                        self._status.refresh(self._record.training, running.held_bytes)
                except (interrupts.Interrupted, KeyboardInterrupt) as interrupt:
                    if self.interrupted_by or not self._has_unsaved_steps:
                        raise
                    self.interrupted_by = _signal_of(interrupt)
                    self._stop_file.touch()
                    self._progress.say("Saving a checkpoint. Interrupt again to stop without one.")
        finally:
            running.cancel()
            self.runner.pool.close()

    def _handle(self, event: messages.Event, host_bytes: int) -> None:
        if isinstance(event, messages.Resumed):
            self._resume(event.step)
        elif isinstance(event, messages.Step):
            self._has_unsaved_steps = True
            self.trained.forget_all_but(_MAX_STEP_EVENTS)
            self._record.add_loss(event.step, event.loss, host_bytes)
            self._status.step(event, self._record.learning_rates.at(event.step))
        elif isinstance(event, messages.Saved):
            self._record.save_checkpoint(event.prefix, event.step)
        elif isinstance(event, messages.Trained):
            self._has_unsaved_steps = False
        elif isinstance(event, messages.Scoring):
            self._has_unsaved_steps, self._scoring_since = False, time.monotonic()
            self._status.phase(f"Scoring step {event.step:,}")
        elif isinstance(event, messages.Scored):
            self._finish_scoring(event)
            self._has_unsaved_steps = not event.failure  # The worker trains on at once.

    def _resume(self, step: int) -> None:
        """Handle a worker's report that it has restored the checkpoint of this step."""
        record = self._record
        record.resume(step)
        if self.trained.steps:  # This run saved the checkpoint in an earlier turn.
            return
        try:  # Check again, since training.json may not have given the checkpoint's step.
            record.start.require_something_to_train(step, self._job.steps, record.folder)
        except InputError:
            record.config_path.unlink()  # The folder keeps only the configs that ran.
            raise
        self.resumed_from_step = step
        done = step >= self._job.steps
        hint = "nothing is left to train" if done else "name a new --model-dir to start again"
        self._progress.say(f"Resuming from step {step:,}, found in {record.folder.path}; {hint}.")

    def _finish_scoring(self, event: messages.Scored) -> None:
        if event.failure:
            self._switch_to_turns(f"scoring during the training failed ({event.failure})")
            self._stop_file.touch()
        else:
            if aps := scoring.box_aps(self._detections):
                self._add_score(event.step, *aps, self._record.training.checkpoint)
            if self._stops_on_plateau():
                self._stop_file.touch()
            self._detections.unlink()  # The worker trains on only once this file is gone.
        self.scoring_seconds += time.monotonic() - self._scoring_since

    def _stops_on_plateau(self) -> bool:
        self.stopped_early = self._record.scores_on_plateau() >= (self._patience or math.inf)
        return self.stopped_early

    def _add_score(self, step: int, ap: float, ap50: float, prefix: str | None) -> None:
        assert prefix
        self._record.add_score(StepScore(step, ap, ap50), prefix)
        best = ", the best so far" if self._record.training.best_step == step else ""
        self._progress.say(f"Step {step:,}: validation AP {ap:.3f}, AP50 {ap50:.3f}{best}")

    def _score_latest(self) -> None:
        step, prefix = self._record.training.checkpoint_step, self._record.training.checkpoint
        if step and prefix and not (self.trained.steps and self._record.score_of(step)):
            self._evaluate(step, prefix)

    def _evaluate(self, step: int, prefix: str) -> None:
        self._has_unsaved_steps = False
        self._status.phase(f"Evaluating step {step:,}")
        job = messages.Evaluate(
            self._job.config_path, self._job.model_dir, checkpoint=prefix, one_at_a_time=True
        )
        self._follow(self.runner.start("evaluate", job, self.evaluated))
        done = self.evaluated.done
        if done and done.ap is not None and done.ap50 is not None:
            self._add_score(step, done.ap, done.ap50, prefix)


def _signal_of(interrupt: BaseException) -> int:
    return getattr(interrupt, "signal_number", interrupts.CTRL_C)
