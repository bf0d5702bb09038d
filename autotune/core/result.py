"""What a search concluded."""

from dataclasses import dataclass
from enum import StrEnum

from autotune.core.finding import Finding
from autotune.core.trial import Trial


class Status(StrEnum):
    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"
    INFEASIBLE = "infeasible"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Change:
    setting: str
    before: str
    after: str
    reason: str


@dataclass(frozen=True)
class Gain:
    """The winner's AP less the baseline's on a fresh seed, with its 95% interval."""

    ap: float
    low: float
    high: float


@dataclass(frozen=True)
class Plan:
    steps: int | None
    epochs: float | None
    hours: float | None


@dataclass(frozen=True)
class AugmentationCost:
    """What having an augmentation adds, from two probes that differed in it."""

    augmentations: tuple[str, ...]
    host_bytes: int
    time_share: float


@dataclass(frozen=True)
class MemoryUse:
    """Where the winner's host memory goes. The first three add up to its peak."""

    runtime_bytes: int
    model_bytes: int
    reader_bytes: int
    projected_bytes: int | None = None
    evaluation_bytes: int | None = None
    evaluation_fits_beside_training: bool | None = None


@dataclass(frozen=True)
class Machine:
    description: str
    trainer: str
    host_limit_bytes: int
    gpu_limit_bytes: int | None
    script: str = "model_main_tf2.py"  # the library's, whose loop confirms


@dataclass(frozen=True)
class Result:
    status: Status
    verdict: str
    budget_seconds: float
    elapsed_seconds: float
    seed: int
    machine: Machine
    baseline: Trial | None
    winner: Trial | None
    trials: tuple[Trial, ...]
    gain: Gain | None = None
    changes: tuple[Change, ...] = ()
    plan: Plan | None = None
    memory: MemoryUse | None = None
    augmentation_costs: tuple[AugmentationCost, ...] = ()
    findings: tuple[Finding, ...] = ()
    train_command: str | None = None
