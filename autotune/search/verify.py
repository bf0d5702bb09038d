"""Put the leader to the test: against the user's own config, and at a higher rate."""

from dataclasses import replace

from autotune.core.trial import Outcome, Stage
from autotune.core.units import significant
from autotune.search import evidence
from autotune.search.space import Space
from autotune.search.standing import Choice
from autotune.search.timetable import MARGIN_STEPS, Timetable

MARGIN_FACTOR = 3

_FEWEST_MARGIN_STEPS = 4
_WORTH_RUNNING = 1.15  # how far over the limit the baseline may be predicted, and still be run
_BASELINE_SHARE = 0.4


def measure_baseline(timetable: Timetable, space: Space) -> None:
    """The user's own config, on the same terms as every candidate."""
    lab, fitter, standing = timetable.lab, timetable.fitter, timetable.standing
    user, limits = space.user, lab.runner.pool.limits
    own = [
        t
        for t in lab.trials
        if (t.candidate.shape, t.candidate.buffers) == (user.shape, user.buffers)
    ]
    if own and own[-1].measured.outcome.out_of_memory:
        standing.baseline = own[-1]
        return
    host_load = fitter.probe_bytes(user.shape, user.buffers) / limits.host_bytes
    if max(host_load, limits.gpu_load(fitter.gpu_bytes(user.shape))) > _WORTH_RUNNING:
        standing.no_baseline = f"it {fitter.need(user.shape, user.buffers)}"
        return
    if fitter.known_too_large(user.shape, user.buffers):
        standing.no_baseline = "it is no smaller than a shape that ran out of memory"
        return
    if user.batch_size % limits.replicas or not (space.batchable or user.batch_size == 1):
        standing.no_baseline = f"its batch of {user.batch_size} cannot be formed"
        return
    spare = timetable.spare_seconds(standing.choice.candidate)
    within = lab.costs.budget.left - timetable.kept_for_confirming(standing.choice.candidate)
    if timetable.exam and lab.exam_seconds(user, timetable.exam) <= _BASELINE_SHARE * spare:
        standing.baseline = lab.examine(user, Stage.BASELINE, timetable.exam, within)
    elif lab.startup_seconds(user) + (seconds := timetable.margin_seconds(user)) <= spare:
        standing.baseline = lab.try_out(
            user, Stage.BASELINE, _margin_steps(timetable, Choice(user)), seconds * 2, within
        )


def _margin_steps(timetable: Timetable, choice: Choice) -> int:
    candidate = choice.candidate
    step_seconds = timetable.lab.costs.training(candidate.shape, candidate.batch_size)
    affordable = (
        round(timetable.margin_seconds(candidate) / step_seconds) if step_seconds else MARGIN_STEPS
    )
    return max(_FEWEST_MARGIN_STEPS, affordable)


def keep_margin(timetable: Timetable, space: Space) -> None:
    """Step the rate down until three times it does not diverge."""
    lab, standing = timetable.lab, timetable.standing
    while True:
        choice, candidate = standing.choice, standing.choice.candidate
        stressed = replace(
            candidate, learning_rate=significant(candidate.learning_rate * MARGIN_FACTOR, 3)
        )
        near = [
            trial.measured.outcome
            for trial in lab.trials
            if replace(trial.candidate, learning_rate=stressed.learning_rate) == stressed
            and trial.candidate.learning_rate >= 0.95 * stressed.learning_rate
            and trial.stage is not Stage.FIT
        ]
        if (Outcome.OK in near or Outcome.PRUNED in near) and Outcome.DIVERGED not in near:
            return
        seconds, left = timetable.margin_seconds(candidate), lab.costs.budget.left
        if lab.startup_seconds(candidate) + seconds > left:
            break
        trial = lab.try_out(
            stressed, Stage.MARGIN, _margin_steps(timetable, choice), seconds * 2, left
        )
        if trial.measured.ok:
            return
        if trial.measured.outcome is not Outcome.DIVERGED:
            break
        evidence_text = f"at {MARGIN_FACTOR} times the rate of {candidate.learning_rate:g}, {trial.measured.reason}"
        lower = space.with_rate(
            candidate, significant(candidate.learning_rate / MARGIN_FACTOR), candidate.epsilon
        )
        if lower == candidate:
            standing.warn(
                f"the learning rate that you asked for has little margin: {evidence_text}"
            )
            return
        standing.history.append(
            choice.changed(lower, f"stepped down for a margin: {evidence_text}")
        )
    standing.warn(
        f"the learning rate could not be tried at {MARGIN_FACTOR} times its value, so its margin is unknown"
    )


def repeat(timetable: Timetable, space: Space) -> None:
    """The best of many is partly luck, so leader and baseline run again on a fresh seed."""
    lab, standing = timetable.lab, timetable.standing
    choice, baseline = standing.choice, standing.baseline
    if timetable.exam is None or choice.candidate == space.user:
        return
    exam = replace(timetable.exam, seed=lab.seed + 1)
    rivals = [
        choice.candidate,
        *([space.user] if baseline and baseline.measured.ok and baseline.score else []),
    ]
    kept = min(
        timetable.kept_for_confirming(choice.candidate),
        lab.costs.least_confirmation(choice.candidate.shape),
    )
    if sum(lab.exam_seconds(rival, exam) for rival in rivals) <= lab.costs.budget.left - kept:
        ours, *theirs = (
            lab.examine(rival, Stage.REPEAT, exam, lab.costs.budget.left - kept) for rival in rivals
        )
        if ours.measured.outcome is Outcome.DIVERGED:
            candidate = choice.candidate
            lower = space.with_rate(
                candidate, significant(candidate.learning_rate / MARGIN_FACTOR), candidate.epsilon
            )
            standing.history.append(
                choice.changed(lower, f"stepped down: on a fresh seed {ours.measured.reason}")
            )
            return
        if ours.measured.ok and all(trial.measured.ok for trial in theirs):
            standing.history[-1] = choice = replace(choice, trial=ours)
            standing.baseline = baseline = theirs[0] if theirs else baseline
    if choice.trial is None or not (baseline and baseline.measured.ok and baseline.score):
        return
    if choice.trial.stage is not Stage.REPEAT:
        standing.warn(
            "the winner could not be repeated on a fresh seed, so its gain may be partly luck"
        )
    standing.gain = evidence.gain(choice.trial, baseline)
    if standing.gain.low <= 0:
        _fall_back(timetable, space)


def _fall_back(timetable: Timetable, space: Space) -> None:
    """The leader's gain did not hold, so the user's values stand as far as they can."""
    standing = timetable.standing
    least, baseline, gain = standing.history[0], standing.baseline, standing.gain
    assert baseline is not None and gain is not None
    unchanged_fits = replace(least.candidate, decay=space.user.decay) == space.user
    if least.trial and evidence.gain(least.trial, baseline).high >= 0:
        fallback = replace(least, trial=baseline) if least.candidate == space.user else least
    elif unchanged_fits and gain.high < 0:
        fallback = Choice(space.user, trial=baseline)
        standing.warn(
            "with `decay: 0` no rate did as well as your config, so its decay stands. It still lowers the rate at every step; give the search a longer budget"
        )
    else:
        return
    if fallback.candidate != standing.choice.candidate:
        standing.history.append(fallback)
        assert fallback.trial is not None
        standing.gain = (
            None if fallback.candidate == space.user else evidence.gain(fallback.trial, baseline)
        )
        keep_margin(timetable, space)
