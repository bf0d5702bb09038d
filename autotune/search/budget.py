"""Divide the time that is left: how long probes are, and what must be kept for the end."""

import math
from dataclasses import dataclass, replace

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Fidelity, Stage, Suggestion, Trial
from autotune.core.units import counted
from autotune.search.state import SearchState
from autotune.search.view import View

_FIT_STEPS, _FIT_SECONDS = 24, 5.0
_FIRST_PROBE_SECONDS = 80.0  # nothing is known yet, and a large model starts slowly
_BRIEF_STEPS = (4, 60)
_MOST_BRIEF_SHARE = 0.08  # of the budget
_PROBES_PER_SEARCH = 32  # full-length probes at the starting shape that the time would buy
# From scratch on BCCD, AP after 100 steps says little and after 400 ranks candidates well. So a
# short budget gives up a little length to try every knob, and then buys fewer probes.
_PROBES_FOR_EVERY_KNOB, _TELLING_STEPS = 14, 400
_FEWEST_PROBES, _ROUGH_STEPS = 7, 250
_FEWEST_STEPS = 60
_NEAR = 1.5
_FEWEST_HELD_OUT = 10
_HELD_OUT_RANGE = (100, 2000)
_CONFIRMING_SHARE = 0.04
_CONFIRMING_STEPS = (4, 100)
_TIGHT_LOAD = 0.93  # a candidate this near its limit may need a second confirmation
_SLACK = 1.1
_MOST_ACCIDENTS_IN_A_ROW = 3


@dataclass(frozen=True)
class Budget:
    view: View

    # What trials take

    def fitting(self, shape: Shape) -> float:
        """Beyond its worker's start, with room for a start that runs late."""
        return 0.0 if shape in self.view.memory.fitted else 2 * _FIT_SECONDS

    def probing(self, candidate: Candidate) -> float:
        view, shape, fidelity = self.view, candidate.shape, self.view.state.fidelity
        assert fidelity is not None
        scoring = len(fidelity.rungs) * view.time.scoring(shape, fidelity.held_out_images)
        training = view.time.training(shape, fidelity.rungs[-1])
        return view.startup_seconds(candidate) + training + scoring

    def brief(self, shape: Shape) -> float:
        """Of a probe that only has to show that the loss holds."""
        least, most = (self.view.time.steps(shape, count) for count in _BRIEF_STEPS)
        return max(least, min(most, _MOST_BRIEF_SHARE * self.view.snapshot.budget_seconds))

    def confirming_steps(self, shape: Shape) -> float:
        share = _CONFIRMING_SHARE * self.view.snapshot.budget_seconds
        return max(self.view.time.steps(shape, _CONFIRMING_STEPS[0]), 10.0, share)

    def affordable_confirming_steps(self, shape: Shape) -> float:
        """More, where time is left over and a slow model would otherwise show too few steps."""
        spare = self.view.seconds_left - self.least_confirmation(shape) - self.evaluation(shape)
        enough = self.view.time.steps(shape, _CONFIRMING_STEPS[1])
        return max(self.confirming_steps(shape), min(enough, spare / 2))

    def _script_start(self, shape: Shape) -> float:
        return self.view.problem.generation.overhead.starts * self.view.time.cold_start(shape)

    def least_confirmation(self, shape: Shape) -> float:
        return self._script_start(shape) + self.view.time.steps(shape, _CONFIRMING_STEPS[0])

    def evaluation(self, shape: Shape) -> float:
        starts = self.view.problem.generation.overhead.evaluation_starts
        return starts * self.view.time.cold_start(shape)

    # What is kept back

    def kept_for_confirming(self, candidate: Candidate) -> float:
        """A higher resolution is worth more than knowing the evaluation's memory."""
        view, shape = self.view, candidate.shape
        least = self.least_confirmation(shape)
        if least + view.time.cold_start(shape) > view.snapshot.budget_seconds:
            return 0.0  # even the whole budget could not have held it
        confirmation = self._script_start(shape) + self.confirming_steps(shape)
        if view.memory.load(shape, candidate.buffers) > _TIGHT_LOAD:
            return confirmation + least
        return confirmation + self.evaluation(shape) * (shape.pixels <= view.best.shape.pixels)

    @property
    def before_confirming(self) -> float:
        """A trial that runs late may take all else, but not the shortest confirmation's time."""
        best = self.view.best
        kept = min(self.kept_for_confirming(best), self.least_confirmation(best.shape))
        return self.view.seconds_left - kept

    def spare(self, winner: Candidate) -> float:
        """What is left for learning, should `winner` be the one to check, repeat and confirm."""
        view, reference = self.view, self.view.state.reference
        ending = self.brief(winner.shape) + self.kept_for_confirming(winner)
        if view.state.fidelity:
            repeated = [winner, reference.candidate] if reference else [winner]
            ending += _SLACK * sum(map(self.probing, repeated))
            if winner.shape != view.best.shape:  # its own probe will have started it
                ending -= _SLACK * view.startup_seconds(winner)
        return view.seconds_left - ending

    def price(self, candidate: Candidate) -> float:
        """Of the spare time: its fit, its probe, and the longer ending should it win."""
        longer = max(0.0, self.spare(self.view.best) - self.spare(candidate))
        return self.fitting(candidate.shape) + self.probing(candidate) + longer

    def affords(self, candidate: Candidate, kept_seconds: float = 0.0) -> bool:
        latest = self.view.trials[-_MOST_ACCIDENTS_IN_A_ROW:]
        if all(trial.measured.outcome.accidental for trial in latest):
            return False
        return self.price(candidate) <= self.spare(self.view.best) - kept_seconds

    # Suggestions

    def fit(self, candidate: Candidate, within: float) -> Suggestion | None:
        """The next measurement of its shape in a fresh process, or None once that is settled."""
        view, shape = self.view, candidate.shape
        if running := view.running(candidate, Stage.FIT):
            return running
        if (buffers := view.memory.to_measure(shape)) is None or within < 1:
            return None
        expected = view.time.cold_start(shape) + _FIT_SECONDS + view.time.steps(shape, 2)
        if view.time.images_per_second(shape) is None:
            expected = max(_FIRST_PROBE_SECONDS, within / 12)
        gentle = view.problem.gentle(candidate.but(buffers=buffers))
        return view.suggestion(
            gentle, Stage.FIT, expected, within, steps=_FIT_STEPS, train_seconds=_FIT_SECONDS
        )

    def unscored(
        self, candidate: Candidate, stage: Stage, seconds: float, steps: int
    ) -> Suggestion | None:
        """None if there is no time for it."""
        expected, within = self.view.startup_seconds(candidate) + seconds, self.before_confirming
        if (running := self.view.running(candidate, stage)) or expected > within:
            return running
        return self.view.suggestion(
            candidate, stage, expected + seconds, within, steps=steps, train_seconds=seconds
        )

    def briefly(self, candidate: Candidate, stage: Stage) -> Suggestion | None:
        seconds, step_seconds = (
            self.brief(candidate.shape),
            self.view.time.steps(candidate.shape, 1),
        )
        steps = round(seconds / step_seconds) if step_seconds else _BRIEF_STEPS[0]
        suggestion = self.unscored(candidate, stage, seconds, steps)
        return suggestion and replace(suggestion, train_seconds=2 * seconds)

    def probe(self, candidate: Candidate, stage: Stage, against: Trial | None = None) -> Suggestion:
        """One that runs late may eat into the repeats, but never into the confirmation."""
        view, within = self.view, self.before_confirming
        if stage not in (Stage.BASELINE, Stage.REPEAT):
            within = view.seconds_left - self.kept_for_confirming(view.best)
        terms = {"fidelity": view.state.fidelity, "against": against and against.number}
        return view.suggestion(candidate, stage, self.probing(candidate), within, **terms)

    def with_fidelity(self) -> SearchState:
        """Without one, and with the reason, where probes cannot tell accuracy."""
        view, start, held_out = self.view, self.view.best, self.view.setup.held_out_records
        if held_out < _FEWEST_HELD_OUT:
            why = f"there are only {counted(held_out, 'held-out image')}"
            return replace(view.state, unresolved=why)
        spare_steps = self.spare(start) / (view.time.steps(start.shape, 1) or math.inf)
        steps = max(
            spare_steps / _PROBES_PER_SEARCH,
            min(spare_steps / _PROBES_FOR_EVERY_KNOB, _TELLING_STEPS),
            min(spare_steps / _FEWEST_PROBES, _ROUGH_STEPS),
        )
        if steps < _FEWEST_STEPS:
            return replace(view.state, unresolved="the budget is too short for probes that tell")
        steps = min(steps, max(view.planned_images(start) / start.batch_size, _FEWEST_STEPS))
        halvings = 2 if steps >= 2 * _TELLING_STEPS else 1
        first = int(steps / 2**halvings) * start.batch_size
        rungs = tuple(first << rung for rung in range(halvings + 1))
        # An earlier run's scores count only on its own terms, so those are kept if they are near.
        for earlier in [t.measured.scores for t in view.setup.earlier.learnt if t.scored_in_full][
            -1:
        ]:
            if 1 / _NEAR < earlier[-1].images / rungs[-1] < _NEAR:
                rungs = tuple(score.images for score in earlier)
        affordable = min(max(rungs[0] // 8, _HELD_OUT_RANGE[0]), _HELD_OUT_RANGE[1])
        return replace(view.state, fidelity=Fidelity(rungs, min(held_out, affordable)))
