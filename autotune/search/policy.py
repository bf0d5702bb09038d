"""The phases, in order."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from autotune.core.result import Objective
from autotune.core.trial import Score, Stage, Suggestion, Trial
from autotune.search import compare
from autotune.search.phases import baseline, confirm, coordinate, fit, rate, throughput, tpe, verify
from autotune.search.state import Decision, Snapshot, Step
from autotune.search.view import Setup, View

_GRACE_SECONDS = 2.0  # past the end, for another driver's last trial


@dataclass(frozen=True)
class Phase:
    """`name` is stored, to resume by."""

    name: str
    activity: str
    step: Callable[[View], Step]
    applies: Callable[[View], object] = lambda view: True


def _scores(view: View) -> bool:
    return view.state.fidelity is not None


class Policy:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        timing = setup.space.problem.objective is Objective.THROUGHPUT
        margin = "Checking the learning rate's margin"
        self.phases = (
            Phase("fit", "Finding what fits", fit.step),
            Phase("baseline", "Measuring your config", baseline.users_config),
            Phase("previous_best", "Measuring the previous best", baseline.previous_best),
            Phase("throughput", "Timing batch sizes", throughput.step, lambda view: timing),
            Phase("rate", "Tuning the learning rate", rate.step, _scores),
            *(
                Phase(knob.name, knob.activity, functools.partial(coordinate.step, knob), _scores)
                for knob in setup.space.searched
            ),
            Phase("tpe", "Trying Optuna's proposals", tpe.step, _scores),
            Phase("margin", margin, verify.margin),
            Phase("repeat", "Repeating on a fresh seed", verify.repeat, _scores),
            Phase("last_margin", margin, verify.margin),  # the repeat may have changed the winner
            Phase("confirm", "Confirming with the library's own loop", confirm.step),
        )

    def suggest(self, snapshot: Snapshot) -> Decision:
        view = View(self.setup, snapshot)
        if view.seconds_left < -_GRACE_SECONDS:
            view = View(self.setup, replace(snapshot, running=()))
        # A phase that a stored run never had is skipped once a later one is done.
        done = [i for i, phase in enumerate(self.phases) if phase.name in view.state.phases_done]
        for phase in self.phases[max(done, default=-1) + 1 :]:
            runs = not view.state.infeasible and phase.applies(view)
            step = phase.step(view) if runs else Step(view.state)
            if step.wanted:
                start = _startable(view.at(step.state), step.wanted)
                return Decision(step.state, start[: snapshot.free_slots], phase.activity)
            view = view.at(replace(step.state, phases_done=(*step.state.phases_done, phase.name)))
        return Decision(view.state)

    def should_stop(
        self, trials: Sequence[Trial], suggestion: Suggestion, scores: Sequence[Score]
    ) -> str | None:
        """Asked at each rung but the last. The reason, if it should."""
        rival = None if suggestion.against is None else trials[suggestion.against]
        if rival is None or compare.keeps_up(self.setup.space, scores, suggestion.candidate, rival):
            return None
        return f"behind after {scores[-1].images:,} images"


def _startable(view: View, wanted: Sequence[Suggestion]) -> tuple[Suggestion, ...]:
    """A driver that finds all of them under way asks the sampler, while candidates still compete."""
    if free := tuple(one for one in wanted if not view.running(one.candidate, one.stage)):
        return free
    competing = wanted[0].stage in (Stage.RATE, Stage.CHALLENGE) and view.state.incumbent.trial
    return tpe.propose(view) if competing else ()
