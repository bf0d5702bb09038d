"""Carries the best config of earlier nights into this search, as the config that others must beat.

Edits that the user has since made to their own config are applied on top of it.
"""

from dataclasses import replace

from autotune.core.candidate import Candidate
from autotune.core.result import PreviousBest
from autotune.search.state import ExplainedCandidate
from autotune.search.view import View
from autotune.space.problem import Problem

# A learning rate only has a meaning together with the rest of these, and with the batch size.
_OPTIMIZER_SETTINGS = {"optimizer", "learning_rate", "epsilon", "decay", "schedule"}


def for_this_search(view: View) -> ExplainedCandidate | None:
    """Return the previous best, unless there is none for this objective and these bounds."""
    best, problem, users_config = view.state.previous_best, view.problem, view.space.user
    if best and (edited := edited_settings(best, users_config)):
        best = _with_edits(best, edited, view.start.candidate, problem)
    if not best or best.objective is not problem.objective or not view.space.allows(best.candidate):
        return None
    candidate = best.candidate.but(buffers=users_config.buffers)
    inherited = view.start.changed(candidate, "as in the previous best")
    return replace(inherited, reasons={**inherited.reasons, **best.reasons}, priors=best.priors)


def edited_settings(best: PreviousBest, users_config: Candidate) -> tuple[str, ...]:
    """Return the knobs whose value in the user's config has changed since `best` was found."""
    now, then = users_config.settings(), best.users_settings or {}
    return tuple(name for name in users_config if name in then and then[name] != now[name])


def _with_edits(
    best: PreviousBest, edited: tuple[str, ...], start: Candidate, problem: Problem
) -> PreviousBest:
    """Return the previous best, taking from `start` each setting that was edited or never tuned.

    `start` is the user's current config, moved within their bounds and shrunk to fit in memory. If
    one optimizer setting was edited, all of them and the batch size are taken from `start`.
    """
    users_old, tuned = best.users_settings or {}, best.candidate.settings()
    untuned = (name for name in start if name in users_old and users_old[name] == tuned[name])
    from_start = {*edited, *untuned}
    if _OPTIMIZER_SETTINGS.intersection(edited):
        from_start |= {*_OPTIMIZER_SETTINGS, "batch_size"}
    elif _OPTIMIZER_SETTINGS - from_start:
        from_start -= _OPTIMIZER_SETTINGS  # They were tuned together, so they stay together.
    values = {name: start[name] for name in from_start - {"pad_to_max_dimension"}}
    merged = problem.reshaped(best.candidate, best.candidate.but(**values).shape).but(**values)
    reasons = ExplainedCandidate(best.candidate, best.reasons).changed(merged, "").reasons
    return replace(
        best,
        candidate=merged,
        reasons={name: reason for name, reason in reasons.items() if name not in values},
        priors=tuple(name for name in best.priors if name not in values),
    )
