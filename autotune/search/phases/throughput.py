"""Finds the fastest batch size for --objective throughput. The resolution is not changed."""

import operator
from dataclasses import replace

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Stage, Suggestion
from autotune.search import previous_best
from autotune.search.budget import FIT_SECONDS, Budget
from autotune.search.state import SearchState
from autotune.search.view import View

# On an idle machine, timings of one shape over 20 s differ by up to about this much.
NOISE_SHARE = 0.05
# A timing lasts this share of the budget, but within this range of seconds.
_TIMING_SHARE, _TIMING_SECONDS = 0.05, (5.0, 60.0)
_MIN_STEPS = 4
# How many larger, and then smaller, batch sizes in a row may bring no gain.
_PATIENCE = {operator.gt: 2, operator.lt: 1}


def timing_of(view: View, shape: Shape) -> float | None:
    """Return the images per second of the trial that timed this shape."""
    timed = (t for t in view.of_stage(Stage.SPEED) if t.candidate.shape == shape)
    return next((t.measured.images_per_second for t in timed if t.measured.ok), None)


def step(view: View) -> Suggestion | SearchState:
    """Time larger batches while they get faster. If none is faster, try smaller ones."""
    first = fastest = previous_best.for_this_search(view) or view.start
    knob = view.space.knobs["batch_size"]
    if (best_speed := timing_of(view, first.candidate.shape)) is None:
        start = first if view.memory.might_fit(first.candidate.shape) else view.start
        return _timing(view, first.candidate) or replace(view.state, start=start, is_fastest=True)
    for is_beyond, patience in _PATIENCE.items():
        size, misses = first.candidate.batch_size, 0
        while misses < patience and (
            sizes := [n for near in knob.neighbours(size) for n in near if is_beyond(n, size)]
        ):
            size, misses = sizes[0], misses + 1
            candidate = knob.moved(fastest.candidate, size)
            if (speed := timing_of(view, candidate.shape)) is None:
                if wanted := _timing(view, candidate):
                    return wanted
                break
            if speed > best_speed * (1 + NOISE_SHARE):
                reason = f"{speed:.3g} images/s, against {best_speed:.3g} at batch {fastest.candidate.batch_size}"
                fastest, best_speed, misses = fastest.changed(candidate, reason), speed, 0
        if fastest is not first:
            break
    return replace(view.state, start=fastest, is_fastest=True)


def _timing(view: View, candidate: Candidate) -> Suggestion | None:
    """Return a shape's next trial, or None if it has failed, does not fit or there is no time."""
    budget, shape, (low, high) = Budget(view), candidate.shape, _TIMING_SECONDS
    seconds = min(max(_TIMING_SHARE * view.snapshot.budget_seconds, low), high)
    seconds = max(seconds, view.time.steps(shape, _MIN_STEPS))
    if running := view.running(candidate, Stage.SPEED) or view.running(candidate, Stage.FIT):
        return running
    attempts = [
        t.measured.outcome for t in view.of_stage(Stage.SPEED) if t.candidate.shape == shape
    ]
    has_failed = attempts and (len(attempts) > 1 or not attempts[0].accidental)
    needed = budget.startup_seconds(candidate) + seconds
    spare = budget.seconds_for_probes(candidate)
    if has_failed or needed + FIT_SECONDS > spare:
        return None
    if shape not in view.memory.fitted:
        return budget.memory_test(candidate, spare)
    candidate = view.problem.with_low_rate(candidate.but(buffers=view.memory.fitted[shape]))
    stop_at = {"until_step": 10**6, "train_seconds": seconds}
    length, limit = view.lengths.of(candidate), spare + budget.confirming_seconds
    return budget.suggestion(candidate, Stage.SPEED, length, needed, limit, **stop_at)
