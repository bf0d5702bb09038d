"""The user's own config: measure it on every candidate's terms, and hold the leader against it."""

from dataclasses import replace

from autotune.core.trial import Outcome, Stage
from autotune.search import evidence
from autotune.search.contest import Contest
from autotune.search.fit import WORTH_MEASURING
from autotune.search.margin import keep_margin
from autotune.search.space import Space
from autotune.search.standing import Choice
from autotune.search.timetable import Timetable

_MOST_OF_SPARE_TIME = 0.4


def measure_baseline(timetable: Timetable, space: Space) -> None:
    lab, standing, user, exam = (
        timetable.lab,
        timetable.standing,
        space.user,
        timetable.standing.exam,
    )
    ended = [
        t for t in lab.trials if t.stage is Stage.BASELINE and not t.measured.outcome.accidental
    ]
    if ended:  # before a crash
        standing.baseline = ended[-1]
        return
    own = [
        t
        for t in lab.trials
        if (t.candidate.shape, t.candidate.buffers) == (user.shape, user.buffers)
    ]
    if own and own[-1].measured.outcome.out_of_memory:
        standing.baseline = own[-1]
        return
    if why_not := _why_not_run(timetable, space):
        standing.no_baseline = why_not
        return
    home = standing.choice.candidate
    for _ in range(2):  # a crash or a hang need not be the config's fault
        if exam and lab.exam_seconds(user, exam) <= _MOST_OF_SPARE_TIME * timetable.spare_seconds(
            home
        ):
            standing.baseline = lab.examine(
                user, Stage.BASELINE, exam, timetable.seconds_before_confirming()
            )
        elif lab.startup_seconds(user) + timetable.brief_seconds(user) <= timetable.spare_seconds(
            home
        ):
            standing.baseline = timetable.try_briefly(user, Stage.BASELINE)
        if not (standing.baseline and standing.baseline.measured.outcome.accidental):
            return


def _why_not_run(timetable: Timetable, space: Space) -> str | None:
    fitter, user, limits = timetable.fitter, space.user, timetable.lab.runner.pool.limits
    host_load = fitter.probe_bytes(user.shape, user.buffers) / limits.host_bytes
    if max(host_load, limits.gpu_load(fitter.gpu_bytes(user.shape))) > WORTH_MEASURING:
        return f"it {fitter.need(user.shape, user.buffers)}"
    if fitter.known_too_large(user.shape, user.buffers):
        return "it is no smaller than a shape that ran out of memory"
    if user.batch_size % limits.replicas or not (
        space.framing.batches_as_written or user.batch_size == 1
    ):
        return f"its batch of {user.batch_size} cannot be formed"
    return None


def repeat(contest: Contest) -> None:
    """Leader and baseline run again on a fresh seed, which gives the verdict."""
    timetable, standing, space = contest.timetable, contest.standing, contest.space
    if standing.choice.candidate == space.user:
        return
    compared = standing.incumbent is not None
    if trials := contest.rematch([standing.choice.candidate, *[space.user] * compared]):
        ours, *theirs = trials
        if ours.measured.outcome is Outcome.DIVERGED:
            keep_margin(timetable, space)  # which now knows of this
            return
        if all(trial.scored_in_full for trial in (ours, *theirs)):
            standing.history[-1] = replace(standing.choice, trial=ours)
            standing.baseline = theirs[0] if theirs else standing.baseline

    winner, baseline = standing.choice.trial, standing.baseline
    if winner and winner.stage is not Stage.REPEAT:
        standing.warn(
            "the winner could not be repeated on a fresh seed, so its AP may be partly luck"
        )
    if winner and baseline and compared:
        standing.gain = evidence.gain(winner, baseline)
        if standing.gain.low <= 0:
            _fall_back(timetable, space)


def _fall_back(timetable: Timetable, space: Space) -> None:
    """The leader's gain did not hold, so the user's values stand as far as they can."""
    standing = timetable.standing
    least, baseline, gain = standing.history[0], standing.baseline, standing.gain
    assert baseline is not None and gain is not None
    if least.candidate == space.user:
        fallback = replace(least, trial=baseline)
    elif least.trial and evidence.gain(least.trial, baseline).high >= 0:
        fallback = least
    elif gain.high < 0 and replace(least.candidate, decay=space.user.decay) == space.user:
        fallback = Choice(space.user, trial=baseline)
        standing.warn(
            "with `decay: 0` no rate did as well as your config, so its decay stands. It still lowers the rate at every step; give the search a longer budget"
        )
    else:
        return
    if fallback.candidate != standing.choice.candidate:
        assert fallback.trial is not None
        standing.history.append(fallback)
        standing.gain = (
            None if fallback.trial is baseline else evidence.gain(fallback.trial, baseline)
        )
        keep_margin(timetable, space)
