"""Defines the result of `explain`."""

from dataclasses import dataclass

from autotune.diagnosis.log_rules import Cause

Line = tuple[int, bytes]  # a line's number and its text

MAX_EVIDENCE = 5
_MAX_EVIDENCE_CHARACTERS = 300


@dataclass(frozen=True)
class Symptom:
    """Describes something that a run did, with the lines that show it."""

    meaning: str
    lines: tuple[Line, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """Quotes a line of a log, or a value that an event file holds for a step."""

    line: int | None
    text: str
    step: int | None = None

    def __str__(self) -> str:
        place = f"step {self.step}" if self.line is None else f"line {self.line}"
        return f"{place}: {self.text}"


@dataclass(frozen=True)
class Explanation:
    """Says what happened to the last run in a log, a notebook or a model folder."""

    cause: Cause
    meaning: str  # what happened, in whole sentences
    evidence: tuple[Evidence, ...] = ()
    fix: str = ""
    finished: bool = False  # whether the run is known to have reached its last step
    runs: int = 1  # how many runs the input holds, or 0 if it is not a log
    notes: tuple[str, ...] = ()
    best_step: int | None = None
    best_ap: float | None = None

    @property
    def advice(self) -> str:
        return " ".join(filter(None, (self.meaning, self.fix, *self.notes)))

    @property
    def best_lines(self) -> list[str]:
        """The sentence that gives the best AP, or no sentence if none was measured."""
        at_step = "" if self.best_step is None else f", at step {self.best_step:,}"
        return [] if self.best_ap is None else [f"The best AP is {self.best_ap:.3f}{at_step}."]


def evidence_of(*lines: Line) -> tuple[Evidence, ...]:
    """Quote the first few distinct lines, in the order in which they stand in the log."""
    shown = sorted(list(dict.fromkeys(lines))[:MAX_EVIDENCE])
    return tuple(Evidence(number, quotable(raw.decode(errors="replace"))) for number, raw in shown)


def quotable(text: str) -> str:
    """Shorten a piece of a log, and remove the characters that could disturb a terminal."""
    return "".join(filter(str.isprintable, text.strip().expandtabs(1)[:_MAX_EVIDENCE_CHARACTERS]))
