"""Keeps a model folder's training.json up to date as it trains, so that a kill loses nothing."""

import hashlib
import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from autotune.check.inspected import Inspection
from autotune.core import interrupts
from autotune.core.finding import Finding, Severity
from autotune.core.training import UNFINISHED, CurvePoint, StepScore, Training
from autotune.core.trial import Outcome
from autotune.core.units import MIB
from autotune.data import checkpoint
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER
from autotune.pipeline.rate_curve import RateCurve
from autotune.pipeline.schema import Schema
from autotune.prepare import preflight
from autotune.store.model_folder import ModelFolder
from autotune.store.outputs import digest, file_digest
from autotune.training import resuming

CURVE_POINTS = 200


class TrainingRecord:
    """Tracks one run of `train` in a model folder.

    The folder keeps the config and the outcome of the run that trained its latest checkpoint. So a
    resumed run replaces them only when it saves a checkpoint of its own.
    """

    def __init__(
        self, folder: ModelFolder, inspection: Inspection, schema: Schema, planned_steps: int
    ) -> None:
        self.folder, self.planned_steps = folder, planned_steps
        self.config = preflight.runnable(inspection, folder.path)
        self.batch_size: int = self.config.get(BATCH_SIZE)
        self.learning_rates = RateCurve(self.config, inspection.generation)
        self._label_map = inspection.label_maps.get(TRAIN_READER)
        self._validation_digest = validation_digest(inspection)
        self.start = resuming.start_in(folder, self.config, inspection, schema)
        self.training = _inherited(folder.training(), self.start.checkpoint)
        self.start.require_something_to_train(self.training.checkpoint_step, planned_steps, folder)
        self.config_path = folder.add_config(self.config.text)
        self.owns_checkpoint = False  # True once this run starts afresh or saves a checkpoint.
        self._losses: list[float] = []

    def update(self, **changes: Any) -> None:
        self.training = replace(self.training, **changes)

    def save(self, **changes: Any) -> None:
        self.update(**changes)
        self.folder.save(self.training)

    def begin(self, findings: list[Finding], trainer: str) -> None:
        """Record the findings, and drop earlier scores if the validation set or scoring has changed."""
        findings, earlier = [*findings, *self.start.findings], self.training
        held_out = self._validation_digest or earlier.held_out_digest
        same_records = (held_out or "").startswith(earlier.held_out_digest or "")
        scoring = resuming.scoring_digest(self.config)
        same_scoring = (earlier.scoring_digest or self.start.scoring_digest) in (scoring, None)
        if earlier.scores and not (same_records and same_scoring):
            what = "post-processing or use_moving_averages" if same_records else "validation set"
            message = f"the {what} has changed, so the earlier scores are dropped, and the best checkpoint is scored again"
            findings.append(Finding(Severity.WARNING, message, str(self.folder.path)))
            self.update(scores=(), best_ap=None, ap=None, ap50=None)
        if (
            self._validation_digest
            and not earlier.best_checkpoint
            and (kept := self.folder.kept_best())
        ):
            self.update(best_step=kept[0], best_checkpoint=kept[1])  # It will be scored again.
        self.update(findings=tuple(findings), trainer=trainer)
        self.update(held_out_digest=held_out, scoring_digest=scoring)
        if not self.start.checkpoint:
            self.save_checkpoint(None, None)

    def resume(self, step: int) -> None:
        """Go back to this step. Later losses and scores are dropped, except for the best score."""
        best_step = self.training.best_step
        self.update(
            steps=step,
            checkpoint_step=step,
            settings=self.training.settings or settings_of(self.config),
            curve=tuple(point for point in self.training.curve if point.step <= step),
            scores=tuple(s for s in self.training.scores if s.step <= step or s.step == best_step),
        )

    def save_checkpoint(self, prefix: str | None, step: int | None) -> None:
        """Record this run's latest checkpoint. The first call also records its config and label map."""
        if not self.owns_checkpoint:
            self.owns_checkpoint = True
            self.folder.adopt(
                self.config.text, self._label_map.source.text if self._label_map else None
            )
            self.update(
                outcome=UNFINISHED,
                reason=None,
                ap=None,
                ap50=None,
                stopped_early=False,
                resumed_from_step=self.training.checkpoint_step,
                planned_steps=self.planned_steps,
                settings=settings_of(self.config),
                train_digest=self.start.train_digest,
            )
            if not self._validation_digest:  # With no scores to go by, the latest weights are used.
                self.update(best_step=None, best_ap=None, best_checkpoint=None)
                self.folder.outputs.remove("best/checkpoint")
        self.save(checkpoint=prefix, checkpoint_step=step)

    def finish(self, warn: Callable[[Finding], None]) -> None:
        """Save the record and the report, unless a resumed run ended early without a checkpoint."""
        if self.owns_checkpoint or self.training.outcome == Outcome.OK:
            self.save()
            # Plotting is slow to import, and the first line of progress would wait for it.
            from autotune.report.training import write_report

            self.save(report=write_report(self.folder, self.training, warn))

    def add_loss(self, step: int, loss: float, host_bytes: int) -> None:
        """Add a step's loss to the curve, which has about CURVE_POINTS points, each a mean loss."""
        self._losses.append(loss)
        curve, last_step = self.training.curve, self.planned_steps
        is_due = not curve or step >= min(curve[-1].step + last_step / CURVE_POINTS, last_step)
        mean = statistics.fmean(self._losses) if math.isfinite(loss) else None
        if is_due or mean is None:
            curve += (CurvePoint(step, mean, self.learning_rates.at(step), host_bytes or None),)
            self._losses.clear()
        self.update(steps=step, curve=curve)

    def score_of(self, step: int | None) -> StepScore | None:
        return next((score for score in self.training.scores if score.step == step), None)

    def add_score(self, score: StepScore, prefix: str) -> None:
        """Record a checkpoint's score, and copy the checkpoint to best/ if it is the best."""
        before = self.training
        by_step = {known.step: known for known in (*before.scores, score)}
        self.update(scores=tuple(by_step[step] for step in sorted(by_step)))
        if before.best_ap is not None and score.ap <= before.best_ap:
            self.save()
            return
        # To be safe against a kill: copy the checkpoint, record the copy, then delete the old best.
        with interrupts.deferred():
            is_copied = prefix == before.best_checkpoint
            copy = prefix if is_copied else self.folder.copy_as_best(prefix, score.step)
            self.save(best_step=score.step, best_ap=score.ap, best_checkpoint=copy)
            self.folder.replace_best(copy, before.best_checkpoint)

    def scores_on_plateau(self) -> int:
        """Count the scores since the best, except in warm-up or before a large learning rate drop."""
        return sum(
            score.step > (self.training.best_step or 0)
            and self.learning_rates.has_settled(score.step, self.planned_steps)
            for score in self.training.scores
        )


def _inherited(earlier: Training | None, latest: str | None) -> Training:
    """Return what still holds of the folder's earlier record, given its latest checkpoint."""
    if not (latest and earlier):
        return Training(checkpoint=latest)
    if earlier.checkpoint != latest:
        earlier = replace(earlier, checkpoint=latest, checkpoint_step=None, stopped_early=False)
    best = earlier.best_checkpoint
    if best and not checkpoint.read_checkpoint(best).has_data:
        return replace(earlier, best_step=None, best_ap=None, best_checkpoint=None)
    return earlier


def validation_digest(inspection: Inspection) -> str | None:
    """Hash the validation files. training.json stores the hash, so its format must not change.

    Older autotune stored only the hash's first half, which covers each file's size and first MiB.
    """
    if not inspection.evaluation:
        return None
    starts, contents = hashlib.sha256(), ""
    for path in inspection.evaluation.files:
        with path.open("rb") as file:
            starts.update(b"%d:" % path.stat().st_size + file.read(MIB))
        contents += file_digest(path)
    return starts.hexdigest()[:16] + digest(contents.encode())


def settings_of(config: Document) -> str:
    """Describe a config in one line: its feature extractor, size, batch and optimizer."""
    learning_rate = schedule.peak_rate(config, schedule.known_schedule(config))
    height, width = family.size_of(config)
    facts = [
        family.extractor_type(config),
        f"{height}x{width}" if height else "",
        f"batch {config.get(BATCH_SIZE)}",
        f"{schedule.optimizer_of(config)} {learning_rate:g}",
    ]
    return ", ".join(filter(None, facts))
