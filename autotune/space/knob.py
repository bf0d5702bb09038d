"""A knob: all that the search knows of one setting. Each module in knobs/ is found by itself."""

import abc
from collections.abc import Iterator, Sequence
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, ClassVar

from autotune.core.candidate import Candidate, in_words
from autotune.core.generation import Generation
from autotune.pipeline.document import Document
from autotune.space.problem import Problem

ASKED = "to keep within what you asked for"

Move = tuple[Candidate, str]  # with its reason


class Rebuilds(Enum):
    """What another value costs a warm worker."""

    NOTHING = auto()
    INPUT = auto()
    MODEL = auto()


class HeadStart(IntEnum):
    """How much of a value's lead in a short run is gone by the end of a long one."""

    NONE = 0
    SOME = 1
    ALL = 2


class Knob(abc.ABC):
    name: ClassVar[str]
    rebuilds: ClassVar[Rebuilds] = Rebuilds.MODEL
    order: ClassVar[int] = 50  # in which knobs are written and tried
    # What progress shows while its values challenge the incumbent. Without it they never do.
    activity: ClassVar[str] = ""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.users = self.read(problem.config, problem.generation)

    @staticmethod
    @abc.abstractmethod
    def read(config: Document, generation: Generation) -> Any: ...

    @staticmethod
    @abc.abstractmethod
    def write(config: Document, value: Any) -> Document: ...

    @cached_property
    def domain(self) -> tuple[Any, ...]:
        """The values that it may take. Raises InputError for bounds that leave none."""
        return (self.users,)

    def allows(self, value: Any) -> bool:
        return not self.activity or value in self.domain

    def competes(self, value: Any) -> bool:
        """A value that does not is taken only for lack of memory."""
        return True

    def moved(self, candidate: Candidate, value: Any) -> Candidate:
        """With whatever has to move along."""
        return candidate.but(**{self.name: value})

    def start(self, candidate: Candidate) -> Move:
        """Inside the domain."""
        return self.moved(
            candidate, candidate[self.name] if self.allows(self.users) else self.domain[0]
        ), ASKED

    def by_rule(self, candidate: Candidate) -> Move | None:
        """Where the user's value contradicts the rest of the config."""
        return None

    def neighbours(self, value: Any) -> Iterator[Sequence[Any]]:
        """Directions to try from `value`. In each, the first value that is affordable is tried."""
        return ([other] for other in self.domain if other != value)

    def head_start(self, new: Any, old: Any) -> HeadStart:
        return HeadStart.NONE

    def label(self, value: Any) -> int | str:
        """As an Optuna parameter."""
        return value if isinstance(value, int) else in_words(value)

    def describe(self, value: Any) -> str:
        """In a change's reason."""
        return "this change"

    def notes(self) -> Iterator[str]:
        """On why it cannot be tuned."""
        yield from ()
