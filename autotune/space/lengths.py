"""Decides how many steps each candidate's whole training has.

Candidates get equal training time, so a higher resolution or a larger batch means fewer steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from autotune.check import contradictions
from autotune.core.candidate import Candidate, Shape
from autotune.core.result import Objective
from autotune.core.trial import TrainingLength
from autotune.pipeline import schedule
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.schedule import CHECKPOINT_EVERY_STEPS, NUM_STEPS, STEPS_PER_ITERATION
from autotune.space.bounds import Length
from autotune.space.problem import Problem

ALLOWANCE = 2.0  # An emitted config may take this many times as long to train as the user's.

_UNPLANNED_STEPS = 100_000  # assumed for a config with no num_steps and no end to its schedule


def _planned_steps(problem: Problem) -> int:
    """Return the user's num_steps, or else the step at which the schedule ends, or else 0."""
    end = schedule.known_schedule(problem.config).end
    return int(problem.config.get(NUM_STEPS) or (problem.config.get(end) if end else 0))


def of_steps(problem: Problem, steps: int, allowed_steps: int = 0) -> TrainingLength:
    """Return a length of `steps`, with the factor that scales the user's schedule to it."""
    planned = _planned_steps(problem)
    return TrainingLength(steps, allowed_steps or steps, steps / planned if planned else 1.0)


def keeping_images(problem: Problem, batch_size: int, batch_fits: bool = True) -> TrainingLength:
    """Return the length of --train-steps, or else one that sees as many images as the user's config.

    If the user's batch size does not fit in memory, that many images were never trained on, so the
    user's step count is kept instead.
    """
    users_steps = problem.config.get(NUM_STEPS)
    stretch = problem.config.get(BATCH_SIZE) / batch_size if batch_fits else 1.0
    if not (wanted := problem.length.steps or users_steps * stretch):
        return TrainingLength(
            0, math.ceil((_planned_steps(problem) or _UNPLANNED_STEPS) * stretch), stretch
        )
    steps = users_steps if wanted == users_steps else schedule.at_a_checkpoint(wanted)
    if not problem.only_measured and problem.length == Length():
        records, users_batch = problem.context.records, problem.config.get(BATCH_SIZE)
        least = min(steps, contradictions.sensible_steps(users_steps, users_batch, records))
        steps = max(least, contradictions.sensible_steps(steps, batch_size, records))
    return of_steps(problem, steps)


def _rounded_down(steps: float) -> int:
    """Round down to a step at which model_main_tf2.py saves a checkpoint, if there is one."""
    whole = max(1, int(round(steps, 6)))
    unit = next(unit for unit in (CHECKPOINT_EVERY_STEPS, STEPS_PER_ITERATION, 1) if unit <= whole)
    return whole - whole % unit


@dataclass(frozen=True)
class Lengths:
    """Plans lengths from measured speeds. `start` is the user's config, made to fit in memory."""

    problem: Problem
    start: Candidate
    users_batch_fits: bool
    images_per_second: Callable[[Shape], float | None]
    loop_speed_ratio: float  # the speed of the Object Detection API's training loop over a probe's

    def _step_seconds(self, shape: Shape) -> float:
        return shape.batch_size / (self.images_per_second(shape) or 1)

    def _relative_cost(self, shape: Shape) -> float:
        """Return the time of a step at `shape`, as a multiple of a step of `start`.

        A few seconds of steps give a noisy time, so the ratio is clamped to what is plausible: it
        changes in the same direction as the batch size and the pixels, and at most in proportion.
        """
        start, tensor = self.start.shape, self.problem.framing.tensor
        factors = shape.batch_size / start.batch_size, tensor(shape).pixels / tensor(start).pixels
        low, high = (math.prod(pick(factor, 1) for factor in factors) for pick in (min, max))
        return min(max(self._step_seconds(shape) / self._step_seconds(start), low), high)

    def _steps_in_allowance(self, shape: Shape) -> float:
        if seconds := self.problem.length.seconds:
            return seconds * self.loop_speed_ratio / self._step_seconds(shape)
        given = keeping_images(self.problem, self.start.batch_size, self.users_batch_fits)
        return ALLOWANCE * given.allowed_steps / self._relative_cost(shape)

    def of(self, candidate: Candidate) -> TrainingLength:
        """Return a candidate's length. Only one that differs from `start` may use up `ALLOWANCE`."""
        problem, affordable_steps = self.problem, self._steps_in_allowance(candidate.shape)
        if problem.length.seconds:
            return of_steps(problem, _rounded_down(affordable_steps), max(1, int(affordable_steps)))
        kept = keeping_images(problem, candidate.batch_size, self.users_batch_fits)
        is_pinned = problem.length.steps or problem.only_measured or problem.bounds.keep_schedule
        if is_pinned or not kept.steps or problem.objective is not Objective.ACCURACY:
            return kept
        enough = contradictions.enough_steps(candidate.batch_size, problem.context.records)
        allowed = int(round(min(affordable_steps, max(kept.steps, enough or 0)), 6))
        if candidate.learns_like(self.start) or allowed < CHECKPOINT_EVERY_STEPS:
            return of_steps(problem, kept.steps, max(allowed, kept.steps))
        return of_steps(problem, _rounded_down(allowed), allowed)

    def as_written(self, user: Candidate) -> TrainingLength:
        """Return the length of the user's config, with no rule applied to its steps or schedule."""
        length = self.of(user)
        steps = self.problem.config.get(NUM_STEPS) if self.problem.length == Length() else None
        return TrainingLength(
            length.steps if steps is None else steps, length.allowed_steps, as_written=True
        )

    def is_affordable(self, candidate: Candidate) -> bool:
        """Return whether a candidate trains within --train-time if given, or within `ALLOWANCE`."""
        return self.of(candidate).last_step <= self._steps_in_allowance(candidate.shape) + 1e-6
