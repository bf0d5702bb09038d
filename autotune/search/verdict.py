"""How the winner compares with the user's config, claiming no more than was seen."""

from collections.abc import Sequence

from autotune.core.result import Basis, Change, Gain, Objective
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted, significant
from autotune.search.phases.throughput import timing_of
from autotune.search.view import View

_FAILED = {
    Outcome.HOST_OOM: "ran out of memory",
    Outcome.GPU_OOM: "ran out of GPU memory",
    Outcome.DIVERGED: "diverged",
}


def verdict(
    view: View, baseline: Trial | None, gain: Gain | None, changes: Sequence[Change], hardware: str
) -> str:
    settings = view.best.settings()
    rules = [c.setting for c in changes if c.basis is Basis.RULE and c.setting not in settings]
    priors = [change.setting for change in changes if change.basis is Basis.PRIOR]
    return (
        _measured(view, baseline, gain, hardware, unchanged=not changes)
        + f" Changed on the evidence of trainings on other data: {', '.join(priors)}."
        * bool(priors)
        + f" Changed by rule, which probes cannot weigh: {', '.join(rules)}." * bool(rules)
    )


def _measured(
    view: View, baseline: Trial | None, gain: Gain | None, hardware: str, unchanged: bool
) -> str:
    state, user, trials = view.state, view.space.user, view.trials
    scored = view.evidence.score_of(view.best)
    ours = scored.score if scored else None
    theirs = baseline.score if baseline and baseline.scored_in_full else None
    if baseline is None:
        yours = f"yours was not run, as {state.no_baseline}"
    elif not baseline.measured.ok:
        yours = (
            f"yours {_FAILED.get(baseline.measured.outcome, 'failed')} ({baseline.measured.reason})"
        )
    else:
        yours = f"yours reached AP {theirs.ap:.3f}" if theirs else "yours was not scored"

    steps = max(
        (t.measured.steps or 0 for t in trials if t.candidate == view.best and t.measured.ok),
        default=0,
    )
    stable = f" and did not diverge in {counted(steps, 'step')}" if steps else ""
    also = "" if baseline and baseline.measured.ok else f", while {yours}"
    if view.problem.objective is Objective.THROUGHPUT:
        speed = _speed(view)
        return f"On {hardware}, this config {speed}{stable}{also}; accuracy was not measured."
    if state.unresolved or ours is None:
        why = state.unresolved or "these very values were not scored"
        return f"On {hardware}, this config is sized to fit{stable}{also}; accuracy unresolved, as {why}."
    reached = f"AP {ours.ap:.3f} after {ours.images:,} images"
    if view.best == user:
        others = [trial for trial in view.evidence.all if trial is not scored]
        if not others:
            return f"On {hardware}, your config fits and reached {reached}; no other candidate was tried."
        good = "is already good: it " * unchanged
        return f"On {hardware}, your config {good}reached {reached}, and none of {counted(len(others), 'other candidate')} beat it by more than noise."
    if gain is None or theirs is None:
        return f"On {hardware}, the tuned config reached {reached}, while {yours}."
    interval = f"{gain.ap:+.3f}, 95% interval {gain.low:+.3f} to {gain.high:+.3f}"
    relation = _relation(
        gain, ahead=bool(scored and baseline and view.judge.beats(scored, baseline))
    )
    return f"On {hardware}, the tuned config {relation}: {reached}, against {theirs.ap:.3f} ({interval})."


def _relation(gain: Gain, ahead: bool) -> str:
    """A lead can pass the one-sided test that a change needs while its interval still holds 0."""
    if gain.low > 0:
        return "beats yours"
    if gain.high < 0:
        return "is behind yours"
    return "is likely ahead of yours" if ahead else "is within noise of yours"


def _speed(view: View) -> str:
    winner, user = view.best, view.space.user
    ours, theirs = (timing_of(view, candidate.shape) for candidate in (winner, user))
    if ours is None:
        return "is sized to fit, though there was no time to find the fastest batch,"
    timed = len({trial.candidate.shape for trial in view.of_stage(Stage.SPEED)})
    yours = f", {ours / theirs:.2f} times yours" if theirs and winner.shape != user.shape else ""
    return f"trains {significant(ours, 3):g} images/s (the fastest, within noise, of {counted(timed, 'batch size')}{yours})"
