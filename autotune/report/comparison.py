"""Compare each search with the one before it, to find what changed and what got worse."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from autotune.core.candidate import Shape
from autotune.core.result import Result, Status
from autotune.core.trial import Measurement, Outcome, Stage, Trial
from autotune.core.units import MIB, counted, format_size
from autotune.metrics.statistics import TWO_SIDED_95, seed_noise
from autotune.report import cells
from autotune.report.candidates import median_of

# Between runs on one idle machine, the throughput at one batch size and resolution has differed by
# up to 15%, and the peak memory of a confirmation run by up to 4%.
_SPEED_NOISE = 0.2
_MEMORY_NOISE, _MEMORY_NOISE_BYTES = 0.08, 64 * MIB
_LIMIT_NOISE = 0.1  # the default memory limit depends on how much happens to be free


class Measure(StrEnum):
    """A kind of figure that is compared between runs."""

    AP = "AP"
    THROUGHPUT = "throughput"
    HOST_PEAK = "peak memory"
    GPU_PEAK = "peak memory on the GPU"

    def shown(self, value: float) -> str:
        if self is Measure.THROUGHPUT:
            return f"{cells.speed(value)} images/s"
        return cells.score(value) if self is Measure.AP else format_size(value)


@dataclass
class ComparedFigure:
    """One figure of a run, beside the same figure of the run before. The fields are JSON keys."""

    measure: Measure
    measured_on: str
    before: float
    after: float
    noise: float  # how much worse it may get without counting as a regression
    of_winners: bool  # False if the values are interpolated, or come from other trials
    regressed: bool = False

    def __post_init__(self) -> None:
        sign = 1 if self.measure in (Measure.AP, Measure.THROUGHPUT) else -1
        self.regressed = sign * (self.before - self.after) > self.noise

    @property
    def row(self) -> dict[str, str]:
        """Return this figure as a row of a table."""
        return {
            "Figure": self.measure,
            "Before": self.measure.shown(self.before),
            "After": self.measure.shown(self.after),
            "Tolerance": self.measure.shown(self.noise),
            "Regression": "yes" if self.regressed else "no",
            "Measured": self.measured_on,
        }

    def __str__(self) -> str:
        moved = "rose" if self.after > self.before else "fell"
        before, after = map(self.measure.shown, (self.before, self.after))
        where = "" if self.of_winners and self.measure is not Measure.AP else f" {self.measured_on}"
        return f"{self.measure} {moved} from {before.removesuffix(' images/s')} to {after}{where}"


@dataclass(frozen=True)
class ComparedRun:
    """One run's winner, and how it compares with the earlier run named by `since`."""

    name: str
    started_at: str | None
    status: Status
    winner: str | None
    ap: float | None
    ap_images: int | None  # how many images the winner had trained on when `ap` was measured
    ap_noise: float | None  # half the estimated 95% interval over seeds
    images_per_second: float | None
    peak_bytes: int | None
    limit_bytes: int | None
    changes: tuple[str, ...]
    regressions: tuple[str, ...]
    since: str | None
    held: tuple[ComparedFigure, ...]  # the figures that were compared


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`, with the last run's regressions. `left_out` lists skipped runs."""

    verdict: str
    regressions: tuple[str, ...]
    runs: tuple[ComparedRun, ...]
    left_out: tuple[str, ...] = ()


def compare(results: Sequence[tuple[str, Result]]) -> Comparison:
    """Compare each named result with the latest earlier one that has a winner."""
    runs: list[ComparedRun] = []
    since = before = None
    for name, result in results:
        runs.append(_run(name, result, since, before))
        caveat = _caveat(before, result) if before else ""
        if result.winner:
            since, before = name, result
    last = runs[-1]
    if last.since is None:
        verdict = f"No run before {last.name} has a winner, so there is nothing to compare it with."
        if not last.winner:
            verdict += " It wrote no config either, which counts as a regression."
    elif last.regressions:
        verdict = f"{last.name} has {counted(len(last.regressions), 'regression')} since {last.since}: {'; '.join(last.regressions)}."
    elif last.held:
        verdict = f"{last.name} has no regression beyond noise since {last.since}."
    else:
        verdict = f"No figure of {last.name} can be compared with {last.since}."
    return Comparison(caveat + verdict, last.regressions, tuple(runs))


def _run(name: str, result: Result, since: str | None, before: Result | None) -> ComparedRun:
    winner = result.winner
    score = winner.score if winner else None
    figures = tuple(_compared_figures(before, result)) if before else ()
    regressions = [str(figure) for figure in figures if figure.regressed]
    if not winner:
        regressions.append(f"no config was emitted ({result.status})")
    return ComparedRun(
        name=name,
        started_at=result.started_at,
        status=result.status,
        winner=str(winner.candidate) if winner else None,
        ap=score.ap if score else None,
        ap_images=score.images if score else None,
        ap_noise=TWO_SIDED_95 * seed_noise(score) if score else None,
        images_per_second=winner.measured.images_per_second if winner else None,
        peak_bytes=result.peak_bytes(winner) if winner else None,
        limit_bytes=result.machine.gpu_limit_bytes or result.machine.host_limit_bytes or None,
        changes=tuple(_changes(before, result)) if before else (),
        regressions=tuple(regressions),
        since=since,
        held=figures,
    )


def _changed_conditions(before: Result, after: Result) -> dict[str, str]:
    """Return a description for each of "machine", "data" and "model" that differs."""
    changed = {}
    if (old := before.machine.description) != (new := after.machine.description):
        changed["machine"] = f"the machine changed ({old} -> {new})"
    if len({t.validation_sample for t in (before.winner, after.winner) if t and t.score}) > 1:
        changed["data"] = "the sample of validation images changed"
    if before.fingerprint and after.fingerprint:
        parts = before.fingerprint.differences(after.fingerprint)
        if "data" in parts:
            changed["data"] = "the data changed"
        if "model" in parts:
            changed["model"] = "the config or its checkpoint changed"
    return changed


def _caveat(before: Result, after: Result) -> str:
    """Return the sentences that open the verdict if the runs' conditions differ."""
    if not (changed := _changed_conditions(before, after)):
        return ""
    what = " and ".join(changed.values())
    if "machine" in changed and "data" in changed:
        comparable = "AP, throughput and memory cannot be compared"
    elif "machine" in changed:
        comparable = "AP can still be compared, but throughput and memory cannot"
    elif "data" in changed:
        comparable = "Throughput and memory can still be compared, but the APs cannot. `autotune nightly` avoids this by scoring the old and the new model on the same images"
    else:
        comparable = "Every figure is still compared, but a difference may be due to that change"
    return f"{what[0].upper()}{what[1:]}. {comparable}. "


def _changes(before: Result, after: Result) -> Iterator[str]:
    """Yield every difference in the runs' conditions and in their winners' settings."""
    yield from _changed_conditions(before, after).values()
    for what, old, new in (
        ("trainer", before.machine.trainer, after.machine.trainer),
        ("objective", before.objective, after.objective),
    ):
        if old != new:
            yield f"{what}: {old} -> {new}"
    for what, old_limit, new_limit in (
        ("host memory limit", before.machine.host_limit_bytes, after.machine.host_limit_bytes),
        ("GPU memory limit", before.machine.gpu_limit_bytes, after.machine.gpu_limit_bytes),
    ):
        if old_limit and new_limit and not math.isclose(old_limit, new_limit, rel_tol=_LIMIT_NOISE):
            yield f"{what}: {format_size(old_limit)} -> {format_size(new_limit)}"
    if before.winner and after.winner:
        earlier = before.winner.candidate.settings()
        for name, value in after.winner.candidate.settings().items():
            if earlier.get(name, value) != value:
                yield f"{name}: {earlier[name]} -> {value}"
        if before.winner.score and not after.winner.score:
            yield "the APs cannot be compared, because this run's winner was not scored"
        elif before.winner.score and not _compared_ap(before.winner, after.winner):
            yield "the APs cannot be compared, because the winners' trainings differ too much in length"


def _compared_figures(before: Result, after: Result) -> Iterator[ComparedFigure]:
    """Yield each figure that can be compared between two runs."""
    old, new, changed = before.winner, after.winner, _changed_conditions(before, after)
    if old is None or new is None:
        return
    if ap := None if "data" in changed else _compared_ap(old, new):
        yield ap
    if "machine" in changed:
        return
    # A new winner may be slower or use more memory if it is clearly more accurate, or if the data
    # changed. Speed and memory are then compared at the earlier winner's batch size and resolution.
    may_cost_more = ap.after - ap.before > ap.noise if ap else "data" in changed
    shape, of_winners = old.candidate.shape, False
    if may_cost_more and old.candidate != new.candidate:
        where = f"in probes of the earlier winner's batch size and resolution ({shape})"
        was, now = _probe_costs(before, shape), _probe_costs(after, shape)
    elif before.status is after.status is Status.CONFIRMED:
        where, was, now, of_winners = "for each winner", old.measured, new.measured, True
    else:  # a confirmation run uses more memory than a probe, so the two are never compared
        where = "in probes of each winner's batch size and resolution, because a winner was not confirmed"
        was, now = _probe_costs(before, shape), _probe_costs(after, new.candidate.shape)
    for measure, first, second in (
        (Measure.THROUGHPUT, was.images_per_second, now.images_per_second),
        (Measure.HOST_PEAK, was.peak_host_bytes, now.peak_host_bytes),
        (Measure.GPU_PEAK, was.peak_gpu_bytes, now.peak_gpu_bytes),
    ):
        if first and second:
            memory_noise = max(_MEMORY_NOISE * first, _MEMORY_NOISE_BYTES)
            noise = _SPEED_NOISE * first if measure is Measure.THROUGHPUT else memory_noise
            yield ComparedFigure(measure, where, first, second, noise, of_winners)


def _probe_costs(result: Result, shape: Shape) -> Measurement:
    """Return a shape's peak memory in a new process, and its median speed when running alone."""
    trials = [t for t in result.trials if t.candidate.shape == shape and not t.from_run]
    alone = (trial for trial in trials if trial.alone and trial.stage is not Stage.CONFIRM)
    fresh = [trial.measured for trial in trials if trial.stage is Stage.FIT and trial.measured.ok]
    measured = fresh[-1] if fresh else Measurement(Outcome.OK)
    return replace(
        measured, images_per_second=median_of(t.measured.images_per_second for t in alone)
    )


def _compared_ap(old: Trial, new: Trial) -> ComparedFigure | None:
    """Compare two APs where the shorter training ended. Return None if the curves do not overlap."""
    curves = old.measured.scores, new.measured.scores
    if not all(curves):
        return None
    images = min(curve[-1].images for curve in curves)
    if images < max(curve[0].images for curve in curves):
        return None
    before, after = (
        float(np.interp(np.log(images), np.log([s.images for s in curve]), [s.ap for s in curve]))
        for curve in curves
    )
    where = f"after training on {images:,} images"
    if not all(images in (score.images for score in curve) for curve in curves):
        where += " (the longer training's AP at that point is estimated by interpolation)"
    noise = TWO_SIDED_95 * math.hypot(*(seed_noise(curve[-1]) for curve in curves))
    of_winners = curves[0][-1].images == curves[1][-1].images
    return ComparedFigure(Measure.AP, where, before, after, noise, of_winners)
