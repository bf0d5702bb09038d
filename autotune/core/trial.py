"""A trial is one uninterrupted stretch of training. These records say what to run and what it measured.

A probe is a trial in a reusable worker, which trains a candidate from one rung to the next. A
rung is a point at which candidates are scored and compared, given as a fraction of the time that
the final training may take (the time allowance). A confirmation is a trial of the emitted config in
the Object Detection API's own training loop. A rule corrects a known mistake in a config (see
check/contradictions.py). Anything that was not measured is None.
"""

from dataclasses import dataclass
from enum import StrEnum

from autotune.core.candidate import Candidate

# A loss this many times its starting value counts as divergence. On BCCD, healthy runs stay under
# 1.1 times their start, and a run that spiked to 20 times its start ended at an AP50 of 0.02.
EXPLOSION_FACTOR = 10.0
# A resumed training starts from a low loss, which a few hard batches can exceed many times over.
RESUMED_EXPLOSION_FACTOR = 10 * EXPLOSION_FACTOR


class Outcome(StrEnum):
    """How a trial ended."""

    OK = "ok"
    PRUNED = "pruned"  # only in runs stored by earlier releases
    HOST_OOM = "host_oom"
    GPU_OOM = "gpu_oom"
    DIVERGED = "diverged"
    TIMEOUT = "timeout"
    INVALID = "invalid"  # The trainer rejected the config or its data.
    CRASHED = "crashed"

    @property
    def out_of_memory(self) -> bool:
        return self in (Outcome.HOST_OOM, Outcome.GPU_OOM)

    @property
    def accidental(self) -> bool:
        """Whether the failure says little about the candidate, so that it deserves a second try."""
        return self in (Outcome.CRASHED, Outcome.TIMEOUT)


class Stage(StrEnum):
    """Why a trial was run."""

    FIT = "fit"  # to test whether a candidate fits in memory, and to measure its speed
    BASELINE = "baseline"  # to train the user's config as it is written
    PREVIOUS_BEST = "reigning"  # to train a nightly study's previous best
    RATE = "rate"  # to try another learning rate
    CHALLENGE = "challenge"  # to try any other candidate
    SPEED = "speed"  # to time a batch size
    LATENCY = "latency"  # to time inference on one CPU thread
    STRESS_TEST = "margin"  # to check that the peak learning rate does not diverge
    REPEAT = "repeat"  # to score another seed; only in runs stored by earlier releases
    CONFIRM = "confirm"  # to run a config in the Object Detection API's own training loop


@dataclass(frozen=True)
class TrainingLength:
    """The length of the training in an emitted config. With 0 steps, num_steps stays unset."""

    steps: int
    allowed_steps: int  # how many steps the time allowance buys. Rungs are fractions of this
    stretch: float = 1.0  # the factor on the step counts of the user's learning-rate schedule
    as_written: bool = False  # whether the user's schedule is kept, with no rule applied

    @property
    def last_step(self) -> int:
        """The step after which a search has nothing left to train."""
        return min(self.steps or self.allowed_steps, self.allowed_steps)


@dataclass(frozen=True)
class Score:
    """The validation AP after training on `images` images, as a mean over `seeds` seeds."""

    images: int
    ap: float
    ap50: float
    resampled_aps: tuple[float, ...] = ()  # bootstrap APs, from the same draws for every score
    seeds: int = 1
    fraction: float | None = None  # of the time allowance. At a rung it is 1, 1/2, 1/4 and so on


@dataclass(frozen=True)
class Suggestion:
    """A trial to run. It ends at `until_step`, or else after `train_seconds` of steps."""

    candidate: Candidate
    stage: Stage
    seed: int
    length: TrainingLength
    max_seconds: float  # The trial is killed after this long.
    until_step: int = 0
    train_seconds: float = 0.0
    first_step: int | None = None  # None if the trial only measures memory use or speed
    resume_from: str | None = None  # the name of the checkpoint of `first_step`
    rung: float | None = None  # the fraction of the time allowance at which the trial is scored
    earlier_scores: tuple[Score, ...] = ()
    evaluation_seconds: float = 0.0  # the time that a confirmation needs to run the evaluation too
    evaluates_beside: bool = False  # whether that evaluation fits in memory beside the training
    exclusive: bool = True  # whether it has the whole machine to itself
    expected_end: float = 0.0  # in seconds since the search began


@dataclass(frozen=True)
class Measurement:
    """Everything that one trial measured. `reason` explains an outcome other than OK."""

    outcome: Outcome
    reason: str | None = None
    steps: int | None = None  # the number of the trial's last step
    startup_seconds: float | None = None  # until its first step ended
    cold_start_seconds: float | None = None  # a new worker's start-up, including its imports
    train_seconds: float | None = None
    images_per_second: float | None = None
    input_wait_share: float | None = None  # the fraction of the steps' time spent waiting for input
    peak_host_bytes: int | None = None
    runtime_host_bytes: int | None = None  # after the imports, before any model is built
    peak_gpu_bytes: int | None = None
    weight_bytes: int | None = None
    graph_operations: int | None = None
    restored_variables: int | None = None
    inherited_steps: int | None = None  # the step count restored from the fine-tuning checkpoint
    loss_curve: tuple[tuple[int, float | None], ...] = ()  # pairs of a step and its loss
    memory_curve: tuple[tuple[int, int], ...] = ()  # pairs of a step and the host bytes in use
    scores: tuple[Score, ...] = ()  # the candidate's scores so far, ending with this trial's
    scoring_seconds: float | None = None
    seconds_per_image: float | None = None  # at inference
    latency_seconds: float | None = None  # inference time per image, on one CPU thread and no GPU
    checkpoint: str | None = None  # the name of the checkpoint that it saved
    # Only a confirmation measures these.
    projected_bytes: int | None = None  # at the last planned step, if memory use keeps growing
    evaluation_bytes: int | None = None
    evaluation_failure: str | None = None

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK


@dataclass(frozen=True)
class Trial:
    """A trial that has ended. Its times are seconds since the search began."""

    number: int
    stage: Stage
    candidate: Candidate
    seed: int
    started_seconds: float
    measured: Measurement
    ended_seconds: float | None = None
    planned_steps: int | None = None  # the num_steps that its candidate would be emitted with
    driver: int = 0  # which of the processes that share the search ran it
    cores: int | None = None  # the number of CPU cores that its worker was given
    alone: bool = True  # False if other trials ran at the same time, which slows a trial down
    warmup_steps: int | None = None  # only in runs stored by earlier releases
    first_step: int | None = None  # None if it is not part of its candidate's training
    length: TrainingLength | None = None  # of its candidate's whole training
    from_run: str | None = None  # the earlier run of a nightly study that it was carried over from
    # How its validation images were chosen, or None for the first images in the records. Two
    # trials' scores can be compared only if they agree in this field.
    validation_sample: str | None = None

    @property
    def score(self) -> Score | None:
        return self.measured.scores[-1] if self.measured.scores else None

    @property
    def is_ok_and_scored(self) -> bool:
        """Whether it was scored, and was neither pruned nor failed."""
        return self.measured.ok and bool(self.measured.scores)

    @property
    def as_written(self) -> bool:
        """Whether it trained the user's config with no rule applied."""
        return bool(self.length and self.length.as_written)

    @property
    def ap(self) -> float | None:
        return self.score.ap if self.score else None
