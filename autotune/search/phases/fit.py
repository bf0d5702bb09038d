"""Finds where the search starts: the user's config, shrunk only as far as needed to fit in memory.

The input buffers are reduced first, then the batch size, and the resolution last.
"""

from dataclasses import replace

from autotune.core.candidate import Shape
from autotune.core.limits import HEADROOM
from autotune.core.trial import Outcome, Suggestion
from autotune.core.units import format_duration, format_size
from autotune.search.budget import Budget
from autotune.search.state import ExplainedCandidate, SearchState
from autotune.search.view import View
from autotune.space.knob import WITHIN_BOUNDS

_NEAR_BEST_THROUGHPUT = 0.85  # The smallest batch with this share of the best speed is chosen.
_SAFE_BATCH_PIXELS = 8 * 160 * 160  # Any machine can hold a batch with this many pixels.
_MAX_GROWTH = 4  # Each memory test's batch is at most this many times the last one that fitted.
_ENOUGH_FOR_BATCH_NORM = 8
_LARGE_BATCH, _ENOUGH_STEPS = 16, 1000
_GROWING_SHARE = 0.35  # Growing the batch may take this share of the budget.


def step(view: View) -> Suggestion | SearchState | None:
    """Return the next memory test, the state with `start` set, or None if nothing fits."""
    found = _first_fit(view)
    if isinstance(found, Shape):
        found = _grow_batch(view, found)
    if not isinstance(found, Shape):
        return found
    at_users_batch = found.at_batch(view.space.user.batch_size)
    fits = any(map(view.memory.might_fit, (view.space.user.shape, at_users_batch)))
    users_batch_fits = fits or not view.memory.only_memory_can_fail(at_users_batch)
    return replace(view.state, start=_with_reasons(view, found), users_batch_fits=users_batch_fits)


def _measure(view: View, shape: Shape, seconds: float) -> Suggestion | None:
    return Budget(view).memory_test(view.problem.reshaped(view.space.start, shape), seconds)


def _first_fit(view: View) -> Shape | Suggestion | None:
    """Find a first shape that fits. Begin small, as the user's own batch size may be 1000."""
    start, memory, seconds_left = view.space.start.shape, view.memory, Budget(view).seconds_left
    problem, batches = view.problem, view.space.knobs["batch_size"].domain
    pixels = problem.framing.tensor(start).pixels
    small = max(problem.min_batch_size, _SAFE_BATCH_PIXELS // pixels) * problem.replicas
    allowed = max((size for size in batches if size <= small), default=batches[0])
    batch = start.batch_size if start.batch_size <= 2 * small else allowed
    # If only large batches are allowed, measure a small one to predict from.
    only_large = batch > 2 * _MAX_GROWTH * small
    if only_large and (test := _measure(view, start.at_batch(small), seconds_left)):
        return test

    shapes = list(view.space.shrinking(start.at_batch(batch)))
    smallest = min(shapes, key=lambda shape: shape.batch_size * shape.pixels)
    for shape in shapes:
        if shape in memory.fitted:
            return shape
        if test := _measure(view, shape, seconds_left):
            return test
        if not memory.only_memory_can_fail(shape):
            break
        # With nothing measured there is nothing to predict from, so see if anything fits at all.
        if not memory.has_measured:
            if test := _measure(view, smallest, seconds_left):
                return test
            if memory.only_memory_can_fail(smallest):
                break
    return next((shape for shape in shapes if shape in memory.fitted), None)


def _grow_batch(view: View, first: Shape) -> Shape | Suggestion:
    """Grow the batch to the user's size if that fits, and otherwise while throughput rises."""
    memory, wanted = view.memory, first.at_batch(view.space.start.batch_size)
    sizes = view.space.knobs["batch_size"].domain
    larger = [first.at_batch(n) for n in sizes if first.batch_size <= n <= wanted.batch_size]
    larger = [shape for shape in larger if not _is_too_slow(view, shape)]
    fitted = [shape for shape in larger if shape in memory.fitted]
    last, reachable = fitted[-1], memory.might_fit(wanted) and wanted in larger
    min_batch = _ENOUGH_FOR_BATCH_NORM if view.problem.min_batch_size > 1 else 1

    def speed(shape: Shape) -> float:
        return view.time.images_per_second(shape) or 0.0

    plateau = len(fitted) > 1 and speed(fitted[-2]) > _NEAR_BEST_THROUGHPUT * speed(last)
    if reachable or not plateau or last.batch_size < min_batch:
        began = max(t.ended_seconds or 0 for t in view.trials if t.candidate.shape == first)
        spent = view.snapshot.elapsed_seconds - began
        left = _GROWING_SHARE * (Budget(view).seconds_left + spent) - spent
        max_batch = last.batch_size * (_MAX_GROWTH if reachable else 2)
        above = [shape for shape in larger if shape.batch_size > last.batch_size]
        # The sizes that a user lists may be far apart, so the next one is always within reach.
        for shape in reversed([s for s in above if s.batch_size <= max_batch] or above[:1]):
            in_time = view.time.cold_start(shape) + view.time.steps(shape, 3) < left
            if test := _measure(view, shape, left if in_time else 0):
                return test
    if last == wanted:
        return wanted
    enough = [s for s in fitted if s.batch_size >= min(min_batch, last.batch_size)]
    return next(s for s in enough if speed(s) >= _NEAR_BEST_THROUGHPUT * max(map(speed, enough)))


def _is_too_slow(view: View, shape: Shape) -> bool:
    """Return whether a large batch leaves too few steps in the budget, on a small data set."""
    problem = view.problem
    if shape.batch_size <= _LARGE_BATCH * problem.replicas or shape in view.memory.fitted:
        return False
    if not (problem.allows_priors and problem.context.is_small) or problem.bounds.get("batch_size"):
        return False
    return view.time.steps(shape, _ENOUGH_STEPS) > view.snapshot.budget_seconds


def _with_reasons(view: View, shape: Shape) -> ExplainedCandidate:
    space, memory, wanted = view.space, view.memory, view.space.start.shape
    found = ExplainedCandidate(space.user)
    for move in space.moves:
        found = found.changed(*move)
    if shape.pixels < wanted.pixels:
        at_own_size = (s for s in space.shrinking(wanted) if s.pixels == wanted.pixels)
        least = [s for s in at_own_size if s.batch_size >= view.problem.min_batch_size] or [wanted]
        lowered = found.candidate.but(resolution=shape.size)
        found = found.changed(lowered, f"even {least[-1]} {memory.refusal(least[-1])}")
    reshaped = view.problem.reshaped(space.start, shape)
    found = found.changed(reshaped, f"{wanted} {memory.refusal(wanted)}")
    rates = view.problem.bounds.range("learning_rate")
    if "learning_rate" in found.reasons and reshaped.learning_rate in (rates.low, rates.high):
        found = replace(found, reasons={**found.reasons, "learning_rate": WITHIN_BOUNDS})
    return found.changed(reshaped.but(buffers=memory.fitted[shape]), memory.buffers_reason(shape))


def why_nothing_fits(view: View) -> str:
    """Say why no shape could be trained, and how much time or memory the user would need."""
    shapes = view.space.shrinking(view.space.start.shape)
    smallest = min(shapes, key=lambda shape: shape.batch_size * shape.pixels)
    last = view.trials[-1].measured if view.trials else None
    limits, memory, snapshot = view.setup.limits, view.memory, view.snapshot
    if last is None or last.outcome is Outcome.TIMEOUT or Budget(view).seconds_left < 1:
        enough = format_duration(max(6 * 60, 8 * snapshot.elapsed_seconds))
        return f"No probe finished within the budget of {format_duration(snapshot.budget_seconds)}. A search and its confirmation need a --budget of about {enough} or more."
    if not (last.ok or last.outcome.out_of_memory):
        return f"The config cannot be trained: {last.reason}"
    if last.outcome is Outcome.GPU_OOM or limits.gpu_load(memory.gpu_bytes(smallest)) > 1:
        return f"Nothing fits: even {smallest} needs more than {format_size(limits.gpu_bytes or 0)} of GPU memory, headroom included. Raise --gpu-memory, choose a smaller model, or pass --cpu. `autotune estimate` says which GPU your config needs."
    least = memory.training_bytes(smallest, memory.levels(smallest)[-1])
    needed = max(least, limits.host_bytes * 1.1) / (1 - HEADROOM)
    bound = "about" if memory.has_measured else "at least"
    return f"Nothing fits in {format_size(limits.host_bytes)}: even {smallest}, with the smallest input buffers, needs a --host-memory of {bound} {format_size(needed)}. `autotune estimate` says which machine your config needs."
