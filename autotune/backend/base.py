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
        """Return, for each idle worker, its model key and whether it has the whole machine."""

    def checkpoints(self) -> frozenset[str]:
        """Return the names of the checkpoints that a trial here can resume."""

    def keep_checkpoints(self, best_first: Sequence[str]) -> None:
        """Keep only these checkpoints. If they take too much disk space, drop the worst too."""

    def start(self, trial_id: int, suggestion: Suggestion) -> None: ...

    def poll(self) -> list[Ended]:
        """Wait briefly, and return the trials that have ended since the last call."""
