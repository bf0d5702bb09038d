"""One sentence on how the winner compares with the user's config, claiming no more than was seen."""

from autotune.core.candidate import Candidate
from autotune.core.result import Objective
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted, significant
from autotune.search.space import Space
from autotune.search.speed import timing_of
from autotune.search.standing import Standing

_FAILED = {
    Outcome.HOST_OOM: "ran out of memory",
    Outcome.GPU_OOM: "ran out of GPU memory",
    Outcome.DIVERGED: "diverged",
}


def verdict(standing: Standing, space: Space, trials: list[Trial], hardware: str) -> str:
    user = space.user
    choice, baseline, gain = standing.choice, standing.baseline, standing.gain
    ours = choice.trial.score if choice.trial else None
    theirs = baseline.score if baseline and baseline.scored_in_full else None
    if baseline is None:
        yours = f"yours was not run, as {standing.no_baseline}"
    elif not baseline.measured.ok:
        yours = (
            f"yours {_FAILED.get(baseline.measured.outcome, 'failed')} ({baseline.measured.reason})"
        )
    else:
        yours = f"yours reached AP {theirs.ap:.3f}" if theirs else "yours was not scored"

    steps = max(
        (
            t.measured.steps or 0
            for t in trials
            if t.candidate == choice.candidate and t.measured.ok
        ),
        default=0,
    )
    stable = f" and did not diverge in {counted(steps, 'step')}" if steps else ""
    also = "" if baseline and baseline.measured.ok else f", while {yours}"
    if space.objective is Objective.THROUGHPUT:
        speed = _speed(trials, choice.candidate, user)
        return f"On {hardware}, this config {speed}{stable}{also}; accuracy was not measured."
    if standing.unresolved or ours is None:
        why = standing.unresolved or "these very values were not scored"
        return f"On {hardware}, this config is sized to fit{stable}{also}; accuracy unresolved, as {why}."
    reached = f"AP {ours.ap:.3f} after {ours.images:,} images"
    if choice.candidate == user:
        others = {t.candidate for t in trials if t.stage in (Stage.RATE, Stage.CHALLENGE)} - {user}
        if not others:
            return f"On {hardware}, your config fits and reached {reached}; no other candidate was tried."
        return f"On {hardware}, your config is already good: it reached {reached}, and none of {counted(len(others), 'other candidate')} beat it by more than noise."
    if gain is None or theirs is None:
        return f"On {hardware}, the tuned config reached {reached}, while {yours}."
    interval = f"{gain.ap:+.3f}, 95% interval {gain.low:+.3f} to {gain.high:+.3f}"
    relation = (
        "beats yours"
        if gain.low > 0
        else "is behind yours"
        if gain.high < 0
        else "is within noise of yours"
    )
    return f"On {hardware}, the tuned config {relation}: {reached}, against {theirs.ap:.3f} ({interval})."


def _speed(trials: list[Trial], winner: Candidate, user: Candidate) -> str:
    ours, theirs = (timing_of(trials, candidate.shape) for candidate in (winner, user))
    if ours is None:
        return "is sized to fit, though there was no time to find the fastest batch,"
    timed = len({trial.candidate.shape for trial in trials if trial.stage is Stage.SPEED})
    yours = f", {ours / theirs:.2f} times yours" if theirs and winner.shape != user.shape else ""
    return f"trains {significant(ours, 3):g} images/s (the fastest, within noise, of {counted(timed, 'batch size')}{yours})"
