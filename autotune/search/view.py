"""Holds a search's fixed inputs (`Setup`), and what the policy derives from a snapshot (`View`)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.limits import MemoryLimits
from autotune.core.result import Objective
from autotune.core.trial import Outcome, Stage, Suggestion, Trial
from autotune.costs.latency import LatencyEstimate
from autotune.costs.memory import MemoryEstimate
from autotune.costs.reader import ReaderModel
from autotune.costs.time import TimeEstimate
from autotune.search.halving import FirstScore, end_of_exploring
from autotune.search.state import ExplainedCandidate, Snapshot
from autotune.space.emit import Emitter
from autotune.space.lengths import Lengths
from autotune.space.portfolio import PORTFOLIO, Portfolio
from autotune.space.space import Space

_FEWEST_VALIDATION_IMAGES = 10


@dataclass(frozen=True)
class Setup:
    """What stays the same throughout a search."""

    space: Space
    reader: ReaderModel
    limits: MemoryLimits
    validation_images: int  # how many images each probe is scored on
    evaluates: bool = True  # whether the config has an evaluation input of its own
    seed: int = 0
    earlier_memory_tests: tuple[Trial, ...] = ()  # a nightly study's memory tests on this machine
    portfolio: Portfolio = PORTFOLIO
    validation_sample: str | None = None  # how the validation images were chosen, see `Trial`


class View:
    """A `Setup` and a `Snapshot`, with the time, memory and latency that the trials predict."""

    def __init__(self, setup: Setup, snapshot: Snapshot) -> None:
        self.setup, self.snapshot, self.state = setup, snapshot, snapshot.state
        self.space, self.problem = setup.space, setup.space.problem
        self.emitter = Emitter(self.space)
        # A trial that was carried over from an earlier run may have run on another machine.
        self.trials = tuple(trial for trial in snapshot.trials if not trial.from_run)
        earlier = setup.earlier_memory_tests if self.trials else ()
        self.time = TimeEstimate((*earlier, *self.trials), snapshot.slots)
        self.memory = MemoryEstimate(self.space, setup.reader, setup.limits, self.trials, earlier)
        self.latency = LatencyEstimate(self.trials, self.problem.max_latency_seconds)

    @property
    def start(self) -> ExplainedCandidate:
        assert self.state.start is not None
        return self.state.start

    @property
    def scores_probes(self) -> bool:
        return self.problem.objective is Objective.ACCURACY and self.setup.validation_images > 0

    @cached_property
    def lengths(self) -> Lengths:
        start, fits = self.start.candidate, self.state.users_batch_fits
        return Lengths(self.problem, start, fits, self.time.comparable_speed, self.time.loop_ratio)

    @cached_property
    def parallel_probes(self) -> int:
        """How many probes run at once: up to one per slot, if memory allows and it saves time."""
        if self.state.first_rung is None or not self.time.sharing_pays:
            return 1
        if self.state.is_leader_late and not self.snapshot.own:
            return 1
        # A probe that is stopped because the probes together ran out of memory counts as crashed.
        crashed = (t for t in self.trials if t.measured.outcome is Outcome.CRASHED and not t.alone)
        if any(trial.measured.peak_host_bytes for trial in crashed):
            return 1
        start = self.start.candidate
        probe_bytes = self.memory.probe_bytes(start.shape, start.buffers)
        fitting = int(self.setup.limits.usable_host_bytes // probe_bytes)
        return max(1, min(self.snapshot.slots, fitting))

    @property
    def can_rank(self) -> bool:
        """Whether there are enough validation images for scores to rank candidates."""
        return self.setup.validation_images >= _FEWEST_VALIDATION_IMAGES

    @cached_property
    def exploring_seconds(self) -> float:
        """The time left for trying new candidates. Once it is negative, the leader comes first."""
        now, deadline = self.snapshot.elapsed_seconds, self.snapshot.budget_seconds
        scored = (t for t in self.snapshot.trials if t.measured.scores and not t.as_written)
        new = (t for t in scored if not t.candidate.learns_like(self.start.candidate))
        begun = (t for t in new if t.from_run or len(t.measured.scores) == 1)
        firsts = [FirstScore(t.started_seconds, t.stage, t.measured.scores[0]) for t in begun]
        return end_of_exploring(firsts, now, deadline, self.setup.portfolio.exploration_share) - now

    def portfolio_candidates(self) -> Iterator[Candidate]:
        return self.setup.portfolio.candidates(self.space, self.start.candidate)

    def of_stage(self, stage: Stage) -> list[Trial]:
        return [trial for trial in self.trials if trial.stage is stage]

    def running(self, candidate: Candidate, stage: Stage) -> Suggestion | None:
        """Return any driver's trial of this stage that measures the candidate's shape."""
        in_stage = (trial for trial in self.snapshot.running if trial.stage is stage)
        return next((trial for trial in in_stage if trial.candidate.shape == candidate.shape), None)
