"""The terms on which candidates are compared, and one candidate's place in the queue for them."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.trial import Stage, Trial


@dataclass(frozen=True)
class Exam:
    """How a candidate is scored: after each rung of images, on so many held-out ones."""

    rungs: tuple[int, ...]
    held_out_images: int
    seed: int


@dataclass(frozen=True)
class Entry:
    """A candidate that is to sit the exam, on any driver. It stops early if far behind `holder`."""

    candidate: Candidate
    stage: Stage
    holder: Trial | None = None
