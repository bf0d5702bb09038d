"""Measure what a winner has to beat: the user's config, and the best of the study's earlier runs."""

from dataclasses import replace

from autotune.core.trial import Outcome, Stage
from autotune.estimate.memory import WORTH_MEASURING
from autotune.search.budget import Budget
from autotune.search.state import Step
from autotune.search.view import View, answers

_MOST_OF_SPARE_TIME = 0.4


def users_config(view: View) -> Step:
    state, user, budget = view.state, view.space.user, Budget(view)
    attempts = view.of_stage(Stage.BASELINE)
    own = [
        t
        for t in view.trials
        if (t.candidate.shape, t.candidate.buffers) == (user.shape, user.buffers)
    ]
    if own and (user in answers(attempts) or own[-1].measured.outcome.out_of_memory):
        return Step(replace(state, baseline=(attempts or own)[-1]))
    if why_not := _why_not_run(view):
        return Step(replace(state, no_baseline=why_not))
    spare, wanted = budget.spare(view.best), view.running(user, Stage.BASELINE)
    if state.fidelity and budget.probing(user) <= _MOST_OF_SPARE_TIME * spare:
        wanted = wanted or budget.probe(user, Stage.BASELINE)
    elif view.startup_seconds(user) + budget.brief(user.shape) <= spare:
        wanted = wanted or budget.briefly(user, Stage.BASELINE)
    return Step(
        replace(state, baseline=attempts[-1] if attempts else None), (wanted,) if wanted else ()
    )


def _why_not_run(view: View) -> str | None:
    memory, user, limits = view.memory, view.space.user, view.setup.limits
    host_load = memory.probe_bytes(user.shape, user.buffers) / limits.host_bytes
    if max(host_load, limits.gpu_load(memory.gpu_bytes(user.shape))) > WORTH_MEASURING:
        return f"it {memory.need(user.shape, user.buffers)}"
    if memory.known_too_large(user.shape, user.buffers):
        return "it is no smaller than a shape that ran out of memory"
    batches = view.problem.framing.batches_as_written or user.batch_size == 1
    if user.batch_size % view.problem.replicas or not batches:
        return f"its batch of {user.batch_size} cannot be formed"
    return None


def previous_best(view: View) -> Step:
    """It becomes the incumbent without having to beat anything."""
    state, memory, budget, best = view.state, view.memory, Budget(view), view.state.previous_best
    if best is None:
        return Step(state)
    if best.objective is not view.problem.objective or not view.space.allows(best.candidate):
        return Step(replace(state, replaced="is no longer within what the study asks for"))
    wanted = best.candidate.but(buffers=view.space.user.buffers)
    shape = wanted.shape
    if fit := budget.fit(wanted, budget.before_confirming):
        return Step(state, (fit,))
    if not memory.might_fit(shape) and memory.lacks_memory(shape):
        return Step(replace(state, replaced=f"no longer fits: {shape} {memory.refusal(shape)}"))
    # An accident is no reason to replace it, and the confirmation will tell.
    candidate = wanted.but(buffers=memory.fitted.get(shape, best.candidate.buffers))

    trial = view.trial_of(candidate)
    if state.fidelity and not trial:
        in_time = budget.probing(candidate) <= view.seconds_left - budget.kept_for_confirming(
            candidate
        )
        if in_time or view.running(candidate, Stage.REIGNING):
            return Step(state, (budget.probe(candidate, Stage.REIGNING),))
    if trial and (
        trial.measured.outcome is Outcome.DIVERGED or trial.measured.outcome.out_of_memory
    ):
        why = f"failed when it was measured again: {trial.measured.reason}"
        return Step(replace(state, replaced=why))

    scored, start = trial if trial and trial.scored_in_full else None, state.incumbents[0]
    inherited = start.changed(wanted, "as in the previous best")
    inherited = replace(inherited, reasons={**inherited.reasons, **best.reasons})
    remeasured = inherited.changed(candidate, memory.buffers_reason(shape), scored)
    state = replace(state, remeasured=remeasured, incumbents=(start, remeasured))
    if state.fidelity and not scored:
        state = replace(
            state, fidelity=None, unresolved="the previous best could not be scored again"
        )
    users = state.baseline if start.candidate == view.space.user else None
    if scored and users and view.judge.beats(users, scored):
        state = state.led_by(replace(start, trial=users))
    return Step(replace(state, settled=len(state.incumbents)))
