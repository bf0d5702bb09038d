"""Explains a model folder, by putting its event files through the same analysis as a log."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.text import printable
from autotune.core.training import INTERRUPTED, UNFINISHED, Training
from autotune.core.trial import Outcome
from autotune.data import checkpoint
from autotune.diagnosis import event_files, phases
from autotune.diagnosis.event_files import History, Scalar
from autotune.diagnosis.explain import explain_run
from autotune.diagnosis.explanation import Evidence, Explanation, Line
from autotune.diagnosis.log_rules import DEFAULT_FIXES, Cause
from autotune.diagnosis.log_scan import Run
from autotune.diagnosis.model_config import ModelConfig, config_in
from autotune.diagnosis.trends import METRICS

_SEE_THE_LOG = "Event files do not record errors or kills, so if the run died, give `autotune explain` its log."
_RMSPROP_DECAY = "In TF2, `decay` in rms_prop_optimizer divides the learning rate by (1 + decay x step), which the logged learning rate does not show. Set `decay: 0`."


@dataclass(frozen=True)
class RecordedRun:
    """Holds what a model folder says about its training."""

    folder: Path
    history: History
    config: ModelConfig


def model_folder_of(path: Path) -> Path:
    """Return the model folder, given that folder, its train/ folder, or one of its event files."""
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    if folder.name == "train" and not (folder / "train").is_dir() and not config_in(folder).text:
        return folder.parent
    return folder


def read_folder(path: Path) -> RecordedRun:
    """Read a model folder, its train/ folder, or a single event file."""
    folder = model_folder_of(path)
    files = event_files.files_in(folder) if path.is_dir() else [path]
    return RecordedRun(folder, event_files.read_history(files, folder), config_in(folder))


def explain_path(path: Path, training: Training | None) -> Explanation:
    """Explain a model folder or an event file. `training` is the folder's training.json, if any."""
    if path.is_dir() and not (training or event_files.files_in(path)):
        inner = next(filter(event_files.files_in, sorted(path.iterdir())), None)
        example = f", such as {inner}" if inner else ""
        message = f"this folder holds no event files. Give the --model_dir of a training{example}, or its log"
        raise InputError.of(message, path)
    return explain_recorded(read_folder(path), training)


def explain_recorded(recorded: RecordedRun, training: Training | None = None) -> Explanation:
    """Explain a model folder that `read_folder` has read."""
    history, run = recorded.history, _run_of(recorded, training)
    found = explain_run(run)
    if training and training.outcome not in (Outcome.OK, INTERRUPTED, UNFINISHED):
        cause = next((cause for cause in Cause if cause == training.outcome), Cause.UNKNOWN)
        meaning = f"`autotune train` stopped with the outcome {training.outcome}: {(training.reason or '').rstrip('.')}."
        fix = _SEE_THE_LOG if cause is Cause.UNKNOWN else DEFAULT_FIXES[cause]
        found = replace(found, cause=cause, meaning=meaning, fix=fix, evidence=())
    elif not run.figures.progressed and run.interrupted:
        found = replace(found, meaning="The run was interrupted before its first step.", fix="")
    elif not run.figures.progressed:
        found = replace(found, meaning=phases.STALLED[phases.Phase.BUILDING], fix=_SEE_THE_LOG)
    elif found.cause is Cause.UNKNOWN and found.fix:
        found = replace(found, fix=_SEE_THE_LOG)
    notes = [
        f"The event file {printable(path.name)} is cut off or damaged, as when a run is killed or the disk fills while it writes. It was read up to that point."
        for path in history.cut_off
    ]
    if found.cause is Cause.NOT_LEARNING and _decay_lowers_learning_rate(recorded):
        notes.append(_RMSPROP_DECAY)
    if run.figures.progressed and not run.figures.scored:
        notes.append("No evaluation was recorded, so the AP is not known.")
    return replace(
        found,
        evidence=tuple(Evidence(None, item.text, step=item.line) for item in found.evidence),
        notes=(*found.notes, *notes),
        runs=max(history.runs, 1),
    )


def _run_of(recorded: RecordedRun, training: Training | None) -> Run:
    """Return the Run that scanning the training's log would give, with steps as line numbers."""
    history = recorded.history
    # The config's num_steps may have been overridden by --num_train_steps, which nothing records.
    run = Run(knows_its_length=bool(training or history.cut_off))
    figures = run.figures
    for step, report in sorted(history.steps.items()):
        figures.add("step", step, (step, b"the last recorded step"))
        for scalar in (report[name] for name in event_files.TAGS if name in report):
            if scalar.name != "steps_per_second":
                figures.add(scalar.name, scalar.value, _line(scalar))
            elif scalar.value > 0:
                figures.add("step_seconds", 1 / scalar.value, _line(scalar))
    evaluations = history.evaluations.values()
    scores = [report[name] for report in evaluations for name in METRICS if name in report]
    figures.planned_steps = recorded.config.number("train_config.num_steps")
    # TF1 saves a checkpoint at its last step, but writes no summary there.
    saved = re.search(r"model\.ckpt-(\d+)$", checkpoint.latest_in(recorded.folder) or "")
    reached = int(saved[1]) if saved else 0
    if training:  # `autotune train` keeps its scores in training.json.
        scores += [Scalar(0, score.step, "ap", "AP", score.ap) for score in training.scores]
        reached = max(reached, training.steps or 0)
        planned = training.steps if training.stopped_early else training.planned_steps
        figures.planned_steps, run.interrupted = planned or 0, training.outcome == INTERRUPTED
    if reached > figures.step:
        figures.add("step", reached, (reached, b"the last recorded step"))
    # TF2 saves a checkpoint before the first step, and its score says nothing of the training.
    for score in (score for score in scores if score.step):
        figures.add("evaluated_step", score.step, _line(score))
        figures.add(score.name, score.value, _line(score))
    return run


def _line(scalar: Scalar) -> Line:
    return scalar.step, f"{scalar.tag} = {scalar.value:.4g}".encode()


def _decay_lowers_learning_rate(recorded: RecordedRun) -> bool:
    """Return whether this is TF2's RMSProp with a `decay`, which is 0.9 unless the config sets it."""
    config = recorded.config
    is_set = "train_config.optimizer.rms_prop_optimizer.decay" in config.values
    decays = not is_set or config.number("rms_prop_optimizer.decay") > 0
    return config.optimizer == "rmsprop" and decays and (recorded.folder / "train").is_dir()
