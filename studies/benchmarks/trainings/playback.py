"""Play a search back on one task's recorded trainings, with the real halving and selection rules.

Time is counted in whole trainings. A seed picks the bootstrap sample of validation images that
every score is read from, and the order of the candidates that stand in for TPE's proposals.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.trial import Score, Stage, TrainingLength
from autotune.search import selection
from autotune.search.contender import Contender, Role
from autotune.search.halving import FirstScore, Halving, end_of_exploring
from autotune.space.portfolio import Portfolio
from studies.benchmarks.trainings import plan
from studies.benchmarks.trainings.analysis import Grid, as_searched, best

RUNGS = (*plan.RUNG_FRACTIONS, 1.0)
# In the recorded trainings, starting a worker and scoring took about these fractions of a training.
STARTING, SCORING = 0.05, 0.015
_STEPS = 1600


@dataclass(frozen=True)
class Case:
    """One search. `given` names the user's config, if the search is to start from it."""

    grid: Grid
    budget: float
    seed: int
    given: str | None = None

    def score(self, name: str, rung: float) -> Score:
        """Return a recorded score. It is 0 if the training had diverged by then."""
        samples = self.grid[name].resampled_aps[RUNGS.index(rung) :] or [(0.0,)]
        ap = samples[0][self.seed % len(samples[0])]
        return Score(0, ap, ap, samples[0], fraction=rung)

    def shuffled(self) -> list[str]:
        return random.Random(self.seed).sample(list(self.grid), len(self.grid))


@dataclass(frozen=True)
class Ending:
    """The emitted recipe, and the fraction of its training that the search's model has had."""

    name: str
    progress: float

    def model_share(self, grid: Grid) -> float:
        """Estimate the model's validation AP, as a fraction of the best recipe's validation AP."""
        ap = np.interp(self.progress, (0, *RUNGS), (0, *grid[self.name].curve))
        return float(ap) / best(grid).validation_ap


def search(case: Case, fitted: Portfolio, members: Sequence[str]) -> Ending:
    """Replay autotune's search. `members` has the names of the portfolio's recipes."""
    known = {name: _untrained(case, name) for name in case.grid}
    begun = [case.given or members[0]]
    if plan.TUTORIAL in known and not case.given:
        # The tutorial's config contradicts itself, so it is trained only for comparison.
        known[plan.TUTORIAL] = replace(
            known[plan.TUTORIAL], stage=Stage.BASELINE, role=Role.FOR_COMPARISON
        )
        begun.append(plan.TUTORIAL)
    elapsed, firsts = 0.0, list[FirstScore]()
    while True:
        left = case.budget - elapsed
        end = end_of_exploring(firsts, elapsed, case.budget, fitted.exploration_share)
        halving = Halving([known[name] for name in begun], fitted, RUNGS[0], end - elapsed, left)
        first = halving.standings()[0]
        leader = first.candidate["name"]
        rates_first = first.stage is Stage.RATE or len(begun) % 2 == 1
        proposed = _proposals(case, members, leader, rates_first)
        queue = halving.queue(known[name] for name in proposed if name not in begun)
        chosen = next(queue, None)
        # The table has no score between two rungs, so stop if the next rung is out of reach.
        if not chosen or chosen.seconds_to(rung := chosen.next_rung(RUNGS[0])) > left:
            break
        name = chosen.candidate["name"]
        if not chosen.scores and chosen.role is Role.CHALLENGER:
            is_rate = case.grid[name].run.recipe.settings == case.grid[leader].run.recipe.settings
            if is_rate and name not in begun:
                chosen = replace(chosen, stage=Stage.RATE)
            firsts.append(FirstScore(elapsed, chosen.stage, case.score(name, rung)))
        elapsed += chosen.seconds_to(rung)
        step, scores = chosen.step_at(rung), (*chosen.scores, case.score(name, rung))
        known[name] = replace(
            chosen, scores=scores, step=step, saved_step=step, overhead_seconds=SCORING
        )
        if name not in begun:
            begun.append(name)
    winner = selection.winner([known[name] for name in begun])
    assert winner
    return Ending(winner.candidate["name"], min(1.0, winner.progress + left * (winner is chosen)))


def _untrained(case: Case, name: str) -> Contender:
    return Contender(
        Candidate(name=name),
        TrainingLength(_STEPS, _STEPS),
        role=Role.INCUMBENT if name == case.given else Role.CHALLENGER,
        step_seconds=1 / _STEPS,
        overhead_seconds=STARTING + SCORING,
    )


def _proposals(case: Case, members: Sequence[str], leader: str, rates_first: bool) -> Iterator[str]:
    """Yield the portfolio and the leader's other learning rates, and then the rest in random order."""
    recipes = {name: row.run.recipe for name, row in case.grid.items() if row.run.recipe.optimizer}
    own = recipes.get(leader, plan.REFERENCE)
    rates = [name for name, recipe in recipes.items() if recipe.settings == own.settings]
    rates.sort(key=lambda name: abs(math.log(recipes[name].step_size / own.step_size)))
    yield from (*rates, *members) if rates_first else (*members, *rates)
    yield from (name for name in as_searched(case.grid, case.shuffled()) if name in recipes)
