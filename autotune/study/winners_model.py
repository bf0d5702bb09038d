"""Writes a search's model folder, which holds the winner's training so far."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core.errors import InputError
from autotune.core.result import Model, Result
from autotune.core.training import INTERRUPTED, CurvePoint, StepScore, Training
from autotune.core.trial import Outcome
from autotune.data import checkpoint
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.rate_curve import RateCurve
from autotune.search.contender import Contender
from autotune.store.model_folder import ModelFolder
from autotune.store.outputs import Outputs
from autotune.store.run_folder import RunFolder
from autotune.training import record, resuming

# This file records the winning trial, and how far the search had trained the model.
_SUMMARY = "logs/search.json"


def write(
    folder: RunFolder,
    result: Result,
    winner: Contender,
    config: Document,
    inspection: Inspection,
    is_scored_in_full: bool,
) -> None:
    """Write the folder `model`. If that holds the user's work, write `model-2` instead, and so on.

    A folder that holds a later step of the same training is kept too. That happens when a resumed
    search has lost its checkpoints, for example to the next nightly run, and has begun again.
    `is_scored_in_full` says whether the search scored the winner on the whole validation set.
    """
    if not (winner.checkpoint and result.winner):
        return
    outputs, steps = Outputs(folder.path), winner.length.steps
    step = min(winner.saved_step, steps or winner.saved_step)
    trials = {trial.number for trial in winner.trials}
    further = {m.path for trial, m in _models(folder) if trial in trials and m.step > step}
    if (current := read(folder, result)) and current.path in further:
        return
    summary = {
        "trial": result.winner.number,
        "step": step,
        "steps": steps or None,
        "finished": step == steps,
        "ap": winner.scores[-1].ap if winner.scores and winner.saved_step == winner.step else None,
    }
    with outputs.scratch() as scratch:
        folder.checkpoints.copy(winner.checkpoint, scratch / "model")
        model, label_map = ModelFolder(scratch / "model"), inspection.label_maps.get(TRAIN_READER)
        if summary["finished"]:  # best/ may hold averaged weights from before the last steps.
            shutil.rmtree(model.best, ignore_errors=True)
        model.adopt(config.text, label_map.source.text if label_map else None)
        has_box_scores = is_scored_in_full and not family.tasks(config) - {"boxes"}
        training = _training(model, winner, config, inspection, result, has_box_scores)
        name = next(
            n for n in _names() if outputs.may_write(n) and str(folder.path / n) not in further
        )
        model.save(ModelFolder(folder.path / name).with_own_paths(training))
        (model.path / _SUMMARY).write_text(json.dumps(summary) + "\n")
        outputs.move_in(model.path, name)


def read(folder: RunFolder, result: Result) -> Model | None:
    """Return the model that a search wrote for this result's winner, if it is still there."""
    winner = result.winner
    found = (model for trial, model in _models(folder) if winner and trial == winner.number)
    model = max(found, key=lambda model: (model.step, model.path), default=None)
    return model and _as_continued(model)


def _as_continued(model: Model) -> Model:
    """Return the model with any progress that `train` has made since the search wrote it."""
    try:
        training = None if model.finished else ModelFolder(Path(model.path)).training()
    except InputError:
        return model
    if not training or (step := training.checkpoint_step or 0) <= model.step:
        return model
    return replace(model, step=step, finished=0 < (model.steps or 0) <= step, ap=training.best_ap)


def _models(folder: RunFolder) -> Iterator[tuple[int, Model]]:
    """Yield each model that a search wrote in this run, with the number of its winning trial."""
    for path in (folder.path / "model", *folder.path.glob("model-[0-9]*")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            summary = json.loads((path / _SUMMARY).read_bytes())
            yield summary.pop("trial"), Model(str(path), **summary)


def folder_to_train_in(folder: RunFolder, result: Result) -> Path:
    """Return the model folder to train the tuned config in: the winner's, or an unused one."""
    # A folder that the search wrote for an earlier winner belongs to another config.
    usable = (name for name in _names() if not Outputs(folder.path).wrote(f"{name}/{_SUMMARY}"))
    return Path(result.model.path) if result.model else folder.path / next(usable)


def _names() -> Iterator[str]:
    return itertools.chain(["model"], (f"model-{number}" for number in itertools.count(2)))


def _training(
    model: ModelFolder,
    winner: Contender,
    config: Document,
    inspection: Inspection,
    result: Result,
    has_box_scores: bool,
) -> Training:
    """Return the training.json that `train` would have written, and fill best/ as it would have."""
    batch_size, step, steps = winner.candidate.batch_size, winner.saved_step, winner.length.steps
    scores = [
        StepScore(score.images // batch_size, score.ap, score.ap50) for score in winner.scores
    ]
    scores = [score for score in scores if has_box_scores and score.step <= step]
    latest = checkpoint.latest_in(model.path)
    best_step, best = model.kept_best() or (None, None)
    best_score = next((score for score in scores if score.step == best_step), None)
    last_score = next((score for score in scores if score.step == step and not best), None)
    if last_score and latest:  # `train` deletes old checkpoints, so best/ needs its own copy.
        best, best_step, best_score = model.copy_as_best(latest, step), step, last_score
    if best:  # `train` updates best/checkpoint only if that was written through `model`.
        (model.best / "checkpoint").unlink(missing_ok=True)
        model.replace_best(best, None)
    trained = (trial.measured for trial in winner.trials if trial.measured.checkpoint)
    losses = {at: loss for measured in trained for at, loss in measured.loss_curve if at <= step}
    rates, stride = RateCurve(config, inspection.generation), len(losses) // record.CURVE_POINTS + 1
    is_finished = 0 < steps <= step
    return Training(
        outcome=Outcome.OK if is_finished else INTERRUPTED,
        reason=None if is_finished else "the search's budget ended",
        steps=step,
        checkpoint=latest,
        checkpoint_step=step,
        planned_steps=steps or None,
        ap=last_score.ap if last_score else None,
        ap50=last_score.ap50 if last_score else None,
        trainer=result.machine.trainer,
        scores=tuple(scores),
        best_step=best_step,
        best_ap=best_score.ap if best_score else None,
        best_checkpoint=best,
        settings=record.settings_of(config),
        held_out_digest=record.validation_digest(inspection),
        curve=tuple(
            CurvePoint(at, losses[at], rates.at(at), None) for at in sorted(losses)[::stride]
        ),
        train_digest=resuming.train_digest(inspection),
    )
