"""`--objective throughput`: find the fastest batch, at the user's resolution and augmentation."""

from collections.abc import Sequence

from autotune.core.candidate import Shape
from autotune.core.trial import Stage, Trial
from autotune.search import agenda
from autotune.search.contest import Contest
from autotune.search.home import buffers_reason

# On an idle machine, timings of one shape over 20 s differ by up to about this much.
NOISE = 0.05

_TIMINGS_PER_SEARCH = 8
_TIMING_SECONDS = (5.0, 60.0)
_LEAST_STEPS = 4
_MOST_MISSES = 2


def timing_of(trials: Sequence[Trial], shape: Shape) -> float | None:
    """Images a second, from the probe that was run to time this shape."""
    timed = (t for t in trials if t.stage is Stage.SPEED and t.candidate.shape == shape)
    return next((t.measured.images_per_second for t in timed if t.measured.ok), None)


def find_fastest(contest: Contest) -> None:
    """Larger batches until two in a row gain nothing, or else smaller ones until one does not."""
    timetable, standing, start = contest.timetable, contest.standing, contest.leader
    low, high = _TIMING_SECONDS
    seconds = min(max(timetable.spare_seconds(start) / _TIMINGS_PER_SEARCH / 2, low), high)
    if (best := _time(contest, start.batch_size, seconds)) is None:
        return
    for sizes, patience in zip(agenda.batches(contest), (_MOST_MISSES, 1), strict=True):
        misses = 0
        for size in sizes:
            if misses == patience or (speed := _time(contest, size, seconds)) is None:
                break
            misses += 1
            if speed > best * (1 + NOISE):
                reason = (
                    f"{speed:.3g} images/s, against {best:.3g} at batch {contest.leader.batch_size}"
                )
                _take_the_lead(contest, size, reason)
                best, misses = speed, 0
        if contest.leader != start:
            standing.dethroned = standing.dethroned or "was beaten in throughput"
            return


def _take_the_lead(contest: Contest, size: int, reason: str) -> None:
    fitter, standing = contest.timetable.fitter, contest.standing
    wanted = agenda.at_batch(contest, size)
    leaner = buffers_reason(fitter, contest.space, wanted.shape)
    fitted = fitter.fit(wanted, 0)
    assert fitted is not None
    standing.history.append(standing.choice.changed(wanted, reason).changed(fitted, leaner))


def _time(contest: Contest, batch_size: int, seconds: float) -> float | None:
    """None where it does not fit, or there is no time."""
    timetable, wanted = contest.timetable, agenda.at_batch(contest, batch_size)
    lab, fitter, shape = timetable.lab, timetable.fitter, wanted.shape
    if known := timing_of(lab.trials, shape):
        return known
    seconds = max(seconds, lab.costs.training(shape, _LEAST_STEPS * batch_size))
    needed = lab.startup_seconds(wanted) + fitter.seconds_to_fit(shape) + seconds
    if not fitter.might_fit(shape) or needed > timetable.spare_seconds(wanted):
        return None
    if fitted := fitter.fit(wanted, timetable.seconds_before_confirming()):
        within = timetable.seconds_before_confirming()
        lab.try_out(contest.space.gentle(fitted), Stage.SPEED, 10**6, seconds, within)
    return timing_of(lab.trials, shape)
