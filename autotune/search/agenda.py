"""What each knob's turn will try, and what that is expected to cost.

The knobs are tuned at the starting resolution, where probes are cheapest, and the resolution last.
It tends to gain most and to cost most, so its time is kept back from every turn before it.
"""

from dataclasses import replace

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Stage, Trial
from autotune.search.contest import Contest

_LEAST_BATCH_RATIO = 1.5
_FIRST_RATES = 4
_SLACK = 1.15  # for the turns before it, which overrun by a little
_EXPECTED_SHARE_OF_EXAM = 0.7  # as about half of the challengers stop early
_PLANNED_AUGMENTATIONS = 3


def rates_tried(contest: Contest) -> list[Trial]:
    return [trial for trial in contest.tried.values() if trial.stage is Stage.RATE]


def with_set(contest: Contest, names: tuple[str, ...]) -> Candidate:
    """The set's difference from the first is applied to the leader, so that gains add up."""
    leader, start = contest.leader, contest.space.augmentation_sets[0]
    if contest.space.set_names:  # the user's own sets are tried as they are written
        return replace(leader, augmentations=names)
    kept = [name for name in leader.augmentations if name in names or name not in start]
    added = [name for name in names if name not in start and name not in kept]
    return replace(leader, augmentations=(*kept, *added))


def augmentations(contest: Contest) -> list[Candidate]:
    others = (with_set(contest, names) for names in contest.space.augmentation_sets)
    return [candidate for candidate in dict.fromkeys(others) if candidate != contest.leader]


def batches(contest: Contest) -> tuple[list[int], list[int]]:
    """The larger ones and the smaller ones, each going outwards."""
    start = contest.leader.batch_size
    sizes = [size for size in contest.space.batches if size >= contest.space.least_batch]
    larger = [size for size in sizes if size >= start * _LEAST_BATCH_RATIO]
    return larger, [size for size in reversed(sizes) if size <= start / _LEAST_BATCH_RATIO]


def at_batch(contest: Contest, size: int) -> Candidate:
    return contest.space.reshaped(contest.leader, replace(contest.leader.shape, batch_size=size))


def next_batches(contest: Contest) -> list[Candidate]:
    return [at_batch(contest, sizes[0]) for sizes in batches(contest) if sizes]


def resolutions(contest: Contest) -> tuple[list[Shape], list[Shape]]:
    """The higher ones that might fit and the lower ones that keep the boxes, the highest first."""
    start, space = contest.leader.shape, contest.space
    shapes = [Shape(start.batch_size, *size) for size in reversed(space.sizes)]
    above = [s for s in shapes if s.pixels > start.pixels and contest.timetable.fitter.might_fit(s)]
    return above, [shape for shape in shapes if space.floor_pixels <= shape.pixels < start.pixels]


def _seconds(contest: Contest, candidate: Candidate, share_of_exam: float) -> float:
    lab, fitter = contest.timetable.lab, contest.timetable.fitter
    starting = lab.startup_seconds(candidate)
    fitting = fitter.seconds_to_fit(candidate.shape)
    return (
        starting + fitting + share_of_exam * (lab.exam_seconds(candidate, contest.exam) - starting)
    )


def seconds_for_augmentations(contest: Contest) -> float:
    planned = augmentations(contest)[:_PLANNED_AUGMENTATIONS]
    return sum(_seconds(contest, candidate, _EXPECTED_SHARE_OF_EXAM) for candidate in planned)


def seconds_for_batches(contest: Contest) -> float:
    return sum(_seconds(contest, c, _EXPECTED_SHARE_OF_EXAM) for c in next_batches(contest))


def seconds_for_resolution(contest: Contest) -> float:
    """Of the highest that leaves every turn before it a first try: its exam, and the longer ending."""
    timetable, (above, below) = contest.timetable, resolutions(contest)
    spare = timetable.spare_seconds(contest.leader)
    first_tries = {
        "rate": [contest.leader] * (_FIRST_RATES - len(rates_tried(contest))),
        "augmentations": augmentations(contest)[:1],
        "batch": next_batches(contest)[:1],
    }
    available = spare - sum(
        _seconds(contest, candidate, _EXPECTED_SHARE_OF_EXAM)
        for turn, candidates in first_tries.items()
        if turn not in contest.standing.stages_done
        for candidate in candidates
    )
    for shape in [*above, *below[:1]]:
        candidate = contest.leader.with_shape(shape)
        longer = max(0.0, spare - timetable.spare_seconds(candidate))
        if (seconds := _seconds(contest, candidate, 1.0) + longer) <= available:
            return _SLACK * seconds
    return 0.0
