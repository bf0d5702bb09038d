"""Continues the winner in a new process, with the emitted config and the real training loop."""

from autotune.core.trial import Outcome, Stage, Suggestion, Trial
from autotune.search.budget import CONFIRMING_STEPS
from autotune.search.contender import Contender
from autotune.search.leaderboard import Leaderboard

# Time estimates err high, so a confirmation starts if this fraction of its estimate is left.
_BEST_CASE = 0.5
_MAX_FAILURES = 4
# Memory that grows slowly looks like a leak until it levels off. So after a suspected leak, the
# next confirmation trains this many times as long.
_LEAK_RECHECK_FACTOR = 4


def last_attempt(contender: Contender) -> Trial | None:
    """Return the contender's last confirmation that used its current input buffers."""
    own = (t for t in reversed(contender.trials) if t.candidate == contender.candidate)
    return next((trial for trial in own if trial.stage is Stage.CONFIRM), None)


def is_confirmed(contender: Contender) -> bool:
    return bool((attempt := last_attempt(contender)) and attempt.measured.ok)


def suggestion(board: Leaderboard, winner: Contender) -> Suggestion | None:
    """Return the winner's confirmation, or None if it has had one or there is no time."""
    budget, shape, last = board.budget, winner.candidate.shape, last_attempt(winner)
    failures = sum(not trial.measured.ok for trial in board.view.of_stage(Stage.CONFIRM))
    leaks = sum(bool(trial.measured.projected_bytes) for trial in winner.trials)
    is_settled = last and (
        last.measured.ok or last.measured.outcome is Outcome.INVALID or leaks > 1
    )
    shortest = budget.shortest_confirmation(shape)
    if is_settled or failures >= _MAX_FAILURES or budget.seconds_left < _BEST_CASE * shortest:
        return None
    seconds = budget.confirming_seconds * (_LEAK_RECHECK_FACTOR if leaks else 1)
    seconds += board.view.time.steps(shape, CONFIRMING_STEPS)
    # A slow evaluation is left out if the winner needs that time to finish its training.
    is_late = budget.seconds_for_probes(winner.candidate) < winner.seconds_to(1)
    needs_time = is_late and board.view.scores_probes and not winner.finished
    evaluates = budget.is_quick_to_evaluate(winner.candidate) or not needs_time
    # After a crash, the retry starts from step 0, in case the checkpoint was the cause.
    has_crashed = last and last.measured.outcome is Outcome.CRASHED
    return _confirmation(board, winner, seconds, 0 if has_crashed else winner.saved_step, evaluates)


def timing_run(board: Leaderboard) -> Suggestion | None:
    """Return a trial that times the real training loop, to convert --train-time into steps."""
    view, budget, winner = board.view, board.budget, board.winner
    has_begun = view.of_stage(Stage.CONFIRM) or any(rival.trials for rival in board.contenders)
    if not (view.problem.length.seconds and winner) or has_begun:
        return None
    seconds = budget.shortest_confirmation(winner.candidate.shape) + budget.confirming_seconds
    if 2 * seconds > budget.seconds_left:
        return None
    start = board.contender(view.start.candidate, Stage.CONFIRM)
    return _confirmation(board, start, budget.confirming_seconds, first_step=None, evaluates=False)


def _confirmation(
    board: Leaderboard,
    contender: Contender,
    seconds: float,
    first_step: int | None,
    evaluates: bool,
) -> Suggestion:
    budget, candidate = board.budget, contender.candidate
    evaluation = budget.evaluation_seconds(candidate.shape) if evaluates else 0
    expected = budget.shortest_confirmation(candidate.shape) + seconds + evaluation
    steps = max(1, round(seconds / board.view.time.steps(candidate.shape, 1)))
    return budget.suggestion(
        candidate,
        Stage.CONFIRM,
        contender.length,
        expected,
        budget.seconds_left,
        until_step=(first_step or 0) + steps,
        train_seconds=seconds,
        first_step=first_step,
        resume_from=contender.checkpoint if first_step else None,
        evaluation_seconds=_BEST_CASE * evaluation,
        evaluates_beside=bool(first_step and evaluation and budget.can_evaluate_beside(candidate)),
    )
