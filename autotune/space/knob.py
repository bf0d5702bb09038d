"""A knob: all that the search knows of one setting. Each module in knobs/ is found by itself."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, ClassVar

from autotune.core.candidate import Candidate, in_words
from autotune.core.generation import Generation
from autotune.core.result import Objective
from autotune.pipeline.document import Document, FieldPath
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
    name: str
    rebuilds: Rebuilds = Rebuilds.MODEL
    order: ClassVar[int] = (
        50  # in which knobs are written, and tried where no recipe says otherwise
    )
    visible_in_probes: ClassVar[bool] = True
    # What progress shows while its values challenge the incumbent. Without it they never do.
    activity: str = ""
    # Whether it is searched when it is not `asked`.
    on_by_default: ClassVar[bool] = True
    # The type of its values, or their names, if `--knob` can give them. `domain` honours `wanted`.
    takes: ClassVar[type | tuple[str, ...] | None] = None

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.users = self.read(problem.config, problem.generation)
        self.wanted = problem.bounds.wanted_of(self.name)

    @staticmethod
    @abc.abstractmethod
    def read(config: Document, generation: Generation) -> Any: ...

    @staticmethod
    @abc.abstractmethod
    def write(config: Document, value: Any) -> Document: ...

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        """The fields that follow its value, which therefore cannot be knobs of their own."""
        return ()

    @cached_property
    def named(self) -> bool:
        """By the user."""
        return self.wanted is not None or self.problem.bounds.names(self.name)

    @property
    def asked(self) -> bool:
        """It is named, or the data call for it."""
        return self.named

    @property
    def searched(self) -> bool:
        return bool(self.activity) and len(self.domain) > 1 and (self.on_by_default or self.asked)

    @property
    def offers(self) -> bool:
        """Whether `domain` should hold values that the user did not give."""
        return self.problem.objective is Objective.ACCURACY

    @cached_property
    def domain(self) -> tuple[Any, ...]:
        """The values that it may take. Raises InputError for bounds that leave none."""
        if self.wanted and self.takes:
            return self.wanted.values(self.takes, self.users)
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

    def by_recipe(self, candidate: Candidate, values: Mapping[str, Any]) -> Candidate | None:
        """None where the candidate is not like those that the recipe improved on."""
        return None

    def neighbours(self, value: Any) -> Iterator[Sequence[Any]]:
        """Directions to try from `value`. In each, the first value that is affordable is tried."""
        return ([other] for other in self.domain if other != value)

    def head_start(self, new: Any, old: Any) -> HeadStart:
        return HeadStart.NONE

    def label(self, value: Any) -> int | str:
        """As an Optuna parameter."""
        return value if type(value) is int else in_words(value)

    def describe(self, value: Any) -> str:
        """In a change's reason."""
        return "this change"

    def notes(self) -> Iterator[str]:
        """On why it cannot be tuned."""
        yield from ()
