"""Turns a suggestion into the job that a worker runs. A job's files are in its trial's folder."""

import glob
import math
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core.trial import EXPLOSION_FACTOR, RESUMED_EXPLOSION_FACTOR, Stage, Suggestion
from autotune.costs.reader import ReaderModel
from autotune.data import checkpoint
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER
from autotune.pipeline.rate_curve import RateCurve
from autotune.runtime.outcomes import explosion_factor
from autotune.space.problem import Problem
from autotune.worker import messages

CONFIG, DETECTIONS, RESUMED, SAVED = "pipeline.config", "detections.npz", "resumed", "saved"

_WARMUP_STEPS = 30  # An unscored trial reaches its peak learning rate in this many steps.
_SAVING_SECONDS = 4.0  # reserved at the end of a confirmation, to save its checkpoint
_CALL_SECONDS = 0.5  # the target duration of one call of `train_loop`'s multi-step function
_EVALUATING_SECONDS = 5.0
_MAX_EVALUATED_IMAGES = 32


@dataclass(frozen=True)
class TrialInputs:
    """The user's config, prepared for confirmations and probes, and the data that trials need."""

    confirmation_config: Document  # with paths that work from any folder
    probe_config: Document  # the same, but reading the validation records that probes score
    reader: ReaderModel  # predicts the memory use of the training input pipeline
    worst_records: Path  # a TFRecord file of the training records that need the most memory
    probe_records: int  # the number of records that probes train on
    validation_records: int
    scored_images: int  # the number of validation records that a probe is scored on
    scratch: Path
    holds_out: bool  # whether the validation records were split off the training records

    def detections(self, checkpoint_name: str) -> Path:
        """Return the file with the detections of the probe that saved this checkpoint."""
        return self.scratch / f"detections-{checkpoint_name}.npz"


def probe(
    suggestion: Suggestion, config: Document, folder: Path, inputs: TrialInputs, problem: Problem
) -> messages.Probe:
    """Return a probe's job. A scored probe follows the config's own learning-rate schedule."""
    candidate, first_step = suggestion.candidate, suggestion.first_step or 0
    warmup = max(1, min(_WARMUP_STEPS, (suggestion.until_step - first_step) // 2))
    measures_memory = suggestion.stage is Stage.FIT
    job = messages.Probe(
        str(folder / CONFIG),
        suggestion.seed,
        [candidate.learning_rate * (step + 1) / warmup for step in range(warmup)],
        candidate.epsilon,
        suggestion.until_step,
        explosion_factor(config),
        max_train_seconds=suggestion.train_seconds,
        first_step=first_step,
        resume_from=checkpoint.latest_in(folder / RESUMED),
        worst_case=_worst_case(suggestion, inputs) if measures_memory else None,
        times_input=measures_memory and suggestion.exclusive,
    )
    scored = replace(job, detections_path=str(folder / DETECTIONS))
    if suggestion.stage is Stage.LATENCY:
        return replace(scored, final_step=0, validation_images=1)
    if not suggestion.rung:
        return job
    curve = RateCurve(config, problem.generation)
    return replace(
        scored,
        learning_rates=[curve.at(step) for step in range(first_step, suggestion.until_step)],
        explosion_factor=_explosion_factor(suggestion, config),
        max_train_seconds=math.inf,
        first_record=first_record(config, first_step, inputs.probe_records),
        stop_at=time.time() + suggestion.train_seconds,
        earlier_average=checkpoint.latest_in(folder / RESUMED / "best"),
        save_to=str(folder / SAVED),
        final_step=suggestion.length.steps,
        validation_images=inputs.scored_images,
    )


def first_record(config: Document, step: int, records: int) -> int | None:
    """Return how far an unbroken training has read into its records after `step` steps.

    Files are often sorted by class or by video, so candidates are comparable only if they read the
    same stretch. Return None if the shuffle buffer mixes all the records, as any stretch then does.
    """
    reader = config.get(TRAIN_READER)
    if reader.shuffle and records <= reader.shuffle_buffer_size:
        return None
    return int(step * config.get(BATCH_SIZE) * max(reader.sample_1_of_n_examples, 1)) % records


def confirmation(
    suggestion: Suggestion, config: Document, folder: Path, inputs: TrialInputs
) -> messages.Train:
    """Return the job that starts or resumes a training in the Object Detection API's own loop."""
    first_step = suggestion.first_step or 0
    # To confirm a finished training, run a few extra steps and discard them.
    last_step = suggestion.until_step if is_finished(suggestion) else suggestion.length.steps or 1e6
    per_call = min(100, max(2, int(_CALL_SECONDS * _steps_per_second(suggestion))))
    calls = math.ceil((last_step - first_step) / per_call)
    return messages.Train(
        config_path=str(folder / CONFIG),
        model_dir=str(folder / RESUMED),
        steps=first_step + per_call * max(calls, 2),  # the first call cannot be timed
        max_steps_per_call=per_call,
        explosion_factor=_explosion_factor(suggestion, config),
        max_train_seconds=suggestion.train_seconds,
        stop_at=time.time() + suggestion.max_seconds - _SAVING_SECONDS,
        worst_case=_worst_case(suggestion, inputs),
    )


def evaluation(suggestion: Suggestion, folder: Path, inputs: TrialInputs) -> messages.Evaluate:
    """Return the job that evaluates a few images, to measure the memory that evaluation takes."""
    images_per_second = _steps_per_second(suggestion) * suggestion.candidate.batch_size
    images = min(max(int(images_per_second * _EVALUATING_SECONDS), 2), _MAX_EVALUATED_IMAGES)
    every = max(1, inputs.validation_records // images)
    resumed = checkpoint.latest_in(folder / RESUMED)
    return messages.Evaluate(str(folder / CONFIG), str(folder / RESUMED), every, resumed)


def is_finished(suggestion: Suggestion) -> bool:
    """Return whether the training that a confirmation resumes has reached its last step."""
    return 0 < suggestion.length.steps <= (suggestion.first_step or 0)


def extract_checkpoint(prefix: str, model_dir: Path) -> Path:
    """Move this checkpoint and `model_dir`/best into a new model folder, and return it."""
    kept = model_dir.with_name("kept")
    kept.mkdir()
    (kept / "checkpoint").write_text(f'model_checkpoint_path: "{Path(prefix).name}"\n')
    for path in (*map(Path, glob.glob(f"{glob.escape(prefix)}.*")), *model_dir.glob("best")):
        shutil.move(path, kept)
    return kept


def _steps_per_second(suggestion: Suggestion) -> float:
    return (suggestion.until_step - (suggestion.first_step or 0)) / suggestion.train_seconds


def _explosion_factor(suggestion: Suggestion, config: Document) -> float:
    usual = RESUMED_EXPLOSION_FACTOR if suggestion.first_step else EXPLOSION_FACTOR
    return explosion_factor(config, usual)


def _worst_case(suggestion: Suggestion, inputs: TrialInputs) -> messages.WorstCase:
    reader, candidate = inputs.reader, suggestion.candidate
    spacing = reader.worst_spacing(candidate.buffers, candidate.shape)
    return messages.WorstCase(str(inputs.worst_records), len(reader.worst_records()), spacing)
