"""The result of a search. Its fields are the keys of result.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from autotune.core.candidate import Candidate
from autotune.core.finding import Finding
from autotune.core.trial import Trial


class Status(StrEnum):
    """How a search ended. A confirmed config has run in the Object Detection API's training loop."""

    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"
    INFEASIBLE = "infeasible"
    INTERRUPTED = "interrupted"


class Objective(StrEnum):
    """What a search maximises."""

    ACCURACY = "accuracy"
    THROUGHPUT = "throughput"


class Basis(StrEnum):
    """Says what a change to the user's config is based on."""

    MEASURED = "measured"  # A probe's score, speed or memory use called for the change.
    RULE = "rule"  # The config contradicted itself, its data or the user's options.
    PRIOR = "prior"  # The change helped in trainings on other data, and no probe contradicts that.


class HistoryOutcome(StrEnum):
    """Whether a nightly run kept or replaced the previous best, or was its study's first run."""

    FIRST = "first"
    KEPT = "kept"
    REPLACED = "replaced"


@dataclass(frozen=True)
class PreviousBest:
    """The winner of a nightly study's earlier runs."""

    candidate: Candidate
    reasons: Mapping[str, str]  # why each setting differs from the user's config
    objective: Objective
    since: str  # the date on which it first won
    priors: tuple[str, ...] = ()  # the settings whose basis is `Basis.PRIOR`
    # The user's settings when this record was saved, so that a later run can see what they edited.
    users_settings: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Succession:
    """What happened to a nightly study's previous best, and how many earlier trials were reused."""

    decision: HistoryOutcome
    reason: str
    earlier_trials: int


@dataclass(frozen=True)
class Fingerprint:
    """Identifies the conditions of a run. `data` and `model` are digests of files' contents."""

    data: str
    model: str
    trainer: str
    machine: str

    def differences(self, other: "Fingerprint") -> list[str]:
        parts = (part for part, value in vars(self).items() if value != getattr(other, part))
        return [part for part in parts if part != "data" or not same_digest(self.data, other.data)]


def same_digest(one: str, other: str) -> bool:
    """Return whether two digests of records agree. Either may lack the checksum at its end."""
    return one.startswith(other) or other.startswith(one)


@dataclass(frozen=True)
class Change:
    """One difference between the user's config and the emitted config."""

    setting: str
    before: str
    after: str
    reason: str
    basis: Basis | None = None  # None in runs that did not store it


class Obstacle(StrEnum):
    """What kept a candidate from being chosen."""

    WITHIN_NOISE = "within_noise"
    TOO_SLOW = "too_slow"  # It breaks the latency limit.
    NOT_ALLOWED = "not_allowed"  # It breaks the user's bounds or the memory limit.
    FAILED = "failed"  # It diverged or ran out of memory in a later trial.
    NOT_CONFIRMED = "not_confirmed"


@dataclass(frozen=True)
class NotChosen:
    """Why a candidate that looks better than the winner was not emitted."""

    trial: int  # the number of one of the candidate's trials
    kind: Obstacle
    reason: str  # completes the sentence "Not chosen: ..."


@dataclass(frozen=True)
class Gain:
    """The winner's AP minus the baseline's at their last comparable scores, with a 95% interval."""

    ap: float
    low: float
    high: float
    seeds: tuple[int, int] = (1, 1)  # how many seeds the winner and the baseline were trained with
    fraction: float | None = None  # the larger `Score.fraction` of the two scores


@dataclass(frozen=True)
class Model:
    """The model folder with the winner's training so far. `ap` is the best checkpoint's AP."""

    path: str
    step: int  # the step that the training has reached
    steps: int | None  # the length of the whole training
    finished: bool
    ap: float | None


@dataclass(frozen=True)
class Plan:
    """The length of the training that the emitted config describes."""

    steps: int | None
    epochs: float | None
    hours: float | None


@dataclass(frozen=True)
class AugmentationCost:
    """The memory and time that augmentations add, measured by probes with and without them."""

    augmentations: tuple[str, ...]
    host_bytes: int
    time_share: float  # 0.1 means that training takes 10% longer


@dataclass(frozen=True)
class MemoryUse:
    """Where the winner's host memory goes. The first three fields add up to its peak."""

    runtime_bytes: int  # TensorFlow itself
    model_bytes: int  # the weights and activations
    reader_bytes: int  # the input pipeline's buffers
    projected_bytes: int | None = None  # at the last step, if memory use keeps growing
    evaluation_bytes: int | None = None
    evaluation_fits_beside_training: bool | None = None


@dataclass(frozen=True)
class Machine:
    """The hardware, trainer and memory limits that a result holds for."""

    description: str
    trainer: str
    host_limit_bytes: int
    gpu_limit_bytes: int | None
    script: str = "model_main_tf2.py"  # the training script whose loop confirmed the config


@dataclass(frozen=True)
class Result:
    """What a search concluded. `baseline` is the trial of the user's own config."""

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
    objective: Objective = Objective.ACCURACY
    search_command: str | None = None
    started_at: str | None = None  # ISO 8601, in UTC
    fingerprint: Fingerprint | None = None
    succession: Succession | None = None
    stable_config: str | None = None  # where this run wrote a nightly study's config, if it did
    not_chosen: tuple[NotChosen, ...] = ()
    model: Model | None = None
    next_command: str | None = None
    latency_seconds: float | None = None  # the winner's inference time on one CPU thread
    max_latency_seconds: float | None = None

    def peak_bytes(self, trial: Trial) -> int | None:
        """Return a trial's peak GPU memory, or its peak host memory on a machine with no GPU."""
        measured = trial.measured
        return measured.peak_gpu_bytes if self.machine.gpu_limit_bytes else measured.peak_host_bytes
