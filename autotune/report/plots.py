"""Draw a search's plots. A plot that would show only one point is left out."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from autotune.core.result import Result
from autotune.core.units import GIB
from autotune.report import series, style
from autotune.report.candidates import length_in_words, summarize
from autotune.report.series import Activity, Cost, Mark, Point

# Marks are drawn in this order.
_STYLES: dict[Mark, dict[str, Any]] = {
    Mark.UNSCORED: {"marker": "|", "color": style.GREY, "s": 50},
    Mark.SHORT: {"marker": "o", "color": style.GREY, "s": 18, "alpha": 0.7},
    Mark.FULL: {"marker": "o", "color": style.BLUE, "s": 36, "alpha": 0.8},
    Mark.DIVERGED: {"marker": "x", "color": style.VERMILION, "s": 44},
    Mark.OUT_OF_MEMORY: {"marker": "v", "color": style.PURPLE, "s": 44},
    Mark.CONFIRMATION: {"marker": "*", "color": "white", "edgecolor": style.BLACK, "s": 280},
    Mark.WINNER: {"marker": "*", "color": style.ORANGE, "edgecolor": style.BLACK, "s": 280},
    Mark.BASELINE: {"marker": "+", "color": style.BLACK, "s": 170},
}
_LABEL_CLEARANCE = (0.09, 0.07)  # as fractions of a panel's width and height
_MEDIAN_REACH = 4  # A loss curve's running median includes this many points on each side.
_MAX_TICKS = 9
_NO_AP_HEIGHT = -0.14  # where candidates without an AP are drawn, as a fraction of the highest AP


def _label_memory_axis(axes: Axes, which: str, result: Result, on_gpu: bool) -> None:
    """Label an axis of memory with its limit, and draw the limit if it is near the data."""
    machine = result.machine
    limit = ((machine.gpu_limit_bytes or 0) if on_gpu else machine.host_limit_bytes) / GIB
    axis, line = (axes.xaxis, axes.axvline) if which == "x" else (axes.yaxis, axes.axhline)
    suffix = f"\nThe limit is {limit:.1f} GiB" if limit else ""
    axis.set_label_text(f"{'GPU' if on_gpu else 'Host'} memory used (GiB){suffix}")
    if 0 < limit < 2 * axis.get_data_interval()[1]:
        line(limit, color=style.VERMILION, linestyle="--", linewidth=1.2, label="memory limit")


def _scatter_aps(axes: Axes, points: Sequence[Point], highest_ap: float) -> None:
    """Draw points on an AP axis. Those without an AP go in a grey strip below zero."""
    highest = max(highest_ap, 0.05)
    top, strip, bottom = 1.2 * highest, _NO_AP_HEIGHT * highest, _NO_AP_HEIGHT * highest / 2
    places = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, highest)
    ticks = {tick: f"{tick:g}" for tick in places if 0 <= tick <= top}
    if any(point.ap is None for point in points):
        axes.axhspan(3 * bottom, bottom, color=style.GREY, alpha=0.15, linewidth=0)
        ticks, bottom = {strip: "no AP", **ticks}, 3 * bottom
    for mark, look in _STYLES.items():
        if marked := [point for point in points if point.mark is mark]:
            heights = [strip if point.ap is None else point.ap for point in marked]
            axes.scatter([point.x for point in marked], heights, label=mark, **look)
    axes.set_yticks(list(ticks), ticks.values())
    axes.set_ylim(bottom, top)
    axes.margins(x=0.12)


def _curves(result: Result) -> Figure | None:
    if not (curves := list(series.learning_curves(result))):
        return None
    figure, (axes,) = style.figure_of("Validation AP against training time")
    for mark, candidate, minutes, aps in sorted(curves, key=lambda c: list(Mark).index(c.mark)):
        look, is_named = _STYLES[mark], mark in (Mark.BASELINE, Mark.WINNER)
        width, size = (2.2, 5) if is_named else (1.0, 3)
        axes.plot(minutes, aps, "o-", c=look["color"], lw=width, ms=size)
        label = f"{mark} ({candidate.shape})" if is_named else mark
        axes.scatter(minutes[-1:], aps[-1:], label=label, zorder=3, **look)
    axes.set(xlabel="Each candidate's own training time (minutes)", ylabel="Validation AP")
    highest = max(0.05, *(max(curve.aps) for curve in curves))
    axes.set_ylim(-0.04 * highest, 1.12 * highest)
    style.logarithmic(axes, "x")
    return figure


def _candidates(result: Result) -> Figure | None:
    panels = {cost: series.ap_against(cost, result) for cost in Cost}
    panels = {cost: ps for cost, ps in panels.items() if any(p.ap is not None for p in ps)}
    if not panels or sum(bool(summary.score) for summary in summarize(result)) < 2:
        return None
    figure, all_axes = style.figure_of("Accuracy against memory and speed", len(panels))
    all_axes[0].set(ylabel="Last validation AP")
    highest = max(point.ap or 0 for points in panels.values() for point in points)
    for axes, (cost, points) in zip(all_axes, panels.items(), strict=True):
        _scatter_aps(axes, points, highest)
        if cost is Cost.MEMORY:
            _label_memory_axis(axes, "x", result, on_gpu=bool(result.machine.gpu_limit_bytes))
        else:
            axes.set(xlabel=cost, xlim=(0, 1.15 * max(point.x for point in points)))
        if cost is Cost.LATENCY and (limit := result.max_latency_seconds):
            axes.axvline(1000 * limit, color=style.BLACK, linestyle="--", label="latency limit")
            axes.set_xlim(0, max(axes.get_xlim()[1], 1100 * limit))
        _draw_front(axes, series.pareto_front(points, cost))
    return figure


def _draw_front(axes: Axes, front: Sequence[Point]) -> None:
    """Draw a Pareto front, with a trial number above each point where there is room."""
    if front[1:]:
        xs, aps = [point.x for point in front], [point.ap or 0 for point in front]
        axes.step(xs, aps, where="post", color=style.GREEN, zorder=0.9, label="Pareto front")
    clearance = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1) * _LABEL_CLEARANCE
    labelled: list[tuple[float, float]] = []
    for point in reversed(front):
        place = point.x, point.ap or 0
        is_clear = all(any(abs(np.subtract(place, other)) > clearance) for other in labelled)
        if point.trial and is_clear:
            labelled.append(place)
            text = f"#{point.trial.number}"
            axes.annotate(text, place, (0, 10), textcoords="offset points", ha="center", size=8)


def _batches(result: Result) -> Figure | None:
    too_large = {t.candidate.batch_size for t in result.trials if t.measured.outcome.out_of_memory}
    panels = {}
    for cost, marked in ((Cost.MEMORY, too_large), (Cost.SPEED_ALONE, set())):
        lines = series.cost_by_batch_size(cost, result)
        if any(lines.values()) and len(marked.union(*lines.values())) > 1:
            panels[cost] = lines
    if not panels:
        return None
    figure, all_axes = style.figure_of("Measured cost of each batch size", len(panels))
    colours = (style.BLUE, style.ORANGE, style.GREEN, style.SKY, style.BLACK, style.GREY)
    sizes = sorted({trial.candidate.batch_size for trial in result.trials})
    ticks = _spread_out(sizes)
    for axes, (cost, lines) in zip(all_axes, panels.items(), strict=True):
        axes.set(xlabel="Batch size (images)", ylabel=cost)
        looks = zip(itertools.cycle(colours), itertools.cycle("osD^P"))
        for (resolution, line), (colour, marker) in zip(lines.items(), looks, strict=False):
            if line:
                axes.plot(list(line), [*line.values()], marker=marker, c=colour, label=resolution)
        if cost is Cost.MEMORY:
            _label_memory_axis(axes, "y", result, on_gpu=bool(result.machine.gpu_limit_bytes))
            for size in too_large:  # These have no point, as their peak memory is not known.
                axes.axvline(size, color=style.PURPLE, linestyle=":", label=Mark.OUT_OF_MEMORY)
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.set(xlim=(sizes[0] / 1.3, sizes[-1] * 1.3), ylim=(0, 1.1 * axes.get_ylim()[1]))
    return figure


def _spread_out(sizes: Sequence[int]) -> list[int]:
    """Return the sizes that are far enough apart to label on a logarithmic axis."""
    ticks, ratio = [sizes[0]], max(1.2, (sizes[-1] / sizes[0]) ** (1 / _MAX_TICKS))
    for size in sizes:
        if size >= ratio * ticks[-1]:
            ticks.append(size)
    return ticks


def _learning_rates(result: Result) -> Figure | None:
    if not (sweeps := list(series.learning_rate_sweeps(result))):
        return None
    figure, panels = style.figure_of("Accuracy against learning rate", len(sweeps))
    for axes, (optimizer, common, points) in zip(panels, sweeps, strict=True):
        length = f"\nafter {length_in_words(common)}" if common else ""
        axes.set(title=optimizer, xlabel="Peak learning rate", ylabel=f"Validation AP{length}")
        _scatter_aps(axes, points, max(point.ap or 0 for point in points))
        scored = [(p.x, p.ap, p.epsilon) for p in points if p.ap is not None and p.epsilon]
        if len({epsilon for _, _, epsilon in scored}) > 1:
            xs, aps, epsilons = zip(*scored, strict=True)
            discs = axes.scatter(xs, aps, c=epsilons, s=420, norm="log", alpha=0.45, zorder=0.9)
            figure.colorbar(discs, ax=axes, label="Epsilon (colour of the disc)")
        style.logarithmic(axes, "x", max_ticks=12 // len(sweeps))
    return figure


def _losses(result: Result) -> Figure | None:
    if not (curves := list(series.loss_curves(result))):
        return None
    figure, (axes,) = style.figure_of("Training loss of each candidate")
    axes.set(xlabel="Training images seen", ylabel="Total loss (running median)")
    for mark, images, losses in sorted(curves, key=lambda curve: list(Mark).index(curve[0])):
        width, alpha = (2.2, 1.0) if mark in (Mark.BASELINE, Mark.WINNER) else (0.9, 0.55)
        reach = 0 if mark is Mark.DIVERGED else _MEDIAN_REACH
        shown = [np.median(losses[max(i - reach, 0) : i + reach + 1]) for i in range(len(losses))]
        axes.plot(images, shown, c=_STYLES[mark]["color"], lw=width, alpha=alpha, label=mark)
    # The scale ignores losses that exploded, which would flatten all the others.
    stable = [curve for curve in curves if curve[0] is not Mark.DIVERGED] or curves
    lowest = min(min(losses) for _, _, losses in stable)
    highest_start = max(losses[0] for _, _, losses in stable)
    axes.set(xlim=(0, None), ylim=(0.9 * lowest, 2 * highest_start))
    style.logarithmic(axes, "y")
    return figure


def _memory(result: Result) -> Figure | None:
    trial = series.last_confirmation(result)
    if trial is None or len(curve := trial.measured.memory_curve) < 2:
        return None
    title = f"Memory during the confirmation run (trial {trial.number})"
    figure, (axes,) = style.figure_of(title, height=3.4)
    axes.plot([step for step, _ in curve], [used / GIB for _, used in curve], color=style.BLUE)
    _label_memory_axis(axes, "y", result, on_gpu=False)
    axes.set(xlabel="Training step", ylim=(0, 1.1 * axes.get_ylim()[1]))
    return figure


def _timeline(result: Result) -> Figure | None:
    if not (spans := list(series.timeline(result))):
        return None
    rows = list(dict.fromkeys(span.row for span in spans))
    shares = (f"{share:.0%} {activity}" for activity, share in series.time_shares(result).items())
    title = f"How the trials spent their time: {', '.join(shares)}"
    figure, (axes,) = style.figure_of(title, height=2.2 + 0.25 * len(rows))
    for activity, colour in zip(Activity, (style.ORANGE, style.BLUE, style.GREY), strict=True):
        if bars := [span for span in spans if span.activity is activity]:
            places, minutes = [rows.index(b.row) for b in bars], [b.seconds / 60 for b in bars]
            starts = [bar.start_seconds / 60 for bar in bars]
            axes.barh(places, minutes, 0.7, starts, color=colour, label=activity)
    budget = result.budget_seconds / 60
    axes.axvline(budget, color=style.VERMILION, linestyle="--", label="time budget")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel="Minutes since the search began", xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))
    return figure


class Plot(NamedTuple):
    """One of a search's plots, which is saved as plots/`name`.png."""

    name: str
    draw: Callable[[Result], Figure | None]
    caption: str


PLOTS = (
    Plot("curves", _curves, "Each line is one candidate: a config that the search tried. A candidate was scored each time its training time doubled, and when it was paused. Candidates that shared the machine trained fewer steps per minute than those that ran alone. The winner's AP was used to select it, and so reads slightly high."),
    Plot("candidates", _candidates, "Each point is one candidate. Its memory and speed are medians over its trials. A candidate that was paused early might have scored higher with more training. The Pareto front joins the candidates that no other beats on both axes. Where there is room, a point on the front is labelled with the number of the candidate's first trial."),
    Plot("batches", _batches, "Each line is one resolution. Memory was measured in a new process, and speed with no other trial running. Each point is the median of the trials that were measured that way."),
    Plot("rates", _learning_rates, "Each panel is one optimizer. The dots are candidates that differ only in learning rate, epsilon and schedule. Your config, the winner and candidates that diverged are shown even if their other settings differ."),
    Plot("losses", _losses, "Each line is one candidate. Losses cannot be compared between resolutions or augmentations, so the search chooses by validation AP instead."),
    Plot("memory", _memory, "The confirmation run trains the tuned config in a new process, with the Object Detection API's own training loop. A line that keeps rising would mean a memory leak."),
    Plot("timeline", _timeline, "Each row is one worker process, or one kind of trial if the trials ran one at a time. A gap in all rows is time spent outside trials, such as checking the config and the data."),
)  # fmt: skip
