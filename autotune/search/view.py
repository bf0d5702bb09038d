"""A snapshot as the phases see it: with estimates, and with the trials looked up by candidate."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from autotune.core.candidate import Candidate
from autotune.core.limits import MemoryLimits
from autotune.core.trial import Outcome, Stage, Suggestion, TrainingLength, Trial
from autotune.estimate.memory import MemoryEstimate
from autotune.estimate.reader import ReaderModel
from autotune.estimate.time import TimeEstimate
from autotune.search.compare import Judge
from autotune.search.state import Earlier, SearchState, Snapshot
from autotune.space.emit import Emitter
from autotune.space.space import Space

_CLOSING_SECONDS = 6.0  # writing the files and the plots
_CLOSING_SHARE = 0.004
# A trial that takes this many times its estimate, and this much more, has hung.
_PATIENCE = 3.0
_GRACE_SECONDS = 30.0
_FIRST_SEED = (Stage.BASELINE, Stage.REIGNING, Stage.RATE, Stage.CHALLENGE)


@dataclass(frozen=True)
class Setup:
    """What stays the same throughout a search."""

    space: Space
    reader: ReaderModel
    limits: MemoryLimits
    held_out_records: int
    evaluates: bool = True  # whether the config has an evaluation input of its own
    seed: int = 0
    earlier: Earlier = field(default_factory=Earlier)


class View:
    def __init__(self, setup: Setup, snapshot: Snapshot) -> None:
        self.setup, self.snapshot = setup, snapshot
        self.space, self.problem = setup.space, setup.space.problem
        self.state, self.trials = snapshot.state, snapshot.trials
        self.emitter = Emitter(self.space)
        self.time = TimeEstimate((*setup.earlier.sized * bool(self.trials), *self.trials))
        self.memory = MemoryEstimate(
            self.space, setup.reader, setup.limits, self.trials, setup.earlier.sized
        )
        usable = snapshot.budget_seconds * (1 - _CLOSING_SHARE) - _CLOSING_SECONDS
        self.seconds_left = usable - snapshot.elapsed_seconds

    def at(self, state: SearchState) -> "View":
        view = copy.copy(self)
        view.state = state
        return view

    @property
    def best(self) -> Candidate:
        return self.state.incumbent.candidate

    @property
    def judge(self) -> Judge:
        return Judge(self.space, self.planned_images(self.best))

    def length(self, candidate: Candidate) -> TrainingLength:
        speed = self.time.images_per_second(candidate.shape)
        return self.emitter.length(candidate.batch_size, speed, self.state.users_batch_fits)

    def planned_images(self, candidate: Candidate) -> int:
        return self.emitter.planned_images(self.length(candidate), candidate.batch_size)

    def startup_seconds(self, candidate: Candidate) -> float:
        warm = self.space.model_key(candidate) in self.snapshot.warm
        return 1.0 if warm else self.time.cold_start(candidate.shape)

    def of_stage(self, *stages: Stage) -> list[Trial]:
        return [trial for trial in self.trials if trial.stage in stages]

    @cached_property
    def tried(self) -> dict[Candidate, Trial]:
        """On the first seed. Not a baseline that was only tried briefly."""
        return {
            candidate: trial
            for candidate, trial in answers(self.of_stage(*_FIRST_SEED)).items()
            if trial.stage is not Stage.BASELINE or trial.score or not trial.measured.ok
        }

    def trial_of(self, candidate: Candidate) -> Trial | None:
        """Whichever buffers it was given to fit."""
        fitted = self.memory.fitted.get(candidate.shape, candidate.buffers)
        return self.tried.get(candidate) or self.tried.get(candidate.but(buffers=fitted))

    def running(self, candidate: Candidate, *stages: Stage) -> Suggestion | None:
        """On any driver. A shape is fitted once for all its candidates."""
        for other in self.snapshot.running:
            same_shape = other.stage is Stage.FIT and other.candidate.shape == candidate.shape
            if other.stage in stages and (same_shape or other.candidate.learns_like(candidate)):
                return other
        return None

    def ruled_out(self, candidate: Candidate, against: Trial | None) -> bool:
        """In an earlier run it diverged, or had a score that would not beat this new one.

        Earlier runs only ever rule out. Whatever is to lead is measured again.
        """
        alike = (
            t for t in reversed(self.setup.earlier.learnt) if t.candidate.learns_like(candidate)
        )
        last = next(alike, None)
        if last is None or last.measured.outcome is Outcome.DIVERGED:
            return last is not None
        theirs = {score.images: score.ap for score in against.measured.scores} if against else {}
        if not (against and last.score and last.score.images in theirs):
            return False
        if last.score.images == max(theirs):
            return not self.judge.beats(last, against)
        return last.score.ap < theirs[last.score.images]

    def suggestion(
        self, candidate: Candidate, stage: Stage, expected: float, within: float, **terms: Any
    ) -> Suggestion:
        """It should take `expected` seconds, and may not take more than `within`."""
        return Suggestion(
            candidate,
            stage,
            seed=self.setup.seed + (stage is Stage.REPEAT),
            length=self.length(candidate),
            planned_steps=self.emitter.steps(self.length(candidate), candidate.batch_size),
            max_seconds=min(_PATIENCE * expected + _GRACE_SECONDS, within),
            **terms,
        )


def answers(trials: Iterable[Trial]) -> dict[Candidate, Trial]:
    """Each candidate's last trial. A first accident is no answer, so it is tried once more."""
    seen, found = set(), {}
    for trial in trials:
        if trial.candidate in seen or not trial.measured.outcome.accidental:
            found[trial.candidate] = trial
        seen.add(trial.candidate)
    return found
