"""Describes a training that the Object Detection API's own scripts ran, from its event files."""

import math
import statistics
from pathlib import Path
from typing import NamedTuple

from autotune.core.training import UNFINISHED, CurvePoint, StepScore, Training
from autotune.core.trial import Outcome
from autotune.data import checkpoint
from autotune.diagnosis.event_files import Report
from autotune.diagnosis.log_rules import Cause
from autotune.diagnosis.model_folder import explain_recorded, read_folder
from autotune.training.record import CURVE_POINTS


class DescribedTraining(NamedTuple):
    """Holds a training as training.json would, with `explain`'s verdict and the config's text."""

    training: Training
    verdict: list[str]
    config: str


def read_manual_run(path: Path) -> DescribedTraining:
    """Read a model folder that has event files but no training.json."""
    recorded = read_folder(path)
    history, config, explanation = recorded.history, recorded.config, explain_recorded(recorded)
    evaluations = sorted(history.evaluations.items())
    is_coco = not evaluations or any("ap" in report for _, report in evaluations)
    scores = tuple(
        StepScore(step, ap, _value(report, "ap50"))
        for step, report in evaluations
        if (ap := _value(report, "ap" if is_coco else "pascal_ap")) is not None
    )
    reports = [(step, report) for step, report in sorted(history.steps.items()) if "loss" in report]
    stride = math.ceil(len(reports) / CURVE_POINTS) or 1
    curve = tuple(
        CurvePoint(step, _value(report, "loss"), _value(report, "learning_rate"), None)
        for step, report in reversed(reports[::-stride])  # This always keeps the last step.
    )
    speeds = list(
        filter(None, (_value(report, "steps_per_second") for report in history.steps.values()))
    )
    batch_size = config.number("train_config.batch_size")
    outcome = Outcome.OK if explanation.finished else UNFINISHED
    training = Training(
        outcome=Outcome.DIVERGED if explanation.cause is Cause.DIVERGED else outcome,
        reason=None if explanation.cause is Cause.UNKNOWN else explanation.meaning,
        steps=max([*history.steps, *history.evaluations], default=None),
        planned_steps=int(config.number("train_config.num_steps")) or None,
        checkpoint=checkpoint.latest_in(recorded.folder),
        ap=scores[-1].ap if scores else None,
        ap50=scores[-1].ap50 if scores else None,
        images_per_second=statistics.median(speeds) * batch_size if speeds and batch_size else None,
        trainer="the Object Detection API's own script",
        scores=scores,
        best_step=explanation.best_step,
        best_ap=explanation.best_ap,
        settings=", ".join(filter(None, (config.settings, "" if is_coco else "AP at IoU 0.5"))),
        curve=curve,
    )
    return DescribedTraining(training, [explanation.advice, *explanation.best_lines], config.text)


def _value(report: Report, name: str) -> float | None:
    """Return a value, unless it is missing, not finite, or the -1 that marks an undefined AP."""
    return report[name].value if name in report and 0 <= report[name].value < math.inf else None
