"""Says how the winner compares with the user's config, claiming no more than was measured."""

from autotune.core.result import Basis, Objective, Result, Status
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted, significant
from autotune.metrics.statistics import LEAST_RANKABLE_AP
from autotune.search.contender import Contender
from autotune.search.leaderboard import Leaderboard
from autotune.search.phases.throughput import timing_of
from autotune.search.phases.train import why_no_baseline
from autotune.search.result.reasons import Comparison, passed_over

_FAILED = {
    Outcome.HOST_OOM: "ran out of memory",
    Outcome.GPU_OOM: "ran out of GPU memory",
    Outcome.DIVERGED: "diverged",
}


def verdict(board: Leaderboard, winner: Contender, result: Result) -> str:
    """Return the sentences that open the report. `result` has everything but its verdict."""
    sentences = [f"On {result.machine.description}, {_measured(board, winner, result)}."]
    for basis, heading in (
        (Basis.PRIOR, "Trainings on other data suggested these changes"),
        (Basis.RULE, "Your config contradicted itself, its data or your options in these settings"),
    ):
        if settings := [change.setting for change in result.changes if change.basis is basis]:
            sentences.append(f"{heading}: {', '.join(settings)}.")
    return " ".join(sentences)


def _measured(board: Leaderboard, winner: Contender, result: Result) -> str:
    view, baseline = board.view, result.baseline
    yours = _baseline_outcome(board, baseline)
    steps = max((t.measured.steps or 0 for t in winner.trials if t.measured.ok), default=0)
    stable = f" and did not diverge in {counted(steps, 'step')}" if steps else ""
    is_yours = winner is board.baseline
    while_yours = "" if is_yours or (baseline and baseline.measured.ok) else f", while {yours}"
    if view.problem.objective is Objective.THROUGHPUT:
        return f"this config {_speed(board, winner)}{stable}{while_yours if baseline else ''}; accuracy was not measured"
    if why := _why_unresolved(board, winner):
        return f"this config is sized to fit{stable}{while_yours}; accuracy unresolved, as {why}"

    score, total = winner.scores[-1], winner.length.steps
    step = winner.step_of(score)
    when = f"after {counted(step, 'step')}"
    if step < total:
        when = f"when it was last scored, at step {step:,} of {total:,}"
    reached = f"reached a validation AP of {score.ap:.3f} {when}"
    if is_yours:
        return _users_config_won(board, result, reached)
    comparison, gain = Comparison.of(winner, board.baseline), result.gain
    if not (comparison and gain and baseline and baseline.measured.ok):
        return f"the tuned config {reached}, while {yours}"
    relation = "is within the noise of yours"
    if comparison.is_clear_gain:
        relation = "beats yours" if gain.low > 0 else "is likely ahead of yours"
    elif comparison.is_clear_loss:
        relation = "started more slowly than yours"
    difference = f"{gain.ap:+.3f}, with a 95% interval of {gain.low:+.3f} to {gain.high:+.3f}"
    return f"the tuned config {reached}. It {relation}. The latest scores that can be compared are {comparison}. The difference is {difference}"


def _why_unresolved(board: Leaderboard, winner: Contender) -> str | None:
    images = board.view.setup.validation_images
    if not board.view.can_rank:
        return f"the search had {counted(images, 'validation image')}, too few to compare configs"
    if not winner.scores:
        return "there was no time to train and score this config"
    if all(score.ap < LEAST_RANKABLE_AP for rival in board.contenders for score in rival.scores):
        return f"no candidate reached an AP of {LEAST_RANKABLE_AP} in this time"
    return None


def _baseline_outcome(board: Leaderboard, baseline: Trial | None) -> str:
    if baseline is None:
        otherwise = (
            "there was no time for it" if board.view.can_rank else "it could not be compared"
        )
        return f"yours was not run, as {why_no_baseline(board) or otherwise}"
    measured = baseline.measured
    if not measured.ok:
        test = " in a short test of its peak learning rate" * (baseline.stage is Stage.STRESS_TEST)
        return f"yours {_FAILED.get(measured.outcome, 'failed')}{test} ({measured.reason})"
    if not baseline.score:
        return "yours was not scored"
    return f"yours reached {baseline.ap:.3f} at step {measured.steps:,}"


def _users_config_won(board: Leaderboard, result: Result, reached: str) -> str:
    """Call the config good only if it finished training and was compared with others."""
    rivals = [c for c in board.contenders if c.scores and c is not board.baseline]
    if not rivals:
        return f"your config fits and {reached}; no other candidate was scored"
    if why := passed_over(board, board.baseline):
        return f"your config is kept: it {reached}, and {why}"
    unbeaten = f"none of {counted(len(rivals), 'other candidate')} reached a clearly higher AP"
    if result.status is Status.INTERRUPTED:
        return f"your config {reached}, and {unbeaten} before the search was interrupted"
    if board.baseline.candidate.buffers != board.view.space.user.buffers:
        return f"your config is kept, with smaller reader buffers: it {reached}, and {unbeaten}"
    if not board.baseline.finished:
        return f"your config is kept: it {reached}, and {unbeaten}"
    return f"your config is already good: it {reached}, and {unbeaten}"


def _speed(board: Leaderboard, winner: Contender) -> str:
    view, shapes = board.view, (winner.candidate.shape, board.view.space.user.shape)
    speed, users_speed = (timing_of(view, shape) for shape in shapes)
    if speed is None:
        return "is sized to fit (there was no time to find the fastest batch size)"
    timed = len({trial.candidate.shape for trial in view.of_stage(Stage.SPEED)})
    ratio = f", {speed / users_speed:.2f} times yours" if users_speed and len({*shapes}) > 1 else ""
    return f"trains {significant(speed, 3):g} images/s (the fastest, within noise, of {counted(timed, 'batch size')}{ratio})"
