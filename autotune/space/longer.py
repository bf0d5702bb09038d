"""Lengthen a short training, as far as the cost that a search may plan allows."""

from dataclasses import replace

from autotune.core.candidate import Candidate
from autotune.core.result import Objective
from autotune.core.trial import TrainingLength
from autotune.pipeline import schedule
from autotune.space.bounds import Length
from autotune.space.recipes import Recipe
from autotune.space.space import Space

MOST_COST = 2.0  # times that of training the config that was given


def lengthened(
    recipe: Recipe, space: Space, candidate: Candidate, length: TrainingLength
) -> TrainingLength:
    """Its cost is taken to go by the pixels, which errs high and no timing can change.

    The user's own candidate keeps its length, as all others are held against it.
    """
    problem = space.problem
    free = problem.length == Length() and problem.bounds.schedule
    if not free or problem.objective is not Objective.ACCURACY or candidate.learns_like(space.user):
        return length
    cheaper = min(space.start.shape.pixels / candidate.shape.pixels, 1)
    # A new batch may have had its steps rounded up, which has taken some of the cost.
    given = min(
        length.steps * candidate.batch_size,
        problem.config.get(schedule.NUM_STEPS) * space.user.batch_size,
    )
    most = min(MOST_COST * cheaper * given, recipe.values["images"]) / candidate.batch_size
    steps = int(most - most % schedule.CHECKPOINT_EVERY_STEPS)
    if steps <= length.steps:
        return length
    end = schedule.known_schedule(problem.config).end
    if end and problem.config.get(end) * length.stretch >= steps:
        return replace(length, steps=steps)  # that schedule is long enough, and the rules end it
    return TrainingLength(steps, length.stretch * steps / length.steps)
