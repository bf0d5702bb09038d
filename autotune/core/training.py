"""What a training came to. It is also its folder's training.json."""

from dataclasses import dataclass

from autotune.core.finding import Finding

INTERRUPTED = "interrupted"
UNFINISHED = "unfinished"  # it is running, or was killed


@dataclass(frozen=True)
class StepScore:
    """COCO's box AP on the held-out set."""

    step: int
    ap: float
    ap50: float


@dataclass(frozen=True)
class CurvePoint:
    """`loss` is the mean of those seen since the point before, and None if it was not finite."""

    step: int
    loss: float | None
    learning_rate: float
    host_bytes: int | None


@dataclass(frozen=True)
class Training:
    """`outcome` is a trial's, "interrupted" or "unfinished".

    `checkpoint` is the last good one, and `ap` its score. `scores`, `curve` and the best checkpoint
    cover every run in the folder, and the measurements the last run that trained.
    """

    outcome: str = UNFINISHED
    reason: str | None = None
    steps: int | None = None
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
    stopped_early: bool = False
    planned_steps: int | None = None
    checkpoint_step: int | None = None
    scoring_seconds: float | None = None
    elapsed_seconds: float | None = None
    settings: str = ""
    held_out_digest: str | None = None
    report: str | None = None
    next_command: str | None = None
    curve: tuple[CurvePoint, ...] = ()

    def __repr__(self) -> str:
        return (
            f"Training(outcome={str(self.outcome)!r}, steps={self.steps}, ap={self.ap}, "
            f"best_step={self.best_step}, best_ap={self.best_ap}, checkpoint={self.checkpoint!r})"
        )
