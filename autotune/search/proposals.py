"""Proposes new candidates: the portfolio, other learning rates, other knobs, then Optuna's TPE."""

import itertools
import math
from collections.abc import Iterable, Iterator

from autotune.core.candidate import Candidate, Optimizer
from autotune.core.trial import Stage
from autotune.core.units import significant
from autotune.pipeline.family import is_crop
from autotune.search import sampler
from autotune.search.contender import Contender, Role
from autotune.search.leaderboard import Leaderboard
from autotune.space import portfolio
from autotune.space.knob import Knob
from autotune.space.step_size import SMALL_EPSILON

_RATE_FACTOR = 3.0  # the usual step of a learning-rate sweep, about half a decade
_MAX_CANDIDATES = 100  # in one run, which is Optuna's usual number of trials
# Dropping the random crops often helped in recorded trainings of up to 53 epochs, and in searches of
# the chess at 107. In recorded trainings of 150 and 160 epochs (signs and cards), it led early and
# then ended lower, which probes cannot foresee.
_MAX_EPOCHS_WITHOUT_CROPS = 120

_Proposal = tuple[Candidate, Stage]


def untried(board: Leaderboard, leader: Contender) -> Iterator[Contender]:
    """Yield untried candidates, in the order to try them.

    Whole configs, learning rates and each `Knob.asked` knob take turns at going first. But if a new
    learning rate has just taken the lead, the learning rates go first again. The other knobs come
    later, so that they are tried at a good learning rate.
    """
    view, centre = board.view, leader.candidate
    tried = [contender.candidate for contender in board.contenders]
    carried = sum(any(t.from_run for t in contender.trials) for contender in board.contenders)
    if len(tried) - carried >= _MAX_CANDIDATES:
        return
    knobs = sorted(view.space.searched, key=lambda knob: knob.name != "resolution")

    def neighbours(knobs: Iterable[Knob]) -> Iterator[_Proposal]:
        return itertools.chain.from_iterable(_neighbours(tried, centre, knob) for knob in knobs)

    unvaried = [
        k for k in knobs if k.name != "optimizer" and len({c.get(k.name) for c in tried}) < 2
    ]
    optimizers = view.space.knobs["optimizer"].domain
    taking_turns = [_whole_configs(board, centre), _learning_rates(board, centre)]
    taking_turns += [neighbours([knob]) for knob in knobs if knob.asked]
    # The default candidate and the user's config are not proposed here, so they take no turn.
    turn = 1 if leader.stage is Stage.RATE else max(0, len(tried) - 2) % len(taking_turns)
    for candidate, stage in itertools.chain(
        *taking_turns[turn:],
        *taking_turns[:turn],
        neighbours(unvaried),
        ((usual, Stage.CHALLENGE) for usual in _usual_rates(board, optimizers)),
        neighbours(knobs),
        ((proposal, Stage.CHALLENGE) for proposal in sampler.proposals(board, centre)),
    ):
        if board.is_new(candidate) and board.is_worth_trying(candidate):
            contender = board.contender(candidate, stage)
            if not _would_overfit(board, contender):
                yield contender


def _would_overfit(board: Leaderboard, contender: Contender) -> bool:
    """Return whether the contender drops random crops from a long training, unasked by the user."""
    view, candidate = board.view, contender.candidate
    had_crops = any(map(is_crop, view.start.candidate.augmentations))
    has_crops = any(map(is_crop, candidate.augmentations))
    images = contender.length.last_step * candidate.batch_size
    is_long = images > _MAX_EPOCHS_WITHOUT_CROPS * (view.problem.context.records or math.inf)
    return is_long and had_crops and not has_crops and not view.space.knobs["augmentations"].named


def _whole_configs(board: Leaderboard, centre: Candidate) -> Iterator[_Proposal]:
    """Yield the portfolio, the user's config as corrected by the rules, and `_usual_rates`.

    The portfolio is left out unless the training starts from a detection checkpoint.
    """
    view, start = board.view, board.view.start.candidate
    corrected = view.problem.reshaped(view.space.corrected, start.shape)
    if portfolio.fine_tunes_a_detector(view.problem):
        members = _members(board, centre)
        rmsprop = {Optimizer.RMSPROP} & {start.optimizer}  # RMSProp is tried at several epsilons.
        first_aps = {rival: rival.scores[0].ap for rival in board.contenders if rival.scores}
        best = max(first_aps, key=first_aps.__getitem__) if len(first_aps) > 1 else None
        # If the user's config had the best first score, its corrected version precedes the portfolio.
        whole = [corrected, *members] if best is board.baseline else [*members, corrected]
        candidates = [*whole, *_usual_rates(board, rmsprop)]
    else:
        adam = {Optimizer.ADAM}.intersection(view.space.knobs["optimizer"].domain)
        candidates = [corrected, *_usual_rates(board, [start.optimizer, *adam])]
    for candidate in filter(None, map(board.made_to_fit, candidates)):
        if _has_new_rate(board, candidate):
            yield candidate, Stage.CHALLENGE


def _members(board: Leaderboard, centre: Candidate) -> Iterator[Candidate]:
    """Yield the portfolio. Once its first learning rate was tried, scale all to the leader's."""
    view, problem = board.view, board.view.problem
    members = list(view.portfolio_candidates())
    step_size = problem.step_size(members[0].optimizer).at_any_batch

    def factor_of(candidate: Candidate) -> float | None:
        """Return its step size over the first member's, rounded to a power of `_RATE_FACTOR`."""
        if candidate.optimizer is not members[0].optimizer:
            return None
        ratio = step_size(candidate) / step_size(members[0])
        return math.pow(_RATE_FACTOR, round(math.log(ratio, _RATE_FACTOR)))

    was_tried = any(factor_of(rival.candidate) == 1 for rival in board.contenders if rival.trials)
    factor = (was_tried and factor_of(centre)) or 1
    for member in members:
        yield problem.with_rate(member, significant(factor * member.learning_rate), member.epsilon)


def _has_new_rate(board: Leaderboard, candidate: Candidate) -> bool:
    """Return whether no candidate with the same other settings has had a similar learning rate."""
    rate = candidate.learning_rate
    return not any(
        abs(math.log(rate / other.learning_rate, _RATE_FACTOR)) <= 0.5
        and other.but(learning_rate=rate).learns_like(candidate)
        for other in (c.candidate for c in board.contenders if c.role is not Role.FOR_COMPARISON)
    )


def _usual_rates(board: Leaderboard, optimizers: Iterable[Optimizer]) -> Iterator[Candidate]:
    """Yield each optimizer at its usual learning rate, which for RMSProp depends on epsilon."""
    space, problem = board.view.space, board.view.problem
    corrected = problem.reshaped(space.corrected, board.view.start.candidate.shape)
    for optimizer in optimizers:
        switched = space.knobs["optimizer"].moved(corrected, optimizer)
        moved = portfolio.with_held_cosine(space, switched)
        allowed = problem.bounds.range("epsilon")
        small = [allowed.clamp(SMALL_EPSILON)] if optimizer is Optimizer.RMSPROP else []
        for epsilon in (*small, moved.epsilon, *(allowed.named if moved.epsilon else ())):
            rate = problem.step_size(optimizer).good_rate(epsilon, moved.batch_size)
            yield problem.with_rate(moved, rate, epsilon)


def _learning_rates(board: Leaderboard, centre: Candidate) -> Iterator[_Proposal]:
    """Yield the leader with a lower and a higher learning rate, then with any the user listed."""
    problem = board.view.problem
    for factor in (1 / _RATE_FACTOR, _RATE_FACTOR):
        rate = significant(centre.learning_rate * factor)
        if _has_new_rate(board, moved := problem.with_rate(centre, rate, centre.epsilon)):
            yield moved, Stage.RATE
    listed = problem.bounds.range("learning_rate").values
    yield from ((centre.but(learning_rate=rate), Stage.RATE) for rate in listed)


def _neighbours(tried: list[Candidate], centre: Candidate, knob: Knob) -> Iterator[_Proposal]:
    """Yield the leader with each neighbouring value of a knob that no candidate has tried yet."""
    known = {candidate.get(knob.name) for candidate in tried}
    for values in filter(known.isdisjoint, knob.neighbours(centre[knob.name])):
        yield from ((knob.moved(centre, value), Stage.CHALLENGE) for value in values)
