"""The policy: from a snapshot of a study, it decides which trial a driver starts next."""

from dataclasses import replace

from autotune.core.result import Objective
from autotune.core.trial import Stage, Suggestion
from autotune.search.budget import Budget
from autotune.search.leaderboard import Leaderboard
from autotune.search.phases import confirm, fit, throughput, train
from autotune.search.state import Decision, SearchState, Snapshot
from autotune.search.view import Setup, View

_GRACE_SECONDS = 2.0  # how long past the deadline to wait for another driver's last trial


def decide(setup: Setup, snapshot: Snapshot) -> Decision:
    """Run the phases in order, until one has a trial to start or to wait for."""
    view = View(setup, snapshot)
    if Budget(view).seconds_left < -_GRACE_SECONDS and not snapshot.own:
        view = View(setup, snapshot := replace(snapshot, running=()))
    state, step = view.state, None
    if state.start is None:
        step, activity = fit.step(view), "Finding what fits in memory"
    elif view.problem.objective is Objective.THROUGHPUT:
        step, activity = None if state.is_fastest else throughput.step(view), "Timing batch sizes"
    elif state.first_rung is None:
        step = replace(state, first_rung=train.first_rung(view))

    if isinstance(step, SearchState):
        return decide(setup, replace(snapshot, state=step))
    if isinstance(step, Suggestion):
        return Decision(state, _startable(view, step), activity)
    if state.start is None:
        return Decision(state)
    board = Leaderboard(view)
    if (is_late := train.leader_needs_the_machine(board)) != state.is_leader_late:
        snapshot = replace(snapshot, state=replace(state, is_leader_late=is_late))
        board = Leaderboard(View(setup, snapshot))
    return _train_or_confirm(board)


def _train_or_confirm(board: Leaderboard) -> Decision:
    view, winner, running = board.view, board.winner, board.view.snapshot.running
    useful = winner, *train.halving_of(board).standings(), board.baseline
    checkpoints = (contender.checkpoint for contender in useful if contender)
    keep = tuple(dict.fromkeys(filter(None, checkpoints)))
    confirming = "Confirming in the Object Detection API's training loop"
    if any(trial.stage is Stage.CONFIRM for trial in running):
        return Decision(view.state, None, confirming, keep)
    if not running and (timing := confirm.timing_run(board)):
        return Decision(view.state, timing, "Timing the Object Detection API's training loop", keep)
    wanted = next((trial for trial in train.suggestions(board) if trial not in running), None)
    if wanted or running:
        return Decision(view.state, _startable(view, wanted), "Training candidates", keep)
    if winner and (confirmation := confirm.suggestion(board, winner)):
        start = confirmation if train.is_available(board, winner) else None
        return Decision(view.state, start, confirming, keep)
    return Decision(view.state, keep=keep)


def _startable(view: View, wanted: Suggestion | None) -> Suggestion | None:
    """Return `wanted`, unless it is running or has no room beside this driver's other trials."""
    own = view.snapshot.own
    if wanted is None or wanted in view.snapshot.running:
        return None
    trials, memory = (wanted, *own), view.memory
    peak_bytes = sum(memory.probe_bytes(t.candidate.shape, t.candidate.buffers) for t in trials)
    has_room = peak_bytes <= view.setup.limits.usable_host_bytes and len(own) < view.parallel_probes
    can_share = has_room and not any(trial.exclusive for trial in trials)
    return wanted if can_share or not own else None
