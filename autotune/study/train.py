"""Train a config with the library's own loop, under watch, and evaluate what comes of it."""

import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock

from autotune.core.errors import InputError, TrainerError
from autotune.core.files import write_text
from autotune.core.finding import Finding
from autotune.core.interrupts import Interrupted
from autotune.core.progress import Progress
from autotune.core.trial import EXPLOSION_FACTOR, Outcome
from autotune.data import checkpoint
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.paths import CHECKPOINT
from autotune.pipeline.schedule import NUM_STEPS
from autotune.probe import limits as limits_module
from autotune.probe.outcomes import explosion_factor
from autotune.probe.pool import Pool
from autotune.probe.runner import Recording, Runner
from autotune.study import preflight
from autotune.study.preflight import Source
from autotune.worker import messages

_LIBRARY_STEPS_PER_CALL = 100
_MAX_SCAN_SECONDS = 120.0
# Stopping a long training for one hard batch would cost far more than stopping a probe.
_EXPLOSION_FACTOR = 10 * EXPLOSION_FACTOR


@dataclass(frozen=True)
class TrainRequest:
    source: Source
    model_dir: Path
    steps: int | None = None
    memory: limits_module.Request = field(default_factory=limits_module.Request)
    watch_every: int = _LIBRARY_STEPS_PER_CALL


@dataclass(frozen=True)
class Training:
    """`outcome` is a trial's, or "interrupted". `checkpoint` is the last good one."""

    outcome: str
    reason: str | None
    steps: int | None
    resumed_from_step: int | None
    checkpoint: str | None
    ap: float | None
    ap50: float | None
    peak_host_bytes: int | None
    peak_gpu_bytes: int | None
    images_per_second: float | None
    trainer: str
    findings: tuple[Finding, ...]


def train(request: TrainRequest, progress: Progress) -> tuple[Training, int | None]:
    """Also returns the signal that interrupted it, if one did."""
    limits = limits_module.resolve(request.memory)
    trainer = preflight.trainer_for(request.source, progress)
    with tempfile.TemporaryDirectory(prefix="autotune-") as fetched:
        inspection = preflight.inspect_source(
            request.source, trainer, Path(fetched), progress, _MAX_SCAN_SECONDS
        )
    launch, limits = preflight.in_generation(inspection, trainer, limits)
    findings = [*limits.findings, *preflight.findings_for_training(inspection, trainer)]
    steps = request.steps or inspection.config.get(NUM_STEPS)
    if not steps:
        raise InputError.of(
            "num_steps is not set, so the training has no end. Set it, or pass --steps",
            request.source.pipeline,
        )
    for finding in findings:
        progress.finding(finding)

    model_dir = request.model_dir.absolute()
    with _claim(model_dir), Pool(launch, limits, model_dir / "logs") as pool:
        config = preflight.runnable(inspection, model_dir)
        if (
            config.get(CHECKPOINT)
            and Path(config.get(CHECKPOINT)).parent.resolve() == model_dir.resolve()
        ):
            raise InputError.of(
                "--model-dir is the folder of fine_tune_checkpoint, which the library refuses. Name another",
                model_dir,
            )
        config_path = model_dir / "logs" / "as-trained.config"
        write_text(config_path, config.text)
        runner, watcher = Runner(pool), _Watcher(progress, steps, request.watch_every, model_dir)
        trained, evaluated = Recording(config.get(BATCH_SIZE)), Recording(1)
        interrupted_by = None
        try:
            progress.stage("Training with the library's own loop")
            job = messages.Train(
                str(config_path),
                str(model_dir),
                steps,
                request.watch_every,
                explosion_factor(config, _EXPLOSION_FACTOR),
            )
            runner.run("train", job, trained, on_event=watcher.see)
            pool.close()
            if trained.ending[0] is Outcome.OK and inspection.evaluation:
                progress.stage("Evaluating")
                runner.run(
                    "evaluate", messages.Evaluate(str(config_path), str(model_dir)), evaluated
                )
        except Interrupted as interrupt:
            interrupted_by = interrupt.signal_number

    measured = trained.measurement()
    if measured.outcome is Outcome.INVALID:
        raise InputError.of(
            f"the library stopped: {measured.reason} Its log is {runner.last_log}",
            request.source.pipeline,
        )
    if measured.outcome is Outcome.CRASHED:
        raise TrainerError(f"the training crashed: {measured.reason}. Its log is {runner.last_log}")
    scores = evaluated.done or messages.Done()
    training = Training(
        outcome="interrupted" if interrupted_by else measured.outcome,
        reason=measured.reason,
        steps=measured.steps or watcher.resumed_from,
        resumed_from_step=watcher.resumed_from,
        checkpoint=(trained.done and trained.done.checkpoint) or checkpoint.latest_in(model_dir),
        ap=scores.ap,
        ap50=scores.ap50,
        peak_host_bytes=measured.peak_host_bytes,
        peak_gpu_bytes=measured.peak_gpu_bytes,
        images_per_second=measured.images_per_second,
        trainer=str(trainer),
        findings=tuple(findings),
    )
    if evaluated.ending[0] is not Outcome.OK:
        training = replace(
            training,
            reason=f"the evaluation ended as {evaluated.ending[0]}: {evaluated.ending[1]} (see {runner.last_log})",
        )
    return training, interrupted_by


def _claim(model_dir: Path) -> AbstractContextManager[object]:
    """Two trainings in one folder would delete each other's checkpoints."""
    try:
        (model_dir / "logs").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(model_dir / "logs" / "train.lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError.of(
            "another training is running in this folder. Wait for it, or name another --model-dir",
            model_dir,
        ) from error
    except OSError as error:
        raise InputError.of(
            f"the folder cannot be made: {error.strerror}. Name another --model-dir", model_dir
        ) from error


class _Watcher:
    def __init__(self, progress: Progress, steps: int, every: int, model_dir: Path) -> None:
        self._every = every
        self._progress = progress
        self._steps = steps
        self._model_dir = model_dir
        self._last_said = 0
        self.resumed_from: int | None = None

    def see(self, event: messages.Event) -> None:
        if isinstance(event, messages.Resumed):
            self.resumed_from = event.step
            state = (
                "nothing is left to train"
                if event.step >= self._steps
                else "name a new folder to start afresh"
            )
            self._progress.say(
                f"Resuming from step {event.step:,}, found in {self._model_dir}; {state}."
            )
        elif isinstance(event, messages.Step):
            self._progress.advance(event.step, self._steps, f"loss {event.loss:.3f}")
            if event.step - self._last_said >= self._every or event.step == self._steps:
                self._last_said = event.step
                self._progress.say(f"Step {event.step:,} of {self._steps:,}: loss {event.loss:.4g}")
