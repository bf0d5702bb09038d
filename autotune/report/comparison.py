"""Compare runs in turn: what changed from each to the next, and what got worse beyond noise."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.candidate import Shape
from autotune.core.result import Result, Status
from autotune.core.trial import Measurement, Outcome, Score, Stage, Trial
from autotune.core.units import MIB, counted, format_size
from autotune.report.words import speed
from autotune.search import evidence
from autotune.search.standing import settings

# From run to run on one idle machine, a shape's throughput has differed by up to 15%, and the
# peak of a confirmation by up to 4%.
_SPEED_NOISE = 0.2
_MEMORY_NOISE, _MEMORY_NOISE_BYTES = 0.08, 64 * MIB
_LIMIT_NOISE = 0.1  # a default limit follows what happens to be free
_PARTS = {"data": "the data changed", "model": "the config or its checkpoint changed"}


@dataclass(frozen=True)
class Run:
    """The figures are the winner's. `changes` and `regressions` are since the last run with one."""

    name: str
    started_at: str | None
    status: Status
    winner: str | None
    ap: float | None
    ap_images: int | None  # of the probe that scored it
    ap_noise: float | None  # half the width of a 95% interval, over seeds
    images_per_second: float | None
    peak_bytes: int | None
    limit_bytes: int | None
    changes: tuple[str, ...]
    regressions: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """`regressions` are the last run's, so that one bad night is not reported for ever."""

    verdict: str
    regressions: tuple[str, ...]
    runs: tuple[Run, ...]


def compare(results: Sequence[tuple[str, Result]]) -> Comparison:
    runs: list[Run] = []
    before: tuple[str, Result] | None = None
    reference = None
    for name, result in results:
        reference = before[0] if before else None
        runs.append(_run(name, result, before[1] if before else None))
        before = (name, result) if result.winner else before
    last = runs[-1]
    if reference is None:
        verdict = f"No run before {last.name} has a winner, so there is nothing to hold it to."
    elif last.regressions:
        verdict = f"{last.name} has {counted(len(last.regressions), 'regression')} since {reference}: {'; '.join(last.regressions)}."
    else:
        verdict = f"{last.name} has no regression beyond noise since {reference}."
    return Comparison(verdict, last.regressions, tuple(runs))


def _run(name: str, result: Result, before: Result | None) -> Run:
    winner = result.winner
    scores = winner.measured.scores if winner else ()
    return Run(
        name=name,
        started_at=result.started_at,
        status=result.status,
        winner=str(winner.candidate) if winner else None,
        ap=winner.ap if winner else None,
        ap_images=scores[-1].images if scores else None,
        ap_noise=evidence.TWO_SIDED_95 * evidence.seed_noise(scores) if scores else None,
        images_per_second=winner.measured.images_per_second if winner else None,
        peak_bytes=result.peak_bytes(winner) if winner else None,
        limit_bytes=result.machine.gpu_limit_bytes or result.machine.host_limit_bytes or None,
        changes=tuple(_changes(before, result)) if before else (),
        regressions=tuple(_regressions(before, result)) if before else (),
    )


def _changes(before: Result, after: Result) -> Iterator[str]:
    if before.fingerprint and after.fingerprint:
        yield from (
            _PARTS[p] for p in after.fingerprint.differences(before.fingerprint) if p in _PARTS
        )
    old, new = before.machine, after.machine
    for what, was, now in (
        ("machine", old.description, new.description),
        ("trainer", old.trainer, new.trainer),
        ("objective", before.objective, after.objective),
    ):
        if was != now:
            yield f"{what}: {was} -> {now}"
    for what, had, has in (
        ("host memory limit", old.host_limit_bytes, new.host_limit_bytes),
        ("GPU memory limit", old.gpu_limit_bytes, new.gpu_limit_bytes),
    ):
        if had and has and not math.isclose(had, has, rel_tol=_LIMIT_NOISE):
            yield f"{what}: {format_size(had)} -> {format_size(has)}"
    if before.winner and after.winner:
        theirs, ours = settings(before.winner.candidate), settings(after.winner.candidate)
        yield from (f"{k}: {theirs[k]} -> {v}" for k, v in ours.items() if theirs.get(k, v) != v)
        if before.winner.score and _ap_change(before.winner, after.winner) is None:
            yield "the APs do not compare, as the probes were too far apart in length"


def _regressions(before: Result, after: Result) -> Iterator[str]:
    """A winner that is more accurate beyond noise may cost more. Its old shape still may not."""
    old, new = before.winner, after.winner
    assert old is not None
    if new is None:
        yield f"no config was emitted ({after.status})"
        return
    change = _ap_change(old, new)
    if change and change.now - change.was < -change.noise:
        yield f"AP fell from {change.was:.3f} to {change.now:.3f} after {change.images:,} images (noise: {change.noise:.3f})"
    traded = change and change.now - change.was > change.noise
    where, runs = "", ((before, old), (after, new))
    if traded and old.candidate.shape != new.candidate.shape:
        where = f" of {old.candidate.shape}"
        was, now = (_probed(run, old.candidate.shape) for run, _ in runs)
    elif (before.status is Status.CONFIRMED) == (after.status is Status.CONFIRMED):
        was, now = old.measured, new.measured
    else:  # a confirmation holds more than a probe, so one is never held against the other
        was, now = (_probed(run, winner.candidate.shape) for run, winner in runs)
    had, has = was.images_per_second, now.images_per_second
    if had and has and has < (1 - _SPEED_NOISE) * had:
        yield f"throughput{where} fell from {speed(had)} to {speed(has)} images/s"
    for kind, had, has in (
        ("", was.peak_host_bytes, now.peak_host_bytes),
        (" on the GPU", was.peak_gpu_bytes, now.peak_gpu_bytes),
    ):
        if had and has and has - had > max(_MEMORY_NOISE * had, _MEMORY_NOISE_BYTES):
            yield f"peak memory{kind}{where} rose from {format_size(had)} to {format_size(has)}"


def _probed(result: Result, shape: Shape) -> Measurement:
    """A shape's peaks in a fresh process, with its median throughput in probes."""
    own = [t for t in result.trials if t.candidate.shape == shape and t.stage is not Stage.CONFIRM]
    speeds = [t.measured.images_per_second for t in own if t.measured.images_per_second]
    fresh = [trial.measured for trial in own if trial.stage is Stage.FIT and trial.measured.ok]
    return replace(
        fresh[-1] if fresh else Measurement(Outcome.OK),
        images_per_second=statistics.median(speeds) if speeds else None,
    )


@dataclass(frozen=True)
class _ApChange:
    images: int
    was: float
    now: float
    noise: float


def _ap_change(old: Trial, new: Trial) -> _ApChange | None:
    """After the shorter probe's images, if the longer one was scored around there."""
    curves = old.measured.scores, new.measured.scores
    if not all(curves):
        return None
    images = min(curve[-1].images for curve in curves)
    if images < max(curve[0].images for curve in curves):
        return None
    was, now = (_ap_after(images, curve) for curve in curves)
    noise = evidence.TWO_SIDED_95 * math.hypot(*map(evidence.seed_noise, curves))
    return _ApChange(images, was, now, noise)


def _ap_after(images: int, scores: Sequence[Score]) -> float:
    seen = np.log([score.images for score in scores])
    return float(np.interp(math.log(images), seen, [score.ap for score in scores]))
