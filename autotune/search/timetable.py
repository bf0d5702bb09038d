"""Divide the time that is left: how long probes are, and what must be kept for the end."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.trial import Stage, Trial
from autotune.core.units import counted
from autotune.search.exam import Exam
from autotune.search.fit import Fitter
from autotune.search.lab import Lab
from autotune.search.standing import Standing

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
_TIGHT_LOAD = 0.93  # a candidate this near its limit may need a second confirmation
_SLACK = 1.1


@dataclass
class Timetable:
    lab: Lab
    fitter: Fitter
    standing: Standing

    def brief_seconds(self, candidate: Candidate) -> float:
        """Of a probe that only has to show that the loss holds."""
        costs = self.lab.costs
        least, most = (
            costs.training(candidate.shape, steps * candidate.batch_size) for steps in _BRIEF_STEPS
        )
        return max(least, min(most, _MOST_BRIEF_SHARE * costs.budget.seconds))

    def try_briefly(self, candidate: Candidate, stage: Stage) -> Trial | None:
        """None if there is no time for it."""
        seconds, within = self.brief_seconds(candidate), self.seconds_before_confirming()
        if self.lab.startup_seconds(candidate) + seconds > within:
            return None
        step_seconds = self.lab.costs.training(candidate.shape, candidate.batch_size)
        steps = round(seconds / step_seconds) if step_seconds else _BRIEF_STEPS[0]
        return self.lab.try_out(candidate, stage, steps, 2 * seconds, within)

    def seconds_before_confirming(self) -> float:
        """A probe that runs late may take all else, but not the shortest confirmation's time."""
        leader, costs = self.standing.choice.candidate, self.lab.costs
        return costs.budget.left - min(
            self.kept_for_confirming(leader), costs.least_confirmation(leader.shape)
        )

    def confirming_seconds(self, candidate: Candidate) -> float:
        """A higher resolution is worth more than knowing the evaluation's memory."""
        costs, shape = self.lab.costs, candidate.shape
        if self.fitter.load(shape, candidate.buffers) > _TIGHT_LOAD:
            return costs.confirmation(shape) + costs.least_confirmation(shape)
        higher = shape.pixels > self.standing.choice.candidate.shape.pixels
        return costs.confirmation(shape) + (0.0 if higher else costs.evaluation(shape))

    def kept_for_confirming(self, candidate: Candidate) -> float:
        """Nothing, where even the whole budget could not have held a confirmation."""
        costs = self.lab.costs
        if (
            costs.least_confirmation(candidate.shape) + costs.cold_start(candidate.shape)
            > costs.budget.seconds
        ):
            return 0.0
        return self.confirming_seconds(candidate)

    def spare_seconds(self, winner: Candidate) -> float:
        """What is left for learning, should `winner` be the one to check, repeat and confirm."""
        lab, standing = self.lab, self.standing
        ending = self.brief_seconds(winner) + self.kept_for_confirming(winner)
        if exam := standing.exam:
            repeated = [winner, standing.incumbent.candidate] if standing.incumbent else [winner]
            ending += _SLACK * sum(lab.exam_seconds(candidate, exam) for candidate in repeated)
            if winner.shape != standing.choice.candidate.shape:  # its own exam will have started it
                ending -= _SLACK * lab.startup_seconds(winner)
        return lab.costs.budget.left - ending

    def plan_exam(self) -> None:
        """Leaves the exam None, and says why, where probes cannot tell accuracy."""
        home, lab = self.standing.choice.candidate, self.lab
        held_out = lab.materials.held_out_records
        if held_out < _FEWEST_HELD_OUT:
            self.standing.unresolved = f"there are only {counted(held_out, 'held-out image')}"
            return
        step_seconds = lab.costs.training(home.shape, home.batch_size) or float("inf")
        spare_steps = self.spare_seconds(home) / step_seconds
        steps = max(
            spare_steps / _PROBES_PER_SEARCH,
            min(spare_steps / _PROBES_FOR_EVERY_KNOB, _TELLING_STEPS),
            min(spare_steps / _FEWEST_PROBES, _ROUGH_STEPS),
        )
        if steps < _FEWEST_STEPS:
            self.standing.unresolved = "the budget is too short for probes that tell"
            return
        steps = min(steps, max(lab.planned_images(home) / home.batch_size, _FEWEST_STEPS))
        halvings = 2 if steps >= 2 * _TELLING_STEPS else 1
        first = int(steps / 2**halvings) * home.batch_size
        rungs = tuple(first << rung for rung in range(halvings + 1))
        # An earlier run's scores count only on its own terms, so those are kept if they are near.
        if (earlier := lab.earlier.rungs) and 1 / _NEAR < earlier[-1] / rungs[-1] < _NEAR:
            rungs = earlier
        affordable = min(max(rungs[0] // 8, _HELD_OUT_RANGE[0]), _HELD_OUT_RANGE[1])
        self.standing.exam = Exam(rungs, min(held_out, affordable), lab.seed)
