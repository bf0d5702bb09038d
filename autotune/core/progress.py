"""How a job tells whoever is watching. This base class is the watcher that ignores it all."""

from autotune.core.finding import Finding
from autotune.core.trial import Trial


class Progress:
    def stage(self, description: str) -> None:
        """A new piece of work begins."""

    def advance(self, done: float, total: float, detail: str = "") -> None:
        """This much of the current stage is done."""

    def deadline(self, monotonic_seconds: float) -> None:
        """The job will be over by then."""

    def say(self, line: str) -> None:
        """A line that is worth keeping in a log."""

    def finding(self, finding: Finding) -> None:
        """Something was found that does not stop the job."""

    def trial(self, trial: Trial) -> None:
        """A trial has ended."""

    def best(self, trial: Trial) -> None:
        """This trial now leads."""
