"""Choose where the search starts: the user's config, changed only as far as it takes to fit.

What costs least is given up first: buffers, then batch, and resolution last.
"""

from collections.abc import Iterator
from dataclasses import replace

from autotune.core.candidate import Shape
from autotune.core.trial import Outcome
from autotune.core.units import format_duration, format_size
from autotune.probe.limits import HEADROOM
from autotune.search.fit import Fitter, Refusal
from autotune.search.lab import Lab
from autotune.search.space import Space
from autotune.search.standing import Choice

NEAR_BEST_THROUGHPUT = 0.85

_SMALL_LOAD = 8 * 160 * 160  # batch times pixels of a first probe that any machine can hold
_MOST_GROWTH = 4
_ENOUGH_FOR_BATCH_NORM = 8
_GROWING_SHARE = 0.35  # of the budget, at most, goes to growing the batch

DECAY_REASON = (
    "in TF2 RMSProp's decay silently decays the learning rate, as rate / (1 + decay x step); "
    "at 0 your schedule holds as written"
)
_TF1_DECAY_REASON = "in TF1 this is the discount of RMSProp's average, and 0 would average nothing"


class NothingRuns(Exception):
    """The message says what budget or memory it would take."""


def find_home(lab: Lab, space: Space, fitter: Fitter) -> Choice:
    wanted = space.start.shape
    first = _first_fit(lab, space, fitter)
    shape = _grow(lab, space, fitter, first)
    fitted = replace(space.reshaped(space.start, shape), buffers=fitter.fitted[shape])

    users = space.user.shape
    at_users_batch = replace(users, height=shape.height, width=shape.width)
    lab.emitter.users_batch_fits = (
        fitter.might_fit(users)
        or fitter.might_fit(at_users_batch)
        or (at_users_batch in fitter.refused and not fitter.refused[at_users_batch].for_memory)
    )
    choice = Choice(space.user).changed(
        replace(space.user, decay=space.start.decay),
        _TF1_DECAY_REASON if lab.costs.loop.tf1 else DECAY_REASON,
    )
    asked = (
        "to keep within what you asked for, and to divide among the GPUs"
        if lab.runner.pool.limits.replicas > 1
        else "to keep within what you asked for"
    )
    choice = choice.changed(
        space.start,
        asked
        if space.framing.can_batch
        else "the resizer does not pad, so images cannot be batched",
    )
    if shape.pixels < wanted.pixels:
        least = min(
            (refused for refused in fitter.refused if refused.pixels == wanted.pixels),
            key=lambda refused: refused.batch_size,
        )
        lowered = choice.candidate.with_shape(replace(shape, batch_size=wanted.batch_size))
        choice = choice.changed(lowered, f"even {least} {fitter.refused[least].reason}")
    if shape != wanted:
        refusal = fitter.refused.get(wanted) or Refusal(
            "is too slow to try in this budget"
            if fitter.might_fit(wanted)
            else fitter.need(wanted, fitter.levels(wanted)[-1]),
            True,
        )
        choice = choice.changed(
            replace(fitted, buffers=space.user.buffers), f"{wanted} {refusal.reason}"
        )
    return choice.changed(fitted, buffers_reason(fitter, space, shape))


def buffers_reason(fitter: Fitter, space: Space, shape: Shape) -> str:
    if fitter.load(shape, space.user.buffers) <= 1:
        return "with your reader settings, the training was predicted to leave too little headroom"
    return f"with your reader settings, {shape} {fitter.need(shape, space.user.buffers)}"


def shrinking(space: Space, shape: Shape) -> Iterator[Shape]:
    """`shape` and the smaller ones, in the order in which they are given up to."""
    batches = [size for size in reversed(space.batches) if size <= shape.batch_size]
    sizes = [size for size in reversed(space.sizes) if Shape(1, *size).pixels <= shape.pixels]
    # Batch norm cannot learn from single images, so that comes after every lower resolution.
    for last_resort in (False, True):
        for size in sizes:
            yield from (
                Shape(batch, *size)
                for batch in batches
                if (batch < space.least_batch) == last_resort
            )


def _first_fit(lab: Lab, space: Space, fitter: Fitter) -> Shape:
    """Begin small: the user's own batch may be 1000."""
    start, budget = space.start, lab.costs.budget
    replicas = lab.runner.pool.limits.replicas
    pixels = space.framing.tensor(start.shape).pixels
    small = max(space.least_batch, _SMALL_LOAD // pixels) * replicas
    allowed = [size for size in space.batches if size <= small] or [space.batches[0]]
    batch = start.batch_size if start.batch_size <= 2 * small else allowed[-1]
    # Where every allowed batch is large, learn from one that is not.
    if batch > 2 * _MOST_GROWTH * small:
        fitter.fit(space.reshaped(start, replace(start.shape, batch_size=small)), budget.left)

    shapes = list(shrinking(space, replace(start.shape, batch_size=batch)))
    smallest = min(shapes, key=lambda shape: shape.batch_size * shape.pixels)
    for shape in shapes:
        if budget.left < 1:
            break
        if fitter.fit(space.reshaped(start, shape), budget.left):
            return shape
        if not fitter.refused[shape].for_memory:
            break
        # With nothing measured there is nothing to predict from, so see if anything fits at all.
        if not fitter.has_measured:
            fits = fitter.fit(space.reshaped(start, smallest), budget.left)
            if not fits and fitter.refused[smallest].for_memory:
                break
    if fitter.fitted.keys() & shapes:
        return next(shape for shape in shapes if shape in fitter.fitted)
    raise NothingRuns(_what_it_would_take(lab, fitter, smallest))


def _grow(lab: Lab, space: Space, fitter: Fitter, first: Shape) -> Shape:
    """Up to the user's batch if it fits, and otherwise for as long as throughput gains."""
    costs, wanted = lab.costs, replace(first, batch_size=space.start.batch_size)
    ends = costs.budget.elapsed + _GROWING_SHARE * costs.budget.left
    shapes = [first]
    enough_images = _ENOUGH_FOR_BATCH_NORM if space.trains_batch_norm else 1

    def speed(shape: Shape) -> float:
        return costs.images_per_second(shape) or 0.0

    while shapes[-1] != wanted:
        last, reachable = shapes[-1], fitter.might_fit(wanted)
        flat = len(shapes) > 1 and speed(shapes[-2]) > NEAR_BEST_THROUGHPUT * speed(last)
        if not reachable and flat and last.batch_size >= enough_images:
            break
        most = min(wanted.batch_size, last.batch_size * (_MOST_GROWTH if reachable else 2))
        larger = [
            replace(first, batch_size=size)
            for size in space.batches
            if last.batch_size < size <= most
        ]
        left = ends - costs.budget.elapsed
        options = [
            shape
            for shape in larger
            if fitter.might_fit(shape)
            and costs.cold_start(shape) + costs.training(shape, 3 * shape.batch_size) < left
        ]
        if not options:
            break
        if fitter.fit(space.reshaped(space.start, options[-1]), left):
            shapes.append(options[-1])
    if shapes[-1] == wanted:
        return wanted
    enough = [s for s in shapes if s.batch_size >= min(enough_images, shapes[-1].batch_size)]
    return next(
        shape for shape in enough if speed(shape) >= NEAR_BEST_THROUGHPUT * max(map(speed, enough))
    )


def _what_it_would_take(lab: Lab, fitter: Fitter, smallest: Shape) -> str:
    last = lab.trials[-1] if lab.trials else None
    limits, budget = lab.runner.pool.limits, lab.costs.budget
    if last is None or last.measured.outcome is Outcome.TIMEOUT or budget.left < 1:
        enough = format_duration(max(6 * 60, 8 * budget.elapsed))
        return f"No probe finished within the budget of {format_duration(budget.seconds)}. A search and its confirmation would take a --budget of about {enough} or more."
    if not (last.measured.ok or last.measured.outcome.out_of_memory):
        return f"The config cannot be trained: {last.measured.reason}"
    leanest = fitter.levels(smallest)[-1]
    if last.measured.outcome is Outcome.GPU_OOM or limits.gpu_load(fitter.gpu_bytes(smallest)) > 1:
        return f"Nothing fits: even {smallest} needs more GPU memory than {format_size(limits.gpu_bytes or 0)} with its headroom. Raise --gpu-memory, choose a smaller model, or pass --cpu."
    needed = max(fitter.library_bytes(smallest, leanest), limits.host_bytes * 1.1) / (1 - HEADROOM)
    sure = "about" if fitter.has_measured else "at least"
    return f"Nothing fits in {format_size(limits.host_bytes)}: even {smallest}, with the leanest reader, would take a --host-memory of {sure} {format_size(needed)}."
