"""Turns a snapshot into the search's result, whether or not the search has ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from autotune.core.finding import Finding, Severity
from autotune.core.result import (
    AugmentationCost,
    HistoryOutcome,
    Machine,
    MemoryUse,
    Plan,
    Result,
    Status,
    Succession,
)
from autotune.core.trial import Measurement, Outcome, Trial
from autotune.core.units import format_duration, format_size
from autotune.metrics import statistics
from autotune.search import previous_best
from autotune.search.contender import Contender
from autotune.search.leaderboard import Leaderboard
from autotune.search.phases import confirm, fit
from autotune.search.phases.throughput import timing_of
from autotune.search.result import advice, reasons
from autotune.search.result.verdict import verdict
from autotune.search.state import ExplainedCandidate
from autotune.search.view import View


@dataclass(frozen=True)
class Summary:
    """A result, with the contender that it emits and that contender's reasons."""

    result: Result
    winner: Contender | None = None
    choice: ExplainedCandidate | None = None
    succession: Succession | None = None  # goes into the result only in a nightly study


def summarize(view: View, machine: Machine, interrupted: bool) -> Summary:
    board = Leaderboard(view) if view.state.start else None
    winner = board and reasons.emitted(board, is_over=not interrupted)
    result = Result(
        status=Status.INTERRUPTED if interrupted else Status.INFEASIBLE,
        verdict="The search was interrupted before it found a config that fits in memory.",
        budget_seconds=view.snapshot.budget_seconds,
        elapsed_seconds=round(view.snapshot.elapsed_seconds, 1),
        seed=view.setup.seed,
        machine=machine,
        baseline=_baseline(view, board),
        winner=None,
        trials=view.snapshot.trials,
        objective=view.problem.objective,
        max_latency_seconds=view.problem.max_latency_seconds,
    )
    if not (board and winner):
        why = _why_nothing_is_left(board) if board else fit.why_nothing_fits(view)
        return Summary(result if interrupted else replace(result, verdict=why))

    attempt, choice = confirm.last_attempt(winner), reasons.explain(board, winner)
    status, findings = Status.CONFIRMED, list(advice.warnings(board, winner))
    if interrupted:
        status = Status.INTERRUPTED
    elif not confirm.is_confirmed(winner):
        why = (
            f"the last attempt failed ({attempt.measured.outcome}: {attempt.measured.reason})"
            if attempt
            else "there was no time left"
        )
        message = (
            f"this config has not been confirmed in the Object Detection API's training loop: {why}"
        )
        status, findings = Status.UNCONFIRMED, [*findings, Finding(Severity.WARNING, message)]
    comparison = (
        reasons.Comparison.of(winner, board.baseline) if winner is not board.baseline else None
    )
    changes = view.emitter.changes(winner.candidate, choice.reasons, winner.length, choice.priors)
    result = replace(
        result,
        status=status,
        winner=_winner(view, winner),
        gain=statistics.gain(comparison.score, comparison.other) if comparison else None,
        changes=tuple(changes),
        plan=_plan(view, winner),
        memory=_memory(view, attempt) if attempt else None,
        augmentation_costs=tuple(augmentation_costs(view.trials)),
        findings=(*findings, *(() if interrupted else advice.on_time_left(board, winner))),
        not_chosen=tuple(reasons.not_chosen(board, winner)),
        latency_seconds=view.latency.seconds(winner.candidate),
    )
    result = replace(result, verdict=verdict(board, winner, result))
    return Summary(result, winner, choice, _succession(board, winner))


def _why_nothing_is_left(board: Leaderboard) -> str:
    view = board.view
    limit = view.problem.max_latency_seconds
    if limit and all(
        view.latency.is_too_slow(contender.candidate) for contender in board.contenders
    ):
        fastest = min(filter(None, (t.measured.latency_seconds for t in view.trials)))
        return f"No allowed resolution keeps to the --max-latency of {format_duration(limit)}. The fastest that was measured takes {format_duration(fastest)}. Raise the limit, allow a lower --resolution or choose a smaller model."
    last = next((t for t in reversed(view.snapshot.trials) if not t.measured.ok), None)
    if last is None:
        return fit.why_nothing_fits(view)
    outcome, candidate = last.measured.outcome, last.candidate
    needed = 1.2 * view.memory.training_bytes(candidate.shape, candidate.buffers)
    cures = {
        Outcome.DIVERGED: " Allow a lower --learning-rate.",
        Outcome.GPU_OOM: " It needs more GPU memory.",
        Outcome.HOST_OOM: f" It needs a --host-memory of about {format_size(needed)}.",
    }
    return f"Nothing is left to try after {candidate.shape} failed: {last.measured.reason}.{cures.get(outcome, '')}"


def _succession(board: Leaderboard, winner: Contender) -> Succession:
    """Say what became of the previous best."""
    view, best, incumbent = board.view, board.view.state.previous_best, board.contenders[0]
    carried = sum(bool(trial.from_run) for trial in view.snapshot.trials)
    if best is None:
        return Succession(HistoryOutcome.FIRST, "The history had no previous best.", carried)
    subject = f"The previous best, of {best.since},"
    comparison = reasons.Comparison.of(winner, incumbent)
    if best.candidate.learns_like(winner.candidate):
        gain = "was clearly faster" if view.state.is_fastest else "reached a clearly higher AP"
        why = reasons.passed_over(board, winner) or f"no other candidate {gain}"
        return Succession(HistoryOutcome.KEPT, f"{subject} stays: {why}.", carried)
    if edited := previous_best.edited_settings(best, view.space.user):
        why = f"was replaced, as you have since edited {', '.join(edited)} in your config"
    elif not board.previous_best:
        why = "is no longer within the search's bounds and objective"
    elif view.state.is_fastest:
        is_timed = timing_of(view, best.candidate.shape)
        why = "was slower than another batch size" if is_timed else "no longer runs on this machine"
    elif incumbent.obstacle:
        why = f"was replaced, as {incumbent.obstacle[1]}"
    else:
        why = (
            f"was beaten, with {comparison}"
            if comparison
            else "was replaced, as it had no score to compare"
        )
    return Succession(HistoryOutcome.REPLACED, f"{subject} {why}.", carried)


def _with_solo_speed(view: View, trial: Trial) -> Trial:
    """Return the trial with its shape's speed on an unshared machine, or with no speed."""
    measured_speed, shape = trial.measured.images_per_second, trial.candidate.shape
    speed = measured_speed if trial.alone else view.time.alone.get(shape)
    return replace(trial, measured=replace(trial.measured, images_per_second=speed))


def _baseline(view: View, board: Leaderboard | None) -> Trial | None:
    """Return the last failed trial of the user's config, or else its last scored trial."""
    users_shape, users_buffers = view.space.user.shape, view.space.user.buffers
    own = list(board.baseline.trials) if board else []
    failures = [trial for trial in own if board and board.is_failure(trial)]
    failures += [
        trial
        for trial in view.trials
        if (trial.candidate.shape, trial.candidate.buffers) == (users_shape, users_buffers)
        and trial.measured.outcome.out_of_memory
        and not own
    ]
    relevant = failures or [trial for trial in own if trial.score] or own
    return _with_solo_speed(view, relevant[-1]) if relevant else None


def _winner(view: View, winner: Contender) -> Trial:
    """Return the winner's last scored trial, with the speed and memory of its confirmation."""
    candidate, confirmation = winner.candidate, confirm.last_attempt(winner)
    trial = next((t for t in reversed(winner.trials) if t.score), confirmation)
    if trial is None:  # Only the speed and the memory of its shape can be claimed.
        alike = [t for t in view.trials if t.measured.ok and t.candidate.shape == candidate.shape]
        measured = alike[-1].measured if alike else Measurement(Outcome.OK)
        why = "no trial trained these exact settings"
        measured = replace(measured, scores=(), loss_curve=(), checkpoint=None, reason=why)
        trial = replace((alike or view.snapshot.trials)[-1], measured=measured)
    measured = _with_solo_speed(view, trial).measured
    final = confirmation.measured if confirmation else measured
    restored = (t.measured.restored_variables for t in (trial, *view.trials))
    speeds = timing_of(view, candidate.shape), final.images_per_second, measured.images_per_second
    measured = replace(
        measured,
        restored_variables=next(filter(None, restored), None),
        images_per_second=next(filter(None, speeds), None),
        peak_host_bytes=final.peak_host_bytes,
        runtime_host_bytes=final.runtime_host_bytes,
        peak_gpu_bytes=final.peak_gpu_bytes,
        memory_curve=final.memory_curve,
    )
    return replace(trial, candidate=candidate, measured=measured, length=winner.length)


def _plan(view: View, winner: Contender) -> Plan:
    if not (steps := winner.length.steps):
        return Plan(None, None, None)
    images, records = steps * winner.candidate.batch_size, view.problem.context.records
    confirmation = confirm.last_attempt(winner)
    speed = confirmation and confirmation.measured.images_per_second
    speed = speed or view.time.images_per_second(winner.candidate.shape)
    return Plan(
        steps, images / records if records else None, images / speed / 3600 if speed else None
    )


def _memory(view: View, confirmation: Trial) -> MemoryUse | None:
    candidate, used = confirmation.candidate, confirmation.measured
    peak, runtime, evaluation = used.peak_host_bytes, used.runtime_host_bytes, used.evaluation_bytes
    if not peak or not runtime:
        return None
    reader = min(view.setup.reader.bytes(candidate.buffers, candidate.shape), peak - runtime)
    beside = None if evaluation is None else peak + evaluation <= view.setup.limits.host_bytes
    return MemoryUse(
        runtime, peak - runtime - reader, reader, used.projected_bytes, evaluation, beside
    )


def augmentation_costs(trials: Sequence[Trial]) -> Iterator[AugmentationCost]:
    """Yield the cost of augmentations, by comparing probes with and without them.

    A machine's speed drifts, so the time cost is the smallest difference of any pair, or zero if
    the pairs disagree in sign. If a cost was measured under several settings, the last is used.
    """
    groups: dict[tuple[object, frozenset[str]], list[tuple[int, float]]] = {}
    for trial in trials:
        measured, candidate = trial.measured, trial.candidate
        if trial.score and measured.peak_host_bytes and measured.images_per_second:
            other_settings = candidate.but(augmentations=(), learning_rate=0, epsilon=0, decay=0)
            key = (other_settings, trial.alone), frozenset(candidate.augmentations)
            groups.setdefault(key, []).append(
                (measured.peak_host_bytes, measured.images_per_second)
            )
    costs: dict[frozenset[str], AugmentationCost] = {}
    for (conditions, more), runs_with in groups.items():
        for (other_conditions, fewer), runs_without in groups.items():
            added = more - fewer
            direct = not any(fewer < between < more for _, between in groups)
            if conditions == other_conditions and fewer < more and direct:
                shares = [fast / slow - 1 for _, slow in runs_with for _, fast in runs_without]
                size = runs_with[-1][0] - runs_without[-1][0]
                time = median((min(shares), 0, max(shares)))
                costs[added] = AugmentationCost(tuple(sorted(added)), size, time)
    yield from costs.values()
