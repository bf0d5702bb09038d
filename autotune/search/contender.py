"""A contender is a candidate's training, which pauses at each rung and may be resumed."""

import math
from dataclasses import dataclass
from enum import IntEnum

from autotune.core.candidate import Candidate
from autotune.core.result import Obstacle
from autotune.core.trial import Score, Stage, TrainingLength, Trial


class Role(IntEnum):
    """Says who wins when a difference is within the noise: the contender with the higher role."""

    FOR_COMPARISON = -1  # the user's config as written, if rules or limits require changes to it
    CHALLENGER = 0
    INCUMBENT = 1  # a nightly study's previous best, or else the user's config


@dataclass(frozen=True, eq=False)
class Contender:
    """A candidate, with its planned training length and its progress so far.

    Rungs and progress are fractions of `length.allowed_steps`. Rungs are 1, 1/2, 1/4 and so on.
    """

    candidate: Candidate
    length: TrainingLength
    stage: Stage = Stage.CHALLENGE
    role: Role = Role.CHALLENGER
    scores: tuple[Score, ...] = ()
    step: int = 0
    saved_step: int = 0  # the step of `checkpoint`, or 0 if the training must start again
    checkpoint: str | None = None
    step_seconds: float = 0.0
    overhead_seconds: float = 0.0  # for starting a worker and for scoring
    obstacle: tuple[Obstacle, str] | None = None  # why the contender cannot be the winner
    trials: tuple[Trial, ...] = ()

    @property
    def finished(self) -> bool:
        return self.step >= self.length.last_step

    @property
    def progress(self) -> float:
        return 1.0 if self.finished else self.step / self.length.allowed_steps

    @property
    def scored_progress(self) -> float:
        """The progress at the latest score, which may lie between two rungs."""
        return max((score.fraction or 0 for score in self.scores), default=0)

    @property
    def rungs(self) -> list[float]:
        """The rungs that have a score. A trial that ran out of time was scored between rungs."""
        fractions = (score.fraction for score in self.scores if score.fraction)
        return [fraction for fraction in fractions if math.log2(fraction).is_integer()]

    @property
    def rung(self) -> float:
        """The highest rung that has a score, or 0."""
        return max(self.rungs, default=0.0)

    def score_at(self, rung: float) -> Score | None:
        """Return the score at a rung. A finished training keeps its last score at higher rungs."""
        if self.step_at(self.rung) == self.length.last_step:
            rung = min(rung, self.rung)
        return next((score for score in self.scores if score.fraction == rung), None)

    def next_rung(self, first_rung: float) -> float:
        rung = first_rung
        while rung <= self.progress and rung < 1:
            rung *= 2
        return rung

    def step_at(self, rung: float) -> int:
        return min(math.ceil(rung * self.length.allowed_steps), self.length.last_step)

    def step_of(self, score: Score) -> int:
        return score.images // self.candidate.batch_size

    def seconds_to(self, rung: float) -> float:
        return self.overhead_seconds + (self.step_at(rung) - self.saved_step) * self.step_seconds
