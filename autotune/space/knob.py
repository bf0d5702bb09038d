"""Defines `Knob`, the base class for one tunable setting. The subclasses are in knobs/."""

import abc
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from autotune.core.candidate import Candidate, format_value
from autotune.core.generation import Generation
from autotune.core.result import Objective
from autotune.pipeline.document import Document, FieldPath
from autotune.space.problem import Problem

WITHIN_BOUNDS = "to keep within what you asked for"

Move = tuple[Candidate, str]  # a changed candidate, and the reason for the change


class Knob(abc.ABC):
    """Reads and writes one setting of a config, and says which of its values the search may try.

    `configured` is the value in the user's config, and `bound` holds any values that the user gave.
    """

    name: str  # as in `--knob`, reports and stored candidates
    rebuilds_model: bool = True  # whether a worker must build a new model for another value
    # Knobs with a lower number are written to the config first, and tried first.
    order: ClassVar[int] = 50
    # Whether the search tries the values in `domain`. False for a knob that is set some other way,
    # as padding is by the batch size, and the learning rate is by a sweep of its own.
    is_tried: ClassVar[bool] = False
    # If this is false, the knob is searched only when `asked` is true.
    on_by_default: ClassVar[bool] = True
    # The values' type, or a tuple of the allowed names. With None, `--knob` cannot set the knob.
    value_type: ClassVar[type | tuple[str, ...] | None] = None

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.configured = self.read(problem.config, problem.generation)
        self.bound = problem.bounds.get(self.name)

    @staticmethod
    @abc.abstractmethod
    def read(config: Document, generation: Generation) -> Any: ...

    @staticmethod
    @abc.abstractmethod
    def write(config: Document, value: Any) -> Document: ...

    @staticmethod
    def also_writes(config: Document) -> Sequence[FieldPath]:
        """Return the fields that follow this knob's value, and so cannot be tuned on their own."""
        return ()

    @property
    def named(self) -> bool:
        """Say whether the user gave values for this knob."""
        return self.bound is not None

    @property
    def asked(self) -> bool:
        """Say whether the user named this knob. A subclass may add that the data call for it."""
        return self.named

    @property
    def searched(self) -> bool:
        return self.is_tried and len(self.domain) > 1 and (self.on_by_default or self.asked)

    @property
    def seeks_accuracy(self) -> bool:
        """Say whether the objective is accuracy. If not, most knobs keep the config's value."""
        return self.problem.objective is Objective.ACCURACY

    @cached_property
    def domain(self) -> tuple[Any, ...]:
        """Return the values that the knob may take. Raise InputError if the bounds leave none."""
        if self.bound and self.value_type:
            return self.bound.values(self.value_type, self.configured)
        return (self.configured,)

    def allows(self, value: Any) -> bool:
        return not self.is_tried or value in self.domain

    def competes(self, value: Any) -> bool:
        """Return False for a value that the search should use only when memory is short."""
        return True

    def moved(self, candidate: Candidate, value: Any) -> Candidate:
        """Return the candidate with this value, and with any change that the value requires."""
        return candidate.but(**{self.name: value})

    def start(self, candidate: Candidate) -> Move:
        """Return the candidate with the value that the search starts from, and the reason."""
        value = candidate[self.name] if self.allows(self.configured) else self.domain[0]
        return self.moved(candidate, value), WITHIN_BOUNDS

    def by_rule(self, candidate: Candidate) -> Move | None:
        """Return a corrected candidate and the reason, if the user's value is a known mistake."""
        return None

    def neighbours(self, value: Any) -> Iterator[Sequence[Any]]:
        """Yield lists of values to try next. A list is skipped once any of its values is tried."""
        return ([other] for other in self.domain if other != value)

    def label(self, value: Any) -> int | str:
        """Return the value as an Optuna parameter."""
        return value if type(value) is int else format_value(value)

    def notes(self) -> Iterator[str]:
        """Yield a note for the user if the knob cannot be tuned in this config."""
        yield from ()
