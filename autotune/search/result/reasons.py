"""Compares the winner with the user's config, and words the reason for each of its changes."""

from collections.abc import Iterator
from dataclasses import dataclass

from autotune.core.result import NotChosen, Objective, Obstacle
from autotune.core.trial import Outcome, Score, Stage
from autotune.core.units import counted, format_duration
from autotune.metrics.statistics import noise
from autotune.search import selection
from autotune.search.contender import Contender, Role
from autotune.search.leaderboard import Leaderboard
from autotune.search.phases import confirm
from autotune.search.phases.throughput import NOISE_SHARE, timing_of
from autotune.search.selection import is_clearly_higher
from autotune.search.state import ExplainedCandidate
from autotune.space.emit import LENGTH
from autotune.space.lengths import ALLOWANCE, keeping_images


@dataclass(frozen=True)
class Comparison:
    """Two contenders' latest scores from the same point of their trainings, and the steps there.

    A finished training's last score also stands for every later point.
    """

    score: Score
    other: Score
    steps: tuple[int, int]

    @classmethod
    def of(cls, contender: Contender, rival: Contender) -> "Comparison | None":
        fractions = {score.fraction or 0 for score in (*contender.scores, *rival.scores)}
        for fraction in sorted(fractions, reverse=True):
            if (score := contender.score_at(fraction)) and (other := rival.score_at(fraction)):
                return cls(score, other, (contender.step_of(score), rival.step_of(other)))
        return None

    @property
    def is_clear_gain(self) -> bool:
        return is_clearly_higher(self.score, self.other)

    @property
    def is_clear_loss(self) -> bool:
        return is_clearly_higher(self.other, self.score)

    def __str__(self) -> str:
        aps, (step, other) = f"AP {self.score.ap:.3f} against {self.other.ap:.3f}", self.steps
        if step == other:
            return f"{aps} at step {step:,}"
        return f"{aps} within the same training time ({step:,} steps against {other:,})"


def emitted(board: Leaderboard, is_over: bool) -> Contender | None:
    """Return the winner. If the search ended before confirming it, prefer a confirmed rival.

    An unbeaten previous best never gives way, as a nightly study would then publish a worse config.
    """
    winner = board.winner
    if winner and board.previous_best and winner.role is Role.INCUMBENT:
        return winner
    confirmed = [c for c in board.contenders if confirm.is_confirmed(c) and not c.obstacle]
    if is_over and winner not in confirmed:
        return selection.winner(confirmed) or winner
    return winner


def explain(board: Leaderboard, winner: Contender) -> ExplainedCandidate:
    """Return the reason for each change. Settings that were tried together share one reason."""
    view, candidate = board.view, winner.candidate
    as_written = ExplainedCandidate(candidate.but(buffers=view.space.user.buffers))
    explained = as_written if winner.length.as_written else view.start
    if board.previous_best and board.previous_best.candidate.learns_like(candidate):
        explained = board.previous_best
    elif not explained.candidate.learns_like(candidate):
        names = [name for name in candidate if candidate[name] != explained.candidate[name]]
        prior_settings = _prior_settings(board, winner, names)
        changed = explained.changed(
            candidate.but(buffers=explained.candidate.buffers),
            _measured(board, winner),
            shared=True,
        )
        reasons = {
            **changed.reasons,
            **dict.fromkeys(prior_settings, _from_other_data(board, winner)),
        }
        kept = keeping_images(view.problem, candidate.batch_size, view.state.users_batch_fits)
        if winner.length.steps != kept.steps:
            prior_settings += [LENGTH] if prior_settings else []
            reasons[LENGTH] = (
                f"a candidate's training may take up to {ALLOWANCE:g} times as long as your config's. The steps that fit in that time were rounded down, so that the last one saves a checkpoint. Use --train-steps to set the length yourself"
            )
        explained = ExplainedCandidate(changed.candidate, reasons, tuple(prior_settings))
    failed = [t for t in winner.trials if t.measured.outcome.out_of_memory]
    why_smaller = view.memory.buffers_reason(candidate.shape)
    for trial in failed[-1:]:
        why_smaller = f"in the confirmation with larger buffers, {trial.measured.reason}"
    return explained.changed(candidate, why_smaller)


def _beats(winner: Contender, rival: Contender) -> bool:
    comparison = Comparison.of(winner, rival)
    return bool(comparison and comparison.is_clear_gain)


def _prior_settings(board: Leaderboard, winner: Contender, names: list[str]) -> list[str]:
    """Return the changed settings that come from the portfolio and had no clear gain here."""
    view, candidate, default = board.view, winner.candidate, board.contenders[0]
    if not board.uses_priors or _beats(winner, board.baseline):
        return []
    members = map(board.made_to_fit, view.portfolio_candidates())
    if not _beats(winner, default) and any(m and m.learns_like(candidate) for m in members):
        return names
    default_is_member = default.role is Role.CHALLENGER
    as_default = [name for name in names if candidate[name] == default.candidate[name]]
    return as_default if default_is_member else []


def _from_other_data(board: Leaderboard, winner: Contender) -> str:
    data_sets = counted(len(board.view.setup.portfolio.data_sets), "other data set")
    here = "your config had no score to compare them with"
    if comparison := Comparison.of(winner, board.baseline):
        here = f"they did not clearly beat your config, with {comparison}"
    return f"together, these settings were among the best in trainings on {data_sets}. In the search that chose them, {here}"


def _measured(board: Leaderboard, winner: Contender) -> str:
    """Return what this search measured in favour of the winner's settings."""
    default, rivals = board.contenders[0], {board.baseline: "your config"}
    if default not in (winner, board.baseline):
        rivals[default] = (
            "the previous best" if board.previous_best else "the first candidate that was tried"
        )
    doubt = ""
    for rival, name in rivals.items():
        if comparison := Comparison.of(winner, rival):
            if comparison.is_clear_gain:
                return (
                    f"together, these settings scored clearly higher than {name}, with {comparison}"
                )
            doubt = doubt or f", though not clearly ahead of {name}, with {comparison}"
    if default.obstacle:
        return _why_ruled_out(board, default)
    if why := passed_over(board, winner):
        return f"together, these settings were the next best{doubt}; {why}"
    scored = sum(bool(contender.scores) for contender in board.contenders)
    return f"together, these settings ranked first among {counted(scored, 'candidate')}{doubt}"


def _why_ruled_out(board: Leaderboard, first: Contender) -> str:
    view, (kind, reason) = board.view, first.obstacle or (None, "")
    if kind is Obstacle.TOO_SLOW:
        limit = format_duration(view.problem.max_latency_seconds or 0)
        return f"at {first.candidate.resolution}, inference takes longer than your --max-latency of {limit}"
    for trial in (t for t in first.trials if not (t.measured.ok or t.measured.outcome.accidental)):
        if trial.measured.outcome is Outcome.DIVERGED:
            return (
                f"at a learning rate of {first.candidate.learning_rate:g}, {trial.measured.reason}"
            )
        return f"with {first.candidate.shape}, {trial.measured.reason}"
    return reason


def passed_over(board: Leaderboard, winner: Contender) -> str | None:
    """Say why a candidate with a clearly higher AP did not win, if there is such a candidate."""
    rivals = (rival for rival in board.contenders if rival.scores and winner.scores)
    higher = {
        r.trials[-1].number for r in rivals if is_clearly_higher(r.scores[-1], winner.scores[-1])
    }
    why = next((entry.reason for entry in not_chosen(board, winner) if entry.trial in higher), None)
    return why and f"another candidate scored higher but was not chosen, as {why}"


def not_chosen(board: Leaderboard, winner: Contender) -> Iterator[NotChosen]:
    """Yield a reason for each candidate that scored higher, or trained faster, than the winner."""
    view = board.view
    if view.problem.objective is Objective.THROUGHPUT:
        speed = timing_of(view, winner.candidate.shape) or float("inf")
        for trial in view.of_stage(Stage.SPEED):
            if (timing_of(view, trial.candidate.shape) or 0) > speed:
                reason = Obstacle.WITHIN_NOISE, f"it is less than {NOISE_SHARE:.0%} faster"
                if not view.memory.buffers_for(trial.candidate):
                    reason = Obstacle.FAILED, "it ran out of memory in its confirmation"
                yield NotChosen(trial.number, *reason)
    winning_score = winner.scores[-1] if winner.scores else Score(0, 0.0, 0.0)
    for other in (c for c in board.contenders if c.scores and c.scores[-1].ap > winning_score.ap):
        lead = other.scores[-1].ap - winning_score.ap
        margin = noise(other.scores[-1], winning_score)
        kind = Obstacle.WITHIN_NOISE
        why = f"its lead of {lead:.3f} AP is within the noise (±{margin:.3f})"
        if board.winner is not winner and lead > margin:
            kind, why = Obstacle.NOT_CONFIRMED, "the time ran out before it was confirmed"
        elif lead > margin and winner.scores:
            best = max(score.ap for score in winner.scores)
            why = f"the winner trained for longer, and its AP was {best:.3f} earlier on"
        elif other.role is Role.FOR_COMPARISON and not winner.scores:
            kind = Obstacle.NOT_CONFIRMED
            why = "a rule or a limit had to change it, and no other candidate was scored"
        yield NotChosen(other.trials[-1].number, *(other.obstacle or (kind, why)))
