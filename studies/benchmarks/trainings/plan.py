"""The trainings that a complete table holds, in the order in which they are recorded."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core.candidate import Optimizer
from studies.benchmarks.trainings.recipes import Augmentations, Recipe
from studies.benchmarks.trainings.tasks import (
    FINE_TUNING_TASKS,
    FROM_SCRATCH_TASK,
    LONGER_TASKS,
    REPEATED_TASKS,
    Task,
)

RUNG_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
LONG_ALLOWANCE = 4
TUTORIAL = "tutorial"


def _adam(learning_rate: float) -> Recipe:
    return Recipe(Optimizer.ADAM, learning_rate, resolution=0.5)


def _rmsprop(learning_rate: float, epsilon: float = 1e-6) -> Recipe:
    return Recipe(Optimizer.RMSPROP, learning_rate, epsilon, resolution=0.5)


# Every fine-tuning gets the training time of this many steps of this recipe.
REFERENCE, REFERENCE_STEPS = _adam(3e-4), 2000

# The checkpoint's resolution is 320 px, so 0.5 is 160 px and 0.7 is 224 px. With momentum 0.9,
# RMSProp takes steps about as large as Adam's at ten times the learning rate.
FINE_TUNING = {
    "320px-batch-2": replace(_adam(7e-4), resolution=1.0, batch_size=2),
    "224px": replace(_adam(1e-3), resolution=0.7),
    "adam-1e-3": _adam(1e-3),
    TUTORIAL: Recipe(),
    "320px": replace(_adam(1e-3), resolution=1.0),
    "adam-3e-4": REFERENCE,
    "other-anchors": replace(_adam(1e-3), anchors_suit_boxes=False),
    "jitter-and-colour": replace(_adam(1e-3), augmentations=Augmentations.JITTER_AND_COLOUR),
    "no-crop": replace(_adam(1e-3), augmentations=Augmentations.NO_CROP),
    "320px-no-crop": replace(_adam(1e-3), resolution=1.0, augmentations=Augmentations.NO_CROP),
    "frozen-batch-norm": replace(_adam(1e-4), frozen_batch_norm=True),
    "batch-8": replace(_adam(1e-3), batch_size=8),
    "rmsprop-3e-5": _rmsprop(3e-5),
    "rmsprop-1e-5": _rmsprop(1e-5),
    "rmsprop-1e-2-epsilon-1": _rmsprop(1e-2, epsilon=1.0),
}
WITH_THREE_SEEDS = ("adam-3e-4", "adam-1e-3", "224px")
# A short training favours low resolutions and weak augmentations, so the longer runs vary those.
WITH_LONG_ALLOWANCE = ("adam-1e-3", "224px", "320px", "no-crop")
# This recipe is also trained under a plain cosine, to see whether holding the learning rate costs AP.
WITH_PLAIN_COSINE = "adam-1e-3"
PLAIN_COSINE = f"{WITH_PLAIN_COSINE}-cosine"

# These all have the given config's shape and length, and so cost the same. RMSProp's step is about
# learning rate / sqrt(epsilon) while epsilon is large. For each epsilon, the learning rates lie on
# both sides of the best one, and the highest are meant to diverge.
FROM_SCRATCH = {"given": Recipe(batch_size=8)} | {
    f"rmsprop-{learning_rate:g}-epsilon-{epsilon:g}": Recipe(
        Optimizer.RMSPROP, learning_rate, epsilon, batch_size=8
    )
    for epsilon, learning_rates in {
        1e-6: (4e-5, 4e-4, 4e-3, 0.4),
        1e-2: (4e-4, 4e-3, 4e-2),
        1.0: (4e-3, 4e-2, 0.4, 4.0),
    }.items()
    for learning_rate in learning_rates
}


def at_rising_resolutions(name: str) -> list[str]:
    """Return this fine-tuning recipe, and then those that differ from it only by a higher resolution."""
    own = FINE_TUNING[name]
    alike = (
        other
        for other, recipe in FINE_TUNING.items()
        if recipe.resolution >= own.resolution and replace(recipe, resolution=own.resolution) == own
    )
    return sorted(alike, key=lambda other: FINE_TUNING[other].resolution)


@dataclass(frozen=True)
class Run:
    task: Task
    name: str
    recipe: Recipe
    seed: int = 0
    allowance: int = 1  # as a multiple of the usual training time

    def path(self, table: Path, suffix: str = ".json") -> Path:
        longer = f"-x{self.allowance}" if self.allowance > 1 else ""
        return table / self.task.name / f"{self.name}{longer}-seed{self.seed}{suffix}"


def planned() -> Iterator[Run]:
    """Yield the runs in an order that keeps an unfinished table useful.

    fit.py and replay.py read only configs that were recorded on all of their tasks, and gain most
    from more tasks. So ten configs are recorded on every task first. The longest runs come last.
    """
    names = list(FINE_TUNING)
    for part, task in itertools.product((names[:10], names[10:]), FINE_TUNING_TASKS):
        yield from (Run(task, name, FINE_TUNING[name]) for name in part)
    repeated = [Run(task, *named) for named in FINE_TUNING.items() for task in REPEATED_TASKS]
    for run in repeated:
        if run.name == WITH_PLAIN_COSINE:
            yield Run(run.task, PLAIN_COSINE, replace(run.recipe, hold_until=0.0))
    yield from (Run(FROM_SCRATCH_TASK, *named) for named in FROM_SCRATCH.items())
    for seed in (1, 2):
        yield from (replace(run, seed=seed) for run in repeated if run.name in WITH_THREE_SEEDS)
    for name, task in itertools.product(WITH_LONG_ALLOWANCE, LONGER_TASKS):
        yield Run(task, name, FINE_TUNING[name], allowance=LONG_ALLOWANCE)
