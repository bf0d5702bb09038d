"""Each knob challenges the leader on its own, so that every change has its own evidence."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import optuna

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Score, Stage
from autotune.search import evidence
from autotune.search.contest import Contest, against
from autotune.search.home import NEAR_BEST_THROUGHPUT, buffers_reason

# Of the time that is spare when the knob's turn begins. What it leaves goes to the next.
_AUGMENTATION_SHARE = 0.2
_BATCH_SHARE = 0.2
_FIRST_TRY_SHARE = 0.45  # so that on a slow machine too, each knob is tried once
_LEAST_BATCH_RATIO = 1.5
_MOST_DECLINED_IN_A_ROW = 12


def try_augmentations(contest: Contest) -> None:
    """Each set's difference from the first is applied to the leader, so that gains add up."""
    ends = contest.ends(_AUGMENTATION_SHARE)
    start, *variants = contest.space.augmentation_sets
    for names in variants:
        until = contest.ends(_FIRST_TRY_SHARE) if names == variants[0] else ends
        kept = [name for name in contest.leader.augmentations if name in names or name not in start]
        added = [name for name in names if name not in start]
        _challenge(contest, replace(contest.leader, augmentations=(*kept, *added)), until)


def try_batches(contest: Contest) -> None:
    """Larger for as long as that wins, or else smaller."""
    ends, start = contest.ends(_BATCH_SHARE), contest.leader.batch_size
    batches = [size for size in contest.space.batches if size >= contest.space.least_batch]
    larger = [size for size in batches if size >= start * _LEAST_BATCH_RATIO]
    smaller = [size for size in reversed(batches) if size <= start / _LEAST_BATCH_RATIO]
    for sizes in (larger, smaller):
        for size in sizes:
            shape = replace(contest.leader.shape, batch_size=size)
            untried = all(candidate.batch_size == start for candidate in contest.tried)
            until = contest.ends(_FIRST_TRY_SHARE) if untried else ends
            if not _challenge(contest, contest.space.reshaped(contest.leader, shape), until):
                break
        if contest.leader.batch_size != start:
            return


def try_resolutions(contest: Contest) -> None:
    """Upwards first, and by a stride that noise cannot hide."""
    start = contest.leader.shape
    shapes = [Shape(start.batch_size, *size) for size in contest.space.sizes]
    above = [shape for shape in shapes if shape.pixels > start.pixels]
    below = [shape for shape in shapes if contest.space.floor_pixels <= shape.pixels < start.pixels]

    def wins(shape: Shape) -> bool:
        return _challenge(contest, contest.leader.with_shape(shape), contest.ends())

    # One step up is tried only where two steps up could not be run.
    for shape in reversed(above[:2]):
        if wins(shape) or any(candidate.shape == shape for candidate in contest.tried):
            break
    if contest.leader.shape != start:
        for shape in above[2:]:
            if not wins(shape):
                break
    elif below:
        wins(below[-1])


def try_proposals(contest: Contest) -> None:
    """Optuna's, by turns for the rate and epsilon and for every knob, until the time is up."""
    proposals, fitter = contest.timetable.lab.proposals, contest.timetable.fitter
    declined = 0
    for every_knob in itertools.cycle((False, True)):
        leader, tried = contest.leader, len(contest.tried)
        if declined >= _MOST_DECLINED_IN_A_ROW or not contest.has_time(leader, contest.ends()):
            return
        candidate, ticket = proposals.propose(leader, every_knob)
        keeps_boxes = candidate.shape.pixels >= min(contest.space.floor_pixels, leader.shape.pixels)
        if keeps_boxes and candidate.batch_size >= min(
            contest.space.least_batch, leader.batch_size
        ):
            _challenge(contest, candidate, contest.ends(), ticket)
        if len(contest.tried) > tried:
            declined = 0
        else:
            declined += 1
            proposals.decline(ticket, too_large=not fitter.might_fit(candidate.shape))


def _challenge(
    contest: Contest, wanted: Candidate, ends: float, ticket: optuna.Trial | None = None
) -> bool:
    """Whether the candidate took the lead."""
    timetable = contest.timetable
    lab, fitter, leader = timetable.lab, timetable.fitter, timetable.standing.choice
    holder = leader.trial
    if not (holder and fitter.might_fit(wanted.shape) and contest.has_time(wanted, ends)):
        return False
    candidate = fitter.fit(wanted, contest.most_seconds())
    if candidate is None or candidate in contest.tried or _slow_batch(contest, candidate.shape):
        return False
    # A start that has been paid for is not thrown away for the sake of a knob's share.
    if not contest.has_time(candidate, contest.ends()):
        return False

    def goes_on(scores: Sequence[Score], _ticket: optuna.Trial) -> bool:
        return evidence.still_in_the_race(scores, candidate, holder)

    within = contest.most_seconds()
    trial = lab.examine(candidate, Stage.CHALLENGE, contest.exam, within, goes_on, ticket)
    contest.tried[candidate] = trial
    deviations = evidence.PROPOSED if ticket else evidence.PLANNED
    if not evidence.beats(trial, holder, lab.planned_images(leader.candidate), deviations):
        return False
    choice = leader.changed(wanted, f"{against(trial, holder)} without this change")
    leaner = buffers_reason(fitter, contest.space, candidate.shape)
    timetable.standing.history.append(choice.changed(candidate, leaner, trial))
    lab.progress.best(trial)
    return True


def _slow_batch(contest: Contest, shape: Shape) -> bool:
    """Only batches near the best throughput compete."""
    costs = contest.timetable.lab.costs
    at_leaders_batch = replace(shape, batch_size=contest.leader.batch_size)
    return costs.training(at_leaders_batch, 1) < NEAR_BEST_THROUGHPUT * costs.training(shape, 1)
