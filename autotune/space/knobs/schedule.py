"""Defines the knob for the kind of learning-rate schedule."""

from functools import cached_property

from autotune.core.generation import TF2, Generation
from autotune.pipeline import schedule
from autotune.pipeline.document import Document
from autotune.space.knob import Knob

COSINE = "cosine"
HELD_COSINE = "held_cosine"


class Schedule(Knob):
    """Can replace the schedule by a cosine decay. `HELD_COSINE` holds its peak until halfway."""

    name, order, rebuilds_model, value_type = "schedule", 14, False, (COSINE, HELD_COSINE)

    @staticmethod
    def read(config: Document, generation: Generation = TF2) -> str:
        path = schedule.known_schedule(config).path
        if path[-1] == schedule.COSINE and config.get(path).hold_base_rate_steps:
            return HELD_COSINE
        return str(path[-1]).removesuffix("_learning_rate").removesuffix("_decay")

    @staticmethod
    def write(config: Document, value: str) -> Document:
        if value == Schedule.read(config) or value not in (COSINE, HELD_COSINE):
            return config
        return schedule.with_cosine(config, held=value == HELD_COSINE)

    @cached_property
    def domain(self) -> tuple[str, ...]:
        has_an_end = self.problem.config.get(schedule.NUM_STEPS) > 1  # a cosine needs one
        may_change = has_an_end and not self.problem.bounds.keep_schedule
        possible = tuple(dict.fromkeys((self.configured, *[COSINE, HELD_COSINE] * may_change)))
        if not self.bound:
            return possible
        if len(given := self.bound.values(possible, self.configured)) > 1:
            raise self.bound.error("the search does not compare schedules. Give only one")
        return given

    def allows(self, value: str) -> bool:
        return value in self.domain
