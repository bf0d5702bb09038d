"""Draw a run's plots."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from autotune.core.result import Result
from autotune.core.units import GIB
from autotune.report import series, style
from autotune.report.series import Activity, Mark, Point

_LABEL_CLEARANCE = (0.09, 0.07)  # as shares of a panel's width and height
_SMOOTHED_POINTS = 9
_MOST_TICKS = 9


def _memory_title(result: Result) -> str:
    return f"Peak {'GPU' if result.machine.gpu_limit_bytes else 'host'} memory (GiB)"


def _scatter(axes: Axes, points: Sequence[Point], looks: Mapping[Mark, Any] = style.MARKS) -> None:
    for mark, look in looks.items():
        if own := [point for point in points if point.mark is mark]:
            axes.scatter([p.x for p in own], [p.y for p in own], label=mark, **look)


def _candidates(result: Result) -> Figure:
    score = result.winner.score if result.winner else None
    figure, (memory, speed) = style.figure_of(
        f"Accuracy after {score.images:,} training images, against its cost"
        if score
        else "Candidates (those without a score lie along the bottom)",
        columns=2,
    )
    memory.set(xlabel=_memory_title(result), ylabel="Held-out AP (COCO)")
    speed.set(xlabel="Throughput (images/s)")
    highest = max([0.05, *(trial.ap or 0 for trial in result.trials)])
    for axes in (memory, speed):
        points = series.accuracy(result, against_memory=axes is memory)
        if not points:
            style.say_empty(axes, "No probe ran")
            continue
        _scatter(axes, points)
        axes.set_ylim(-0.07 * highest, 1.2 * highest)
        axes.margins(x=0.12)
        if axes is memory:
            confirmed = _mark_confirmation(axes, result, points)
            widest = max(confirmed, *(point.x for point in points))
            style.mark_limit(axes, series.limit_gib(result), widest, "x")
        else:
            axes.set_xlim(left=0)
        if front := series.pareto_front(result, points, less_is_better=axes is memory):
            xs, ys = [point.x for point in front], [point.y for point in front]
            axes.step(xs, ys, where="post", color=style.GREEN, zorder=0.9, label="Pareto front")
            _number(axes, front, side=-1 if axes is memory else 1)
    return figure


def _mark_confirmation(axes: Axes, result: Result, points: Sequence[Point]) -> float:
    """The library's own loop holds more than a probe does. Returns how much, or 0."""
    probed = next((point for point in points if point.mark is Mark.WINNER), None)
    held = series.peak_gib(result, result.winner) if result.winner else None
    if not (probed and held) or held == probed.x:
        return 0.0
    axes.plot([probed.x, held], [probed.y] * 2, color=style.ORANGE, linestyle=":", zorder=1)
    look: dict[str, Any] = style.MARKS[Mark.WINNER] | {"color": "white"}
    axes.scatter([held], [probed.y], label="winner, in the library's loop", **look)
    return held


def _number(axes: Axes, front: Sequence[Point], side: int) -> None:
    """On the front's open side, from the most accurate down, leaving out any label that would touch another."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    clear_x, clear_y = _LABEL_CLEARANCE[0] * (right - left), _LABEL_CLEARANCE[1] * (top - bottom)
    placed: list[Point] = []
    for point in reversed(front):
        if all(abs(point.x - p.x) > clear_x or abs(point.y - p.y) > clear_y for p in placed):
            placed.append(point)
            axes.annotate(
                *(f"#{point.number}", (point.x, point.y), (6 * side, 7)),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                fontsize=8,
            )


def _batches(result: Result) -> Figure:
    figure, (memory, speed) = style.figure_of("Memory and throughput against batch size", 2)
    memory.set(xlabel="Batch size (images)", ylabel=_memory_title(result))
    speed.set(xlabel="Batch size (images)", ylabel="Throughput (images/s)")
    curves = list(series.batch_curves(result))
    colours = (style.BLUE, style.ORANGE, style.GREEN, style.SKY, style.BLACK, style.GREY)
    for curve, colour, marker in zip(curves, itertools.cycle(colours), itertools.cycle("osD^P")):
        for axes, values in ((memory, curve.peak_gib), (speed, curve.images_per_second)):
            axes.plot(
                list(values),
                list(values.values()),
                marker=marker,
                color=colour,
                label=curve.resolution,
            )
        killed = curve.out_of_memory_gib.items()
        _scatter(memory, [Point(Mark.OUT_OF_MEMORY, 0, batch, peak) for batch, peak in killed])
    sizes = sorted({trial.candidate.batch_size for trial in result.trials})
    peaks = [p for c in curves for p in (*c.peak_gib.values(), *c.out_of_memory_gib.values())]
    style.mark_limit(memory, series.limit_gib(result), max(peaks, default=0), "y")
    for axes in (memory, speed):
        if not sizes:
            style.say_empty(axes, "No probe ran")
            continue
        axes.set_xscale("log", base=2)
        ticks = _spaced(sizes)
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.set(xlim=(sizes[0] / 1.3, sizes[-1] * 1.3), ylim=(0, 1.1 * axes.get_ylim()[1]))
    return figure


def _spaced(sizes: Sequence[int]) -> list[int]:
    ticks, ratio = [sizes[0]], max(1.2, (sizes[-1] / sizes[0]) ** (1 / _MOST_TICKS))
    for size in sizes:
        if size >= ratio * ticks[-1]:
            ticks.append(size)
    return ticks


def _rates(result: Result) -> Figure:
    rates = series.rates(result)
    with_epsilon = [rate for rate in rates if rate.epsilon]
    if len({rate.epsilon for rate in with_epsilon}) < 2:
        figure, (axes,) = style.figure_of("Learning rate")
        axes.set(xlabel="Peak learning rate", ylabel="Held-out AP at the first scoring")
        _scatter(
            axes, [Point(rate.mark, 0, rate.learning_rate, rate.early_ap or 0) for rate in rates]
        )
    else:
        figure, (axes,) = style.figure_of("Learning rate against epsilon")
        axes.set(xlabel="Epsilon", ylabel="Peak learning rate")
        scored = [rate for rate in with_epsilon if rate.mark in (Mark.SCORED, Mark.STOPPED)]
        # Large and open, so that the colour of the probe beneath them shows.
        looks = style.MARKS | {
            Mark.BASELINE: style.MARKS[Mark.BASELINE] | {"s": 420},
            Mark.WINNER: {"marker": "*", "color": "none", "edgecolor": style.BLACK, "s": 620},
        }
        others = [
            Point(r.mark, 0, r.epsilon or 0, r.learning_rate)
            for r in with_epsilon
            if r not in scored
        ]
        _scatter(axes, others, looks)
        axes.margins(0.08)
        if scored:
            dots = axes.scatter(
                *([rate.epsilon or 0 for rate in scored], [rate.learning_rate for rate in scored]),
                c=[rate.early_ap or 0 for rate in scored],
                cmap="cividis",
                s=60,
                edgecolor=style.BLACK,
                linewidth=0.4,
            )
            figure.colorbar(dots, ax=axes, label="Held-out AP at the first scoring")
        style.logarithmic(axes, "y")
    if rates:
        style.logarithmic(axes, "x")
    else:
        style.say_empty(axes, "No rate was tried")
    return figure


def _losses(result: Result) -> Figure:
    figure, (axes,) = style.figure_of("Training loss, as a running median")
    axes.set(xlabel="Training images seen", ylabel="Total loss")
    curves = list(series.loss_curves(result))
    for mark, look in style.MARKS.items():
        named = mark in (Mark.BASELINE, Mark.WINNER)
        lines = [
            np.column_stack([images, losses if mark is Mark.DIVERGED else _smoothed(losses)])
            for own, images, losses in curves
            if own is mark
        ]
        if lines:
            width, alpha = (2.2, 1.0) if named else (0.9, 0.55)
            axes.add_collection(
                LineCollection(lines, color=look["color"], linewidth=width, alpha=alpha, label=mark)
            )
    if not curves:
        style.say_empty(axes, "No loss was recorded")
        return figure
    # A loss that explodes leaves by the top, and does not flatten the others.
    held = [c for c in curves if c[0] is not Mark.DIVERGED] or curves
    low, start = min(min(losses) for _, _, losses in held), max(losses[0] for _, _, losses in held)
    axes.set(xlim=(0, max(images[-1] for _, images, _ in curves)), ylim=(0.9 * low, 2 * start))
    style.logarithmic(axes, "y")
    return figure


def _smoothed(losses: Sequence[float]) -> list[float]:
    padded = np.pad(losses, _SMOOTHED_POINTS // 2, mode="edge")
    return list(
        np.median(np.lib.stride_tricks.sliding_window_view(padded, _SMOOTHED_POINTS), axis=1)
    )


def _memory(result: Result) -> Figure:
    figure, (axes,) = style.figure_of("Memory during the confirmation", height=3.4)
    axes.set(xlabel="Time from the first step (s)", ylabel="Host memory (GiB)")
    seconds, held = series.confirmation_memory(result)
    if held:
        axes.plot(seconds, held, color=style.BLUE, label="held by the library's loop")
        style.mark_limit(axes, result.machine.host_limit_bytes / GIB, max(held), "y")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    else:
        style.say_empty(axes, "No confirmation ran")
    return figure


def _timeline(result: Result) -> Figure:
    spans = list(series.timeline(result))
    rows = list(dict.fromkeys(span.row for span in spans))
    title = f"The budget: {series.share_in_steps(result):.0%} of the time went to training steps"
    figure, (axes,) = style.figure_of(title, height=2.2 + 0.25 * len(rows))
    axes.set_xlabel("Time from the start (min)")
    colours = dict(zip(Activity, (style.ORANGE, style.BLUE, style.GREY), strict=True))
    for (activity, colour), (height, row) in itertools.product(colours.items(), enumerate(rows)):
        own = [span for span in spans if (span.row, span.activity) == (row, activity)]
        if own:
            bars = [(span.start_seconds / 60, span.seconds / 60) for span in own]
            axes.broken_barh(bars, (height - 0.35, 0.7), color=colour, linewidth=0, label=activity)
    if spans:
        axes.axvline(
            result.budget_seconds / 60, color=style.VERMILION, linestyle="--", label="budget"
        )
        axes.set_yticks(range(len(rows)), rows)
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None))
    else:
        style.say_empty(axes, "No probe ran")
    return figure


@dataclass(frozen=True)
class Plot:
    name: str
    draw: Callable[[Result], Figure]
    caption: str


PLOTS = (
    Plot("candidates", _candidates, "No candidate beats one on the Pareto front in both accuracy and cost. Those are numbered, for export. Memory is a probe's, which reads lower than the library's loop."),
    Plot("batches", _batches, "Each peak was measured in a fresh process."),
    Plot("rates", _rates, "Good values lie on a ridge. The dots are the probes that differ in rate and epsilon alone."),
    Plot("losses", _losses, "Losses do not compare across resolutions or augmentations, and the search does not choose by them."),
    Plot("memory", _memory, "The emitted file, run cold by the library's own loop."),
    Plot("timeline", _timeline, "Gaps are the checks, and the measuring of the evaluation's memory."),
)  # fmt: skip
