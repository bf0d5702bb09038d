"""Turn where a search stands into its result, and the file that it emits."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from autotune.check.training_rules import BATCH_OF_ONE
from autotune.core.candidate import Candidate
from autotune.core.finding import Finding, Severity
from autotune.core.result import AugmentationCost, Machine, MemoryUse, Plan, Result, Status
from autotune.core.trial import Measurement, Outcome, Stage, Trial
from autotune.core.units import MIB, format_size
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.pipeline.schedule import NUM_STEPS
from autotune.search.lab import Lab
from autotune.search.options import Length
from autotune.search.space import Space
from autotune.search.speed import timing_of
from autotune.search.standing import Standing
from autotune.search.verdict import verdict

_LONGER = 1.5
_STARVED_SHARE = 0.2
# On a CPU, decoding takes its time from the model rather than making it wait. Decoding and
# augmenting a 12-megapixel photo took a core 0.07 to 0.47 s, on two machines.
_DECODING_SECONDS_PER_PIXEL = 10e-9
_DECODING_SHARE = 0.4
_SHRINKABLE = 6  # `shrink` keeps four times the input's pixels, so less than this gains little


def conclude(
    lab: Lab, space: Space, standing: Standing, machine: Machine, interrupted: bool
) -> tuple[Result, Document | None]:
    budget = lab.costs.budget
    result = Result(
        status=Status.INTERRUPTED if interrupted else Status.INFEASIBLE,
        verdict=standing.infeasible
        or "The search was interrupted before anything was found to fit.",
        budget_seconds=budget.seconds,
        elapsed_seconds=budget.elapsed,
        seed=lab.seed,
        machine=machine,
        baseline=standing.baseline,
        winner=None,
        trials=tuple(lab.trials),
        findings=tuple(standing.findings),
        objective=space.objective,
    )
    if not standing.history:
        return result, None

    choice, confirmation = standing.choice, standing.confirmation
    confirmed = confirmation is not None and confirmation.measured.ok
    emitted = lab.config(lab.materials.to_emit, choice.candidate)
    winner = _winner(lab, standing)
    findings = [*standing.findings, *_advice(lab, space, winner, emitted)]
    if not confirmed and not interrupted:
        findings.append(
            Finding(
                Severity.WARNING,
                f"the library's own loop has not confirmed this config: {standing.unconfirmed}",
            )
        )
    return replace(
        result,
        status=Status.INTERRUPTED
        if interrupted
        else Status.CONFIRMED
        if confirmed
        else Status.UNCONFIRMED,
        verdict=verdict(standing, space, lab.trials, machine.description),
        winner=winner,
        gain=standing.gain,
        changes=tuple(lab.emitter.changes(lab.materials.to_emit, emitted, choice)),
        plan=_plan(lab, emitted, winner.candidate, confirmation),
        memory=_memory(lab, standing, machine),
        augmentation_costs=tuple(_augmentation_costs(lab.trials)),
        findings=tuple(dict.fromkeys(findings)),
    ), emitted


def _winner(lab: Lab, standing: Standing) -> Trial:
    """The trial that scored the choice, with the memory of its confirmation."""
    choice, confirmation = standing.choice, standing.confirmation
    trial = choice.trial or confirmation or _nearest(lab.trials, choice.candidate)
    restored = (t.measured.restored_variables for t in (trial, *lab.trials))
    measured = replace(trial.measured, restored_variables=next(filter(None, restored), None))
    if timing := timing_of(lab.trials, choice.candidate.shape):
        measured = replace(measured, images_per_second=timing)
    if confirmation:
        held = confirmation.measured
        measured = replace(
            measured,
            peak_host_bytes=held.peak_host_bytes,
            runtime_host_bytes=held.runtime_host_bytes,
            peak_gpu_bytes=held.peak_gpu_bytes,
            memory_curve=held.memory_curve,
        )
    return replace(trial, candidate=choice.candidate, measured=measured)


def _nearest(trials: list[Trial], candidate: Candidate) -> Trial:
    """For a choice that was neither scored nor confirmed. Only what carries over is claimed."""
    same_shape = [t for t in trials if t.measured.ok and t.candidate.shape == candidate.shape]
    if exact := [trial for trial in same_shape if trial.candidate == candidate]:
        return exact[-1]
    measured = (
        replace(same_shape[-1].measured, scores=(), loss_curve=())
        if same_shape
        else Measurement(Outcome.OK)
    )
    return replace(
        (same_shape or trials)[-1],
        measured=replace(measured, reason="these very values were not run"),
    )


def _plan(lab: Lab, emitted: Document, candidate: Candidate, confirmation: Trial | None) -> Plan:
    steps = emitted.get(NUM_STEPS)
    if not steps:
        return Plan(None, None, None)
    images, data = steps * candidate.batch_size, lab.materials.reader.data
    speed = (
        confirmation and confirmation.measured.images_per_second
    ) or lab.costs.images_per_second(candidate.shape)
    return Plan(
        steps,
        None if data.is_sample else images / data.total_records,
        images / speed / 3600 if speed else None,
    )


def _memory(lab: Lab, standing: Standing, machine: Machine) -> MemoryUse | None:
    confirmation = standing.confirmation
    if confirmation is None:
        return None
    peak, runtime = confirmation.measured.peak_host_bytes, confirmation.measured.runtime_host_bytes
    if not peak or not runtime:
        return None
    candidate, evaluation = confirmation.candidate, standing.evaluation_bytes
    reader = min(lab.materials.reader.bytes(candidate.buffers, candidate.shape), peak - runtime)
    beside = None if evaluation is None else peak + evaluation <= machine.host_limit_bytes
    return MemoryUse(
        runtime, peak - runtime - reader, reader, standing.projected_bytes, evaluation, beside
    )


def _augmentation_costs(trials: list[Trial]) -> Iterator[AugmentationCost]:
    """From probes of one shape whose augmentations differ only by some more."""
    groups: dict[tuple[object, frozenset[str]], list[tuple[int, float]]] = {}
    for trial in trials:
        measured, candidate = trial.measured, trial.candidate
        if (
            trial.stage is not Stage.REPEAT
            and trial.score
            and measured.peak_host_bytes
            and measured.images_per_second
        ):
            key = (candidate.shape, candidate.buffers), frozenset(candidate.augmentations)
            groups.setdefault(key, []).append(
                (measured.peak_host_bytes, measured.images_per_second)
            )
    for (shape, more), having in groups.items():
        for (other_shape, fewer), lacking in groups.items():
            added = more - fewer
            direct = not any(fewer < between < more for _, between in groups)
            if shape == other_shape and fewer < more and direct:
                speeds = [
                    statistics.median(speed for _, speed in group) for group in (having, lacking)
                ]
                yield AugmentationCost(
                    tuple(sorted(added)), having[-1][0] - lacking[-1][0], speeds[1] / speeds[0] - 1
                )


def _advice(lab: Lab, space: Space, winner: Trial, emitted: Document) -> Iterator[Finding]:
    candidate, reader = winner.candidate, lab.materials.reader
    data, shape = reader.data, winner.candidate.shape
    if candidate.batch_size == 1 and family.trains_batch_norm(emitted):
        yield Finding(Severity.WARNING, BATCH_OF_ONE)
    if shape.pixels < space.floor_pixels:
        yield Finding(
            Severity.WARNING,
            f"at {shape.resolution}, {data.tiny_boxes(shape.pixels):,} of {data.boxes:,} boxes are tiny and hard to find. More memory would allow a higher resolution",
        )
    if (
        candidate.buffers.shuffle_buffer_size < space.user.buffers.shuffle_buffer_size
        and reader.shuffles_poorly(candidate.buffers)
    ):
        yield Finding(
            Severity.WARNING,
            f"a shuffle buffer of {candidate.buffers.shuffle_buffer_size} records mixes little. Write the records in random order, or make them smaller with `autotune shrink`",
        )
    if inherited := max(trial.measured.inherited_steps or 0 for trial in lab.trials):
        yield Finding(
            Severity.WARNING,
            f'with fine_tune_checkpoint_type "full", the library takes its step count from this checkpoint, so the schedule begins at step {inherited:,} and not at 0. Add that many to its steps, or use "detection"',
        )
    if not emitted.get(NUM_STEPS):
        yield Finding(
            Severity.WARNING,
            "num_steps is still unset. Give the training its length, or search with --train-steps",
        )
    planned, users = (lab.planned_images(c) for c in (candidate, space.user))
    if (
        lab.emitter.users_batch_fits
        and lab.emitter.length == Length()
        and planned > _LONGER * users
    ):
        yield Finding(
            Severity.WARNING,
            f"with num_steps rounded up to a step at which the library saves, this config trains on {planned / users:.1f} times your images. Bound --batch-size to keep it shorter",
        )
    yield from _input_advice(lab, space, candidate)


def _input_advice(lab: Lab, space: Space, candidate: Candidate) -> Iterator[Finding]:
    reader, shape = lab.materials.reader, candidate.shape
    data = reader.data
    waits = [
        t.measured.input_wait_share
        for t in lab.trials
        if t.candidate.shape == shape and t.measured.input_wait_share
    ]
    waited = statistics.median(waits) if waits else 0.0
    speed = lab.costs.images_per_second(shape) or 0.0
    decoding = speed * data.mean_pixels * _DECODING_SECONDS_PER_PIXEL / reader.cores
    oversize = data.mean_pixels / space.framing.tensor(shape).pixels
    shrinkable = oversize > _SHRINKABLE
    if waited > _STARVED_SHARE:
        seen = f"the input is the bottleneck: steps waited {waited:.0%} of their time for data"
    elif shrinkable and decoding > _DECODING_SHARE:
        seen = "the input is the bottleneck: decoding takes much of the cores' time"
    elif shrinkable and candidate.buffers != space.user.buffers:
        seen = "the reader's buffers had to be cut"
    else:
        return
    cure = "More cores or lighter augmentation would speed it up"
    if shrinkable:
        each = f" and {format_size(data.mean_record_bytes)} each"
        cure = f"The stored images have {oversize:.0f} times the pixels that the model sees{each * (data.mean_record_bytes > MIB)}, so `autotune shrink` would pay"
    yield Finding(Severity.WARNING, f"{seen}. {cure}")
