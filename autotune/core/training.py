"""Defines the result of a training, which a model folder stores as training.json."""

from dataclasses import dataclass

from autotune.core.finding import Finding

INTERRUPTED = "interrupted"
UNFINISHED = "unfinished"  # The training is still running, or was killed.


@dataclass(frozen=True)
class StepScore:
    """Holds one checkpoint's COCO box AP on the validation set."""

    step: int
    ap: float
    ap50: float | None


@dataclass(frozen=True)
class CurvePoint:
    """Holds one point of the training curves."""

    step: int
    loss: float | None  # the mean since the previous point, or None if it was not finite
    learning_rate: float | None
    host_bytes: int | None


@dataclass(frozen=True)
class Training:
    """Describes how a training ended, and how well its checkpoints score.

    `checkpoint` is the last good checkpoint, and `ap` is its score. `scores`, `curve` and the best
    checkpoint cover every run in the folder. Memory and speed are those of the last run that trained.
    """

    outcome: str = UNFINISHED  # a trial's Outcome, INTERRUPTED or UNFINISHED
    reason: str | None = None  # why it failed
    steps: int | None = None  # the last step that it trained
    resumed_from_step: int | None = None
    checkpoint: str | None = None
    ap: float | None = None
    ap50: float | None = None
    peak_host_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    images_per_second: float | None = None
    trainer: str = ""
    findings: tuple[Finding, ...] = ()
    scores: tuple[StepScore, ...] = ()
    best_step: int | None = None
    best_ap: float | None = None
    best_checkpoint: str | None = None
    stopped_early: bool = False  # whether --patience stopped the training
    planned_steps: int | None = None
    checkpoint_step: int | None = None
    scoring_seconds: float | None = None
    elapsed_seconds: float | None = None
    settings: str = ""  # one line that describes the config
    held_out_digest: str | None = None  # identifies the validation records
    report: str | None = None  # the path of report.html
    next_command: str | None = None
    curve: tuple[CurvePoint, ...] = ()
    train_digest: str | None = None  # identifies the records that trained `checkpoint`
    scoring_digest: str | None = None  # identifies the settings that `scores` depend on

    def __repr__(self) -> str:
        return (
            f"Training(outcome={str(self.outcome)!r}, steps={self.steps}, ap={self.ap}, "
            f"best_step={self.best_step}, best_ap={self.best_ap}, checkpoint={self.checkpoint!r})"
        )
