"""Trains a config with the Object Detection API's own loop, and keeps its best checkpoint."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core.errors import InputError, TrainerError
from autotune.core.files import scratch_folder
from autotune.core.finding import FindingKind
from autotune.core.progress import Progress
from autotune.core.training import INTERRUPTED, Training
from autotune.core.trial import RESUMED_EXPLOSION_FACTOR, Outcome
from autotune.pipeline import schedule
from autotune.prepare import preflight
from autotune.prepare.preflight import Source
from autotune.runtime import limits, session
from autotune.runtime.outcomes import explosion_factor
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Runner
from autotune.store.model_folder import ModelFolder
from autotune.training import next_commands
from autotune.training.loop import TrainingLoop
from autotune.training.record import TrainingRecord
from autotune.worker import messages

SAVE_EVERY_SECONDS = 600.0
_MAX_SCAN_SECONDS = 120.0


@dataclass(frozen=True)
class TrainRequest:
    """Holds the options of `autotune train`."""

    source: Source
    model_dir: Path
    steps: int | None = None
    memory: limits.Request = field(default_factory=limits.Request)
    watch_every: int = 1  # the steps between checks of the loss
    eval_every: int | None = None  # in steps; 0: only at the end; None: up to 10% of the time
    patience: int | None = None  # The training stops after this many scores without a new best.
    save_every_seconds: float = SAVE_EVERY_SECONDS


def train(request: TrainRequest, progress: Progress) -> tuple[Training, int | None]:
    """Run or resume a training. Return its result, and the signal that interrupted it, if any."""
    started = time.monotonic()
    progress.stage("Checking the inputs")
    memory = limits.resolve(request.memory)
    trainer = preflight.trainer_for(request.source, progress)
    with scratch_folder() as scratch:
        inspection = preflight.inspect_source(
            request.source, trainer, scratch, progress, _MAX_SCAN_SECONDS
        )
        launch, memory = session.prepare_workers(trainer, inspection.generation, memory)
        findings = [*memory.findings, *preflight.findings_for_training(inspection, trainer)]
        # Drop the warning that the last steps go unsaved. It applies only to model_main_tf2.py.
        findings = [found for found in findings if found.kind is not FindingKind.UNSAVED_STEPS]
        steps = _planned_steps(request, inspection)
        folder = ModelFolder(request.model_dir)
        with folder.claim(), Pool(launch, memory.without_headroom(), folder.logs) as pool:
            record = TrainingRecord(folder, inspection, trainer.library(scratch).schema, steps)
            record.begin(findings, str(trainer))
            for finding in record.training.findings:
                progress.finding(finding)
            job = _job(request, inspection, record, scratch)
            loop = TrainingLoop(job, Runner(pool), record, request.patience, progress)
            loop.run(has_validation_set=bool(inspection.evaluation))
            _record_result(request, inspection, record, loop, time.monotonic() - started)
            record.finish(progress.finding)
    outcome, reason = loop.trained.ending
    if outcome is Outcome.INVALID and not loop.interrupted_by:
        message = f"the training cannot run: {reason}. Its log is {loop.runner.last_log}"
        raise InputError.of(message, request.source.pipeline)
    if outcome is Outcome.CRASHED and not loop.interrupted_by:
        raise TrainerError(f"the training crashed: {reason}. Its log is {loop.runner.last_log}")
    return record.training, loop.interrupted_by


def _planned_steps(request: TrainRequest, inspection: Inspection) -> int:
    """Return the step to train up to. Raise InputError if the options cannot be followed."""
    steps: int = request.steps or inspection.config.get(schedule.NUM_STEPS)
    if not steps:
        problem = "num_steps is not set, so the training has no end. Set it, or pass --steps"
    elif request.patience and request.eval_every == 0:
        problem = "--patience needs scores, which --eval-every 0 turns off. Leave out either one"
    elif (request.patience or request.eval_every) and not inspection.evaluation:
        reason = "".join(f" ({gap.message})" for gap in inspection.validation_problems[:1])
        problem = f"--patience and --eval-every need a validation set, and the config has none that is usable{reason}"
    else:
        return steps
    raise InputError.of(problem, request.source.pipeline)


def _job(
    request: TrainRequest, inspection: Inspection, record: TrainingRecord, scratch: Path
) -> messages.Train:
    """Build the worker's job for the whole training."""
    validation_images = 0.0
    if inspection.evaluation:
        scanned = inspection.evaluation.scanned.summary  # The scan may have read only a part.
        validation_images = scanned.records * scanned.total_bytes / max(scanned.record_bytes, 1)
    return messages.Train(
        str(record.config_path),
        str(record.folder.path),
        record.planned_steps,
        request.watch_every,
        explosion_factor(record.config, RESUMED_EXPLOSION_FACTOR),
        exchange_dir=str(scratch),
        resume_from=record.training.checkpoint,
        save_every_seconds=request.save_every_seconds,
        score_every=request.eval_every if inspection.evaluation else 0,
        validation_batches=validation_images / record.batch_size,
    )


def _record_result(
    request: TrainRequest,
    inspection: Inspection,
    record: TrainingRecord,
    loop: TrainingLoop,
    elapsed_seconds: float,
) -> None:
    """Put this run's outcome, its last score and its measurements in the record."""
    measured = loop.trained.measurement()
    outcome: str = measured.outcome
    reason = measured.reason
    evaluation_outcome, cause = loop.evaluated.ending
    if loop.interrupted_by:
        at_last_step = (record.training.checkpoint_step or 0) >= record.planned_steps
        if record.training.outcome == Outcome.OK and (at_last_step or loop.stopped_early):
            return  # An earlier run finished the training, and interrupting a rerun does not undo it.
        outcome = INTERRUPTED
    elif evaluation_outcome is not Outcome.OK:
        outcome = evaluation_outcome
        reason = f"the evaluation ended as {outcome}: {cause} (see {loop.runner.last_log})"
    last = record.score_of(record.training.checkpoint_step) if inspection.evaluation else None
    path = record.folder.path
    words: list[str | Path] = ["export-model", path, "--out", path / "export"]
    if inspection.evaluation:
        words = ["evaluate", path]
    if not record.owns_checkpoint:  # The folder's config is an earlier run's, or is missing.
        words += ["--pipeline", record.config_path]
    next_command = next_commands.command(words, request.source.python, request.memory)
    record.update(
        outcome=outcome,
        reason=reason,
        ap=last and last.ap,
        ap50=last and last.ap50,
        planned_steps=record.planned_steps,
        resumed_from_step=loop.resumed_from_step,
        stopped_early=loop.stopped_early,
        next_command=next_command if outcome == Outcome.OK else None,
    )
    if measured.steps or not record.start.checkpoint:
        record.update(
            peak_host_bytes=measured.peak_host_bytes,
            peak_gpu_bytes=measured.peak_gpu_bytes,
            images_per_second=measured.images_per_second,
            scoring_seconds=loop.scoring_seconds or None,
            elapsed_seconds=elapsed_seconds,
        )
