"""Run the emitted file cold, by the library's own loop. If it fails, retreat and run the next."""

from dataclasses import replace

from autotune.core.candidate import Candidate
from autotune.core.trial import Measurement, Outcome, Trial
from autotune.core.units import format_size
from autotune.search import growth
from autotune.search.home import shrinking
from autotune.search.margin import stepped_down
from autotune.search.space import Space
from autotune.search.standing import Choice
from autotune.search.timetable import Timetable

_WORTH_STARTING = 0.75  # of the estimate: with nothing else to spend the time on, it is tried
_MOST_ATTEMPTS = 4
_LONGER_WATCH = 4


def confirm(timetable: Timetable, space: Space) -> None:
    lab, standing = timetable.lab, timetable.standing
    if standing.confirmation and standing.confirmation.measured.ok:  # before a crash
        return
    patience = 1
    for _ in range(_MOST_ATTEMPTS):
        candidate = standing.choice.candidate
        if lab.costs.budget.left < _WORTH_STARTING * lab.costs.least_confirmation(candidate.shape):
            return
        standing.confirmation = standing.projected_bytes = None
        judge = _Judge(timetable, candidate)
        trial = lab.confirm(candidate, patience, judge)
        outcome = trial.measured.outcome
        if outcome is Outcome.OK:
            standing.confirmation = trial
            lab.checkpoint()
            _measure_evaluation(timetable, trial)
            return
        standing.unconfirmed = f"the last attempt ended as {outcome}: {trial.measured.reason}"
        if judge.leaks or outcome is Outcome.INVALID:  # no other candidate cures these
            standing.confirmation = trial
            if not judge.leaks or patience > 1:
                return
            patience = _LONGER_WATCH  # slow creep looks like a leak until it levels off
        elif not outcome.accidental:
            following = _retreat(timetable, space, trial)
            if following is None:
                standing.history.clear()
                standing.infeasible = f"Nothing is left to try after {candidate.shape} failed in the library's own loop: {trial.measured.reason}. {_cure(timetable, trial)}"
                return
            standing.gain = standing.gain if following.trial is standing.choice.trial else None
            standing.history.append(following)
            standing.unconfirmed = f"{candidate.shape} failed there ({trial.measured.reason}), and no time was left for this one"


def _cure(timetable: Timetable, trial: Trial) -> str:
    if trial.measured.outcome is Outcome.DIVERGED:
        return "Allow a lower --learning-rate."
    if trial.measured.outcome is Outcome.GPU_OOM:
        return "It would take more GPU memory."
    needed = timetable.fitter.library_bytes(trial.candidate.shape, trial.candidate.buffers) * 1.2
    return f"It would take a --host-memory of about {format_size(needed)}."


class _Judge:
    """A run that ended well still fails if it left no headroom, or will leave none by its end."""

    def __init__(self, timetable: Timetable, candidate: Candidate) -> None:
        self.leaks = False
        self._standing = timetable.standing
        self._limits = timetable.lab.runner.pool.limits
        self._planned_steps = timetable.lab.planned_images(candidate) // candidate.batch_size

    def __call__(self, measured: Measurement) -> Measurement:
        limits, peak = self._limits, measured.peak_host_bytes or 0
        if not measured.ok:
            return measured
        if limits.gpu_load(measured.peak_gpu_bytes) > 1:
            reason = f"{format_size(measured.peak_gpu_bytes or 0)} of GPU memory leaves too little headroom"
            return replace(measured, outcome=Outcome.GPU_OOM, reason=reason)
        if leak := growth.leak_bytes_per_step(measured.memory_curve):
            projected = int(peak + leak * max(0, self._planned_steps - (measured.steps or 0)))
            words = f"memory grows by {format_size(leak)} a step, which comes to {format_size(projected)} by step {self._planned_steps:,}"
            self._standing.projected_bytes = projected
            if projected > limits.usable_host_bytes:
                self.leaks = True
                reason = f"{words}, too much for the limit of {format_size(limits.host_bytes)}"
                return replace(measured, outcome=Outcome.HOST_OOM, reason=reason)
            self._standing.warn(f"{words}. That fits, but a longer training may not")
        if peak > limits.usable_host_bytes:
            reason = f"its peak of {format_size(peak)} leaves less than 10% of the limit free"
            return replace(measured, outcome=Outcome.HOST_OOM, reason=reason)
        return measured


def _retreat(timetable: Timetable, space: Space, failed: Trial) -> Choice | None:
    fitter, choice, candidate = timetable.fitter, timetable.standing.choice, failed.candidate
    reason = f"in the library's own loop at {candidate.shape}, {failed.measured.reason}"
    if failed.measured.outcome is Outcome.DIVERGED:
        return stepped_down(choice, space, f"because {reason}")

    fitter.correct(failed)

    def fits(option: Candidate) -> bool:
        return (
            not fitter.known_too_large(option.shape, option.buffers)
            and fitter.load(option.shape, option.buffers) <= 1
        )

    # Buffers do not change what is learnt, so the candidate's score stands.
    leaner = (replace(candidate, buffers=buffers) for buffers in fitter.levels(candidate.shape))
    if option := next(filter(fits, leaner), None):
        return choice.changed(option, reason, choice.trial)
    # Then an earlier leader, which has been scored, before a shape that has not.
    same_rate = (
        earlier
        for earlier in reversed(timetable.standing.history)
        if earlier.candidate.epsilon == candidate.epsilon
        and space.reshaped(candidate, earlier.candidate.shape).learning_rate
        >= 0.9 * earlier.candidate.learning_rate
        and earlier.trial
    )
    if earlier := next((earlier for earlier in same_rate if fits(earlier.candidate)), None):
        return earlier
    smaller = (
        replace(space.reshaped(candidate, shape), buffers=buffers)
        for shape in shrinking(space, candidate.shape)
        for buffers in fitter.levels(shape)
    )
    option = next(filter(fits, smaller), None)
    if (
        option
        and candidate.batch_size == space.user.batch_size != option.batch_size
        and candidate.shape.pixels <= space.user.shape.pixels
    ):
        timetable.lab.emitter.users_batch_fits = False
    return choice.changed(option, reason) if option else None


def _measure_evaluation(timetable: Timetable, confirmation: Trial) -> None:
    lab, standing = timetable.lab, timetable.standing
    left = lab.costs.budget.left
    if not lab.materials.evaluates or left < _WORTH_STARTING * lab.costs.evaluation(
        confirmation.candidate.shape
    ):
        return
    lab.progress.stage("Measuring the evaluation's memory")
    measured = lab.evaluation_peak(confirmation, left)
    if measured.ok:
        standing.evaluation_bytes = measured.peak_host_bytes
    elif measured.outcome is not Outcome.TIMEOUT:
        standing.warn(
            f"the library's own evaluation of this config ended as {measured.outcome}: {measured.reason}"
        )
