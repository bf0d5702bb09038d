"""What the policy is given, and what it returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Self

from autotune.core.candidate import Candidate
from autotune.core.result import PreviousBest
from autotune.core.trial import Suggestion, Trial


@dataclass(frozen=True)
class ExplainedCandidate:
    """A candidate, with the reason for each setting that differs from the user's config."""

    candidate: Candidate
    reasons: Mapping[str, str] = field(default_factory=dict)
    priors: tuple[str, ...] = ()  # names of the settings that only results on other data justify

    def changed(self, candidate: Candidate, reason: str, shared: bool = False) -> Self:
        """Return a copy that holds `candidate`, with `reason` for each setting that changes.

        If the learning rate changes along with the batch size, it is explained as scaled to the new
        batch. Pass `shared` for settings that were tried together, so that all get `reason`.
        """
        before, after = self.candidate.settings(), candidate.settings()
        reasons = {name: reason for name in after if after[name] != before[name]}
        if {"batch_size", "learning_rate"} <= reasons.keys() and not shared:
            earlier = self.reasons.get("learning_rate")
            scaled = f"scaled from batch {self.candidate.batch_size} to {candidate.batch_size}"
            reasons["learning_rate"] = f"{earlier}; then {scaled}" if earlier else scaled
        if "pad_to_max_dimension" in reasons:
            reasons["pad_to_max_dimension"] = "the images in a batch must all have one size"
        priors = tuple(name for name in self.priors if name not in reasons)
        return type(self)(candidate, {**self.reasons, **reasons}, priors)


@dataclass(frozen=True)
class SearchState:
    """The decisions that the trials do not show. It is stored, so a new field needs a default."""

    previous_best: PreviousBest | None = None  # of a nightly study's earlier runs
    start: ExplainedCandidate | None = None  # the user's config, after rules and memory limits
    users_batch_fits: bool = True
    is_fastest: bool = False  # whether `start` has the fastest batch size, if that is the objective
    first_rung: float | None = None
    # Whether the leader needs the whole machine to finish. If so, no more probes start beside it.
    is_leader_late: bool = False


@dataclass(frozen=True)
class Snapshot:
    """A study at one moment, as one driver (an `autotune search` process) sees it."""

    state: SearchState
    trials: tuple[Trial, ...]
    running: tuple[Suggestion, ...]
    budget_seconds: float
    elapsed_seconds: float
    warm: frozenset[Hashable] = frozenset()  # this driver's idle workers, see `Backend.warm`
    slots: int = 1  # the most trials that this driver may run at once
    checkpoints: frozenset[str] = frozenset()
    own: tuple[Suggestion, ...] = ()  # the running trials that this driver started
    driver: int = 0
    other_drivers: frozenset[int] = frozenset()  # only the drivers that are alive


@dataclass(frozen=True)
class Decision:
    """What a driver should do now. With no `start`, it waits and asks again."""

    state: SearchState
    start: Suggestion | None = None
    activity: str | None = None  # for the progress display. None once the search is over
    keep: tuple[str, ...] = ()  # the checkpoints that are still useful, best first
