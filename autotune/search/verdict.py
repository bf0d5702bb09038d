"""One sentence on how the winner compares with the user's config, claiming no more than was seen."""

from autotune.core.candidate import Candidate
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted
from autotune.search.standing import Standing

_FAILED = {
    Outcome.HOST_OOM: "ran out of memory",
    Outcome.GPU_OOM: "ran out of GPU memory",
    Outcome.DIVERGED: "diverged",
}


def verdict(standing: Standing, user: Candidate, trials: list[Trial], hardware: str) -> str:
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

    if standing.unresolved or ours is None:
        why = standing.unresolved or "these very values were not scored"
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
