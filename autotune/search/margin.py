"""Keep the learning rate well below where training diverges."""

from dataclasses import replace

from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import significant
from autotune.search.space import Space
from autotune.search.standing import Choice
from autotune.search.timetable import Timetable

_FACTOR = 3
_ROUNDING = 1.05


def stepped_down(choice: Choice, space: Space, why: str) -> Choice | None:
    """None where the user's bounds allow no lower rate."""
    candidate = choice.candidate
    lower = space.with_rate(
        candidate, significant(candidate.learning_rate / _FACTOR), candidate.epsilon
    )
    return None if lower == candidate else choice.changed(lower, f"stepped down {why}")


def keep_margin(timetable: Timetable, space: Space) -> None:
    """Step the rate down until three times it does not diverge."""
    lab, standing = timetable.lab, timetable.standing
    while True:
        candidate = standing.choice.candidate
        stressed = replace(
            candidate, learning_rate=significant(candidate.learning_rate * _FACTOR, 3)
        )
        trial = _already_shown(stressed, lab.trials) or timetable.try_briefly(
            stressed, Stage.MARGIN
        )
        if trial and trial.measured.outcome in (Outcome.OK, Outcome.PRUNED):
            return
        if trial is None or trial.measured.outcome is not Outcome.DIVERGED:
            standing.warn(
                f"the learning rate could not be tried at {_FACTOR} times its value, so its margin is unknown"
            )
            return
        seen = f"at a rate of {trial.candidate.learning_rate:g}, {trial.measured.reason}"
        lower = stepped_down(standing.choice, space, f"for a margin: {seen}")
        if lower is None:
            standing.warn(f"the learning rate that you asked for has little margin: {seen}")
            return
        standing.history.append(lower)


def _already_shown(stressed: Candidate, trials: list[Trial]) -> Trial | None:
    """A trial that diverged at this rate or below, or else one that held at it or above."""
    rate = stressed.learning_rate
    alike = [
        trial
        for trial in trials
        if trial.stage is not Stage.FIT
        and replace(trial.candidate, learning_rate=rate, decay=stressed.decay) == stressed
    ]
    diverged = [
        t
        for t in alike
        if t.measured.outcome is Outcome.DIVERGED and t.candidate.learning_rate <= rate * _ROUNDING
    ]
    held = [
        t
        for t in alike
        if t.measured.outcome in (Outcome.OK, Outcome.PRUNED)
        and t.candidate.learning_rate >= rate / _ROUNDING
        and t.candidate.decay == stressed.decay
    ]
    return next(iter(diverged + held), None)
