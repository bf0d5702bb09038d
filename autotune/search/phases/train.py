"""Trains the contenders from rung to rung, in the order that successive halving gives."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autotune.core.result import Obstacle
from autotune.core.trial import Stage, Suggestion, Trial
from autotune.costs.memory import WORTH_MEASURING
from autotune.search import proposals
from autotune.search.contender import Contender
from autotune.search.halving import Halving
from autotune.search.leaderboard import Leaderboard, key_of
from autotune.search.phases import confirm
from autotune.search.view import View

_RECORDED_FIRST_RUNG = 1 / 16  # as in the table of trainings that the portfolio was fitted on
_FEWEST_STEPS = 60  # in a first rung or a stress test. The shortest recorded first rung has 44.
# This many first rungs must fit in the time for exploring. Starting and scoring take about a third
# of it, which leaves the default, the user's config, two more configs and another learning rate.
_FIRST_CANDIDATES = 8
# A candidate is dropped after this many crashes or hangs in a row. One more ends all probes.
_ATTEMPTS = 2


def first_rung(view: View) -> float:
    """Return the first rung of a nightly study's earlier runs, or else one to suit the budget."""
    board, start = Leaderboard(view), view.start.candidate
    if carried := [rung for contender in board.contenders for rung in contender.rungs]:
        return min(carried)
    steps, rung = view.lengths.of(start).allowed_steps, _RECORDED_FIRST_RUNG
    seconds = view.setup.portfolio.exploration_share * view.snapshot.budget_seconds
    affordable = view.snapshot.slots / view.time.slowdown * seconds / _FIRST_CANDIDATES
    while view.time.steps(start.shape, steps * rung) > affordable:
        rung /= 2
    return min(1.0, max(rung, 2.0 ** math.ceil(math.log2(_FEWEST_STEPS / steps))))


def halving_of(board: Leaderboard) -> Halving:
    view, start = board.view, board.view.start.candidate
    seconds = board.budget.seconds_for_probes(board.winner.candidate if board.winner else start)
    trainable = [
        contender
        for contender in board.contenders
        if not contender.obstacle or (contender is board.baseline and not why_no_baseline(board))
    ]
    rung = view.state.first_rung or 1.0
    return Halving(trainable, view.setup.portfolio, rung, view.exploring_seconds, seconds)


def leader_needs_the_machine(board: Leaderboard) -> bool:
    """Return whether the leader must run alone from now on.

    Once it runs alone it keeps the machine, unless it could finish even in a new, shared worker.
    """
    view, time = board.view, board.view.time
    if view.exploring_seconds >= 0:
        return False
    if view.state.is_leader_late and view.snapshot.own:
        return True
    halving = halving_of(board)
    leader = next(iter(halving.standings()), None)
    if not leader or leader.finished:
        return False
    if view.state.is_leader_late:
        shared = time.cold_start(leader.candidate.shape) + time.slowdown * leader.seconds_to(1)
        return shared > halving.seconds_left
    return _seconds_of_sharing(board, halving, leader) < 2 * leader.overhead_seconds


def _seconds_of_sharing(board: Leaderboard, halving: Halving, leader: Contender) -> float:
    """Return how much longer probes may run side by side, which is inf if there is no limit.

    Sharing is limited after exploring, if the leader cannot finish in a shared worker and would be
    faster alone. It then ends at the last moment that lets the leader finish alone, but not before
    half of the budget has gone, so that the leader is compared with its rivals at a later rung.
    """
    view, time, shared = board.view, board.view.time, leader.seconds_to(1)
    if not is_available(board, leader):  # Its running probe began after its last trial ended.
        ends = (trial.ended_seconds or 0 for trial in leader.trials if not trial.from_run)
        running_seconds = view.snapshot.elapsed_seconds - max(ends, default=0)
        shared -= min(running_seconds, halving.seconds_to_next_rung(leader))
    alone = time.cold_start(leader.candidate.shape) + shared / time.slowdown
    is_exploring = view.exploring_seconds >= 0
    if is_exploring or view.parallel_probes == 1 or shared <= max(halving.seconds_left, alone):
        return math.inf
    while_it_can_finish = (halving.seconds_left - alone) / (1 - 1 / time.slowdown)
    until_halfway = view.snapshot.budget_seconds / 2 - view.snapshot.elapsed_seconds
    return max(while_it_can_finish, until_halfway)


def suggestions(board: Leaderboard) -> Iterator[Suggestion]:
    """Yield the trials that could start now, the most useful first."""
    view, halving = board.view, halving_of(board)
    standings = halving.standings()
    if not standings or keeps_crashing(view):
        return
    leader, seconds = standings[0], halving.seconds_left
    more_steps = (seconds - leader.overhead_seconds) / leader.step_seconds
    if is_available(board, leader) and (
        check := _latency_test(board, leader)
        or _stress_test(board, leader, more_steps if view.scores_probes else 0)
    ):
        yield check
    if not view.scores_probes:
        return
    queue = halving.queue(proposals.untried(board, leader)) if view.can_rank else [leader]
    if seconds <= 0 or _should_confirm_early(board, leader, seconds):
        queue = []
    elif view.state.is_leader_late and (own := view.snapshot.own):
        wait = max(trial.expected_end for trial in own) - view.snapshot.elapsed_seconds
        queue = [leader] if wait > 0 else []  # The leader trains until the other probes end.
        seconds = min(seconds, wait)
    elif (sharing := _seconds_of_sharing(board, halving, leader)) < seconds:
        seconds = sharing
        queue = (c for c in queue if c is leader or halving.seconds_to_next_rung(c) <= sharing)
    for contender in queue:
        is_stuck = _accidents_in_a_row(view, contender.trials) >= _ATTEMPTS
        if is_available(board, contender) and not (contender.finished or is_stuck):
            test = not contender.obstacle and board.budget.memory_test(contender.candidate, seconds)
            trial = test or _latency_test(board, contender)
            if trial := trial or _probe(board, contender, seconds, _time_limit(board, contender)):
                yield trial
    if trial := _after_confirming(board):
        yield trial


def keeps_crashing(view: View) -> bool:
    return _accidents_in_a_row(view, view.trials) > _ATTEMPTS


def _accidents_in_a_row(view: View, trials: Sequence[Trial]) -> int:
    """Count how many of this driver's latest `trials` in a row crashed or hung."""
    own = (trial for trial in reversed(trials) if trial.driver == view.snapshot.driver)
    return len(list(itertools.takewhile(lambda trial: trial.measured.outcome.accidental, own)))


def _should_confirm_early(board: Leaderboard, leader: Contender, seconds_left: float) -> bool:
    """Return whether the leader will occupy the only worker until the deadline.

    No rival can then pass the leader, so it is confirmed at once. That way no time has to be
    reserved for a confirmation at the end, and the leader's last steps are scored.
    """
    view = board.view
    is_only_worker = view.parallel_probes == 1 and not view.snapshot.other_drivers
    takes_the_rest = view.exploring_seconds < 0 and leader.seconds_to(1) > seconds_left
    if not (is_only_worker and takes_the_rest and leader.scores and leader is board.winner):
        return False
    return confirm.is_confirmed(leader) or confirm.suggestion(board, leader) is not None


def is_available(board: Leaderboard, contender: Contender) -> bool:
    """Return whether the contender is idle, and no other driver holds its checkpoint."""
    snapshot, key = board.view.snapshot, key_of(contender.candidate, contender.length)
    holders = [trial.driver for trial in contender.trials if trial.measured.checkpoint][-1:]
    is_elsewhere = not contender.checkpoint and snapshot.other_drivers.intersection(holders)
    return not is_elsewhere and all(key_of(s.candidate, s.length) != key for s in snapshot.running)


def why_no_baseline(board: Leaderboard) -> str | None:
    """Return why the user's config is not trained for comparison, if it is not."""
    view, users_config, obstacle = board.view, board.view.space.user, board.baseline.obstacle
    memory, limits = view.memory, view.setup.limits
    shape, buffers = users_config.shape, users_config.buffers
    if obstacle and obstacle[0] is Obstacle.FAILED:
        return obstacle[1]
    host_load = memory.probe_bytes(shape, buffers) / limits.host_bytes
    if max(host_load, limits.gpu_load(memory.gpu_bytes(shape))) > WORTH_MEASURING:
        return f"it {memory.need(shape, buffers)}"
    if memory.known_too_large(shape, buffers):
        return "it is at least as large as a candidate that ran out of memory"
    can_batch = view.problem.framing.batches_as_written or shape.batch_size == 1
    if shape.batch_size % view.problem.replicas or not can_batch:
        return f"its batch of {shape.batch_size} cannot be built from these images or split across these GPUs"
    return None


def _time_limit(board: Leaderboard, contender: Contender) -> float:
    """Return how long a trial may run before it is killed, to leave time for a confirmation."""
    budget, winner = board.budget, (board.winner or contender).candidate
    spare = budget.seconds_left - budget.shortest_confirmation(winner.shape)
    return max(spare, budget.seconds_for_probes(winner))


def _after_confirming(board: Leaderboard) -> Suggestion | None:
    """Train a confirmed winner until the deadline, on the whole machine.

    That includes a finished winner whose checkpoint was deleted to keep within the disk limit.
    """
    winner, seconds = board.winner, board.budget.seconds_left
    if (
        not winner
        or winner.saved_step >= winner.length.last_step
        or not confirm.is_confirmed(winner)
    ):
        return None
    is_alone = is_available(board, winner) and not board.view.snapshot.running
    probe = _probe(board, winner, seconds, seconds) if is_alone else None
    return probe and replace(probe, exclusive=True)


def _probe(
    board: Leaderboard, contender: Contender, seconds_left: float, time_limit: float
) -> Suggestion | None:
    """Return a probe to the contender's next rung, or to the deadline if that comes first.

    Return None if the probe would be cut short and consist mostly of overhead.
    """
    rung = contender.next_rung(board.view.state.first_rung or 1)
    expected = min(contender.seconds_to(rung), seconds_left)
    lost_seconds = (contender.step - contender.saved_step) * contender.step_seconds
    is_cut_short = expected < contender.seconds_to(rung)
    if is_cut_short and expected < 2 * contender.overhead_seconds + lost_seconds:
        return None
    # The probe stops itself before it would be killed as hung, so a slow machine loses no steps.
    seconds = min(2 * expected + contender.overhead_seconds, seconds_left)
    scoring = board.budget.scoring_seconds(contender.candidate.shape)
    # Scoring must not run into the time limit, even if it is slower than ever before.
    reserve = scoring + board.budget.scoring_seconds(contender.candidate.shape, slowest=True)
    train_seconds = min(seconds - scoring, time_limit - reserve)
    return board.budget.suggestion(
        contender.candidate,
        contender.stage,
        contender.length,
        expected + contender.overhead_seconds,
        time_limit,
        until_step=contender.step_at(rung),
        train_seconds=train_seconds,
        first_step=contender.saved_step,
        resume_from=contender.checkpoint,
        rung=rung,
        earlier_scores=contender.scores,
    )


def _stress_test(board: Leaderboard, leader: Contender, more_steps: float) -> Suggestion | None:
    """Return a short trial at the leader's peak learning rate, to see whether it diverges.

    The trial is needed only if the leader's next probe will not get past the warm-up. `more_steps`
    is how many steps the leader could still train in the time that is left.
    """
    view, budget, candidate = board.view, board.budget, leader.candidate
    warmup = max(view.emitter.warmup_steps(candidate, leader.length), 1)
    is_tested = any(
        t.stage is Stage.STRESS_TEST and not t.measured.outcome.accidental for t in leader.trials
    )
    next_rung = leader.next_rung(view.state.first_rung or 1)
    next_step = leader.step_at(next_rung) if leader.scores else math.inf
    if is_tested or max(leader.step, min(next_step, leader.step + more_steps)) >= warmup:
        return None
    spare = budget.seconds_for_probes(candidate) - budget.startup_seconds(candidate)
    if (steps := min(_FEWEST_STEPS, int(spare / 2 / leader.step_seconds))) < 2:
        return None
    seconds = steps * leader.step_seconds
    return budget.suggestion(
        candidate,
        Stage.STRESS_TEST,
        leader.length,
        budget.startup_seconds(candidate) + seconds,
        _time_limit(board, leader),
        until_step=leader.saved_step + steps,
        train_seconds=2 * seconds,
        first_step=leader.saved_step,
        resume_from=leader.checkpoint,
    )


def _latency_test(board: Leaderboard, contender: Contender) -> Suggestion | None:
    view, candidate = board.view, contender.candidate
    if not view.latency.is_untested(candidate) or contender.obstacle:
        return None
    seconds = view.time.cold_start(candidate.shape) + contender.overhead_seconds
    limit = board.budget.seconds_left
    trial = board.budget.suggestion(candidate, Stage.LATENCY, contender.length, seconds, limit)
    return view.running(candidate, Stage.LATENCY) or (trial if limit > 1 else None)
