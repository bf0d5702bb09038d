"""Shows progress on standard error: one live line on a terminal, and plain lines in a log."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from autotune.cli.output import write_line
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.text import printable
from autotune.core.trial import Trial
from autotune.report.words import trial_line

_STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "dim"}


class ConsoleProgress(Progress):
    """Shows a job's progress for the length of a `with` block.

    The live line is the progress bar that a terminal keeps redrawing. If `log_stages` is false, the
    names of the job's stages appear only on the live line, and are never printed.
    """

    def __init__(self, log_stages: bool = True) -> None:
        self._log_stages = log_stages
        self._stage = self._detail = self._best = ""
        self._done, self._total = 0.0, 1.0
        self._deadline: float | None = None
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._live = Live(
                console=Console(stderr=True),
                get_renderable=self._live_line,
                transient=True,
                redirect_stdout=False,
                refresh_per_second=2,
            )
            self._live.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hide the live line while the block prints to standard output."""
        self.__exit__()
        yield
        self.stage("")
        self.__enter__()

    def _time_left(self) -> str:
        if not self._deadline:
            return ""
        minutes, seconds = divmod(max(0, int(self._deadline - time.monotonic())), 60)
        return f"{minutes}:{seconds:02d} left"

    def _live_line(self) -> Table:
        row = Table.grid(padding=(0, 2))
        details = " | ".join(filter(None, (self._time_left(), self._best, self._detail)))
        row.add_row(
            Text(printable(self._stage), "bold", no_wrap=True),
            ProgressBar(self._total, self._done, width=14),
            Text(printable(details), no_wrap=True, overflow="ellipsis"),
        )
        return row

    def stage(self, description: str) -> None:
        self._stage, self._detail, self._done = description, "", 0.0
        if description and self._log_stages and not self._live:
            state = ", ".join(filter(None, (self._time_left(), self._best)))
            self.say(f"{description} ({state})" if state else description)

    def advance(self, done: float, total: float, detail: str = "") -> None:
        self._done, self._total, self._detail = done, total, detail

    def deadline(self, monotonic_seconds: float) -> None:
        self._deadline = monotonic_seconds

    def job_ended(self) -> None:
        self._deadline, self._best = None, ""

    def say(self, line: str, style: str = "") -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.console.print(Text(printable(line), style), soft_wrap=True)
        else:
            write_line(line, sys.stderr)

    def finding(self, finding: Finding) -> None:
        self.say(str(finding), _STYLES[finding.severity])

    def trial(self, trial: Trial) -> None:
        self.say(f"  {trial_line(trial)}", "" if trial.measured.ok else "dim")

    def best(self, trial: Trial) -> None:
        self._best = f"best AP {trial.ap:.3f} (#{trial.number})"
