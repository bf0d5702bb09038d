"""The interface between the search loop and whatever runs its trials."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

from autotune.core.trial import Measurement, Suggestion


@dataclass(frozen=True)
class Ended:
    """A trial that has ended. `cores` is the number of CPU cores that its worker had."""

    trial_id: int
    measured: Measurement
    cores: int | None = None


class Backend(Protocol):
    """Runs the trials that the policy suggests, and decides nothing. No call blocks for long."""

    @property
    def slots(self) -> int:
        """How many trials the backend can run side by side."""

    def now(self) -> float:
        """Return the time in seconds, from any origin."""

    def warm(self) -> frozenset[Hashable]:
        """Return (model key, has the whole machine) for each idle worker with a model built."""

    def checkpoints(self) -> frozenset[str]:
        """Return the names of the checkpoints that a trial here can resume."""

    def keep_checkpoints(self, best_first: Sequence[str]) -> None:
        """Delete all other checkpoints, and the last ones listed if they exceed the disk limit."""

    def start(self, trial_id: int, suggestion: Suggestion) -> None:
        """Start a trial. It gets its own copy of any checkpoint that it resumes."""

    def poll(self) -> list[Ended]:
        """Wait briefly, and return the trials that have ended since the last call."""
