"""A comparison as a plot, a page, a Markdown summary and a table."""

import math
import statistics
from pathlib import Path
from typing import Any

import pandas
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autotune.core.errors import InputError
from autotune.core.files import replacing, write_text
from autotune.core.text import printable
from autotune.core.units import GIB
from autotune.report import pages, style
from autotune.report.comparison import HELD_COLUMNS, Comparison, Measure, Run
from autotune.report.table import write_csv

_MOST_TICKS = 8
_SAME_LENGTH = 0.2
# What each file has near its start, if any release of autotune wrote it.
_SIGNATURES = {
    "comparison.html": b"<title>autotune: comparison",
    "comparison.md": b"## autotune compare",
    "comparison.csv": b"name,started_at,status,winner,",
}


def write_comparison(comparison: Comparison, folder: Path) -> None:
    _refuse_if_foreign(folder)
    picture = style.png(draw(comparison))
    for name in ("comparison.html", "comparison.md"):
        page = pages.render(name, comparison=comparison, picture=picture, columns=HELD_COLUMNS)
        write_text(folder / name, page)
    with replacing(folder / "comparison.png") as file:
        file.write(picture)
    table = pandas.DataFrame(map(_row, comparison.runs))
    write_csv(table, ("ap_images", "peak_bytes", "limit_bytes"), folder / "comparison.csv")


def _refuse_if_foreign(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError.of("--out must be a folder, and this is a file. Name another", folder)
    # The plot bears no mark, and is ours beside our page.
    for name in (*_SIGNATURES, "comparison.png"):
        witness = folder / (name if name in _SIGNATURES else "comparison.html")
        ours = witness.is_file() and _SIGNATURES[witness.name] in witness.read_bytes()[:1000]
        if (folder / name).exists() and not ours:
            raise InputError.of(
                "autotune did not write this file, and would overwrite it. Name another folder with --out",
                folder / name,
            )


def _row(run: Run) -> dict[str, object]:
    row = {key: value for key, value in vars(run).items() if key != "held"}
    row |= {"changes": "; ".join(run.changes), "regressions": "; ".join(run.regressions)}
    return {key: printable(cell) if isinstance(cell, str) else cell for key, cell in row.items()}


def draw(comparison: Comparison) -> Figure:
    runs = comparison.runs
    figure, panels = style.figure_of("Each run's winner", columns=3, height=4.4)
    accuracy, speed, memory = panels
    places = list(range(1, len(runs) + 1))
    peaks = [_or_gap(run.peak_bytes) / GIB for run in runs]
    figures = {
        accuracy: ("Held-out AP of a probe", [_or_gap(run.ap) for run in runs]),
        speed: ("Throughput (images/s)", [_or_gap(run.images_per_second) for run in runs]),
        memory: ("Peak memory (GiB)", peaks),
    }
    accuracy.errorbar(
        *(places, figures[accuracy][1], [run.ap_noise or 0 for run in runs]),
        fmt="none",
        color=style.SKY,
        label="95% interval over seeds",
    )
    usual = statistics.mode(run.ap_images for run in runs)
    odd = [
        (place, run.ap)
        for place, run in zip(places, runs, strict=True)
        if usual and run.ap_images and not math.isclose(run.ap_images, usual, rel_tol=_SAME_LENGTH)
    ]
    if odd:
        look: dict[str, Any] = {"color": "white", "edgecolor": style.BLUE, "s": 60, "zorder": 2.5}
        accuracy.scatter(*zip(*odd, strict=True), label="a probe of another length", **look)
    highest = max(run.peak_bytes or 0 for run in runs)
    limits = [
        _or_gap(r.limit_bytes if (r.limit_bytes or 0) < 2 * highest else None) / GIB for r in runs
    ]
    if not all(map(math.isnan, limits)):
        memory.plot(
            places, limits, "_", markersize=16, markeredgewidth=2, color=style.BLACK, label="limit"
        )
    _mark_what_was_held(runs, panels)
    shown = places[:: -math.ceil(len(runs) / _MOST_TICKS)]
    for axes, (title, values) in figures.items():
        axes.plot(places, values, marker="o", markersize=5, color=style.BLUE, label="winner")
        axes.set(ylabel=title, xlabel="Run, and its start (UTC)", xlim=(0.5, len(runs) + 0.5))
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.set_xticks(
            shown, [_tick(n, runs[n - 1]) for n in shown], rotation=60, ha="right", fontsize=8
        )
    return figure


def _mark_what_was_held(runs: tuple[Run, ...], panels: list[Axes]) -> None:
    """A regression is marked on the figure that it was found in, which may not be the winner's."""
    accuracy, speed, memory = panels
    before = 0
    for place, run in enumerate(runs, 1):
        on_gpu = any(held.measure is Measure.GPU_PEAK for held in run.held)
        for held in run.held:
            axes = {Measure.AP: accuracy, Measure.THROUGHPUT: speed}.get(held.measure, memory)
            pair = [value / (GIB if axes is memory else 1) for value in (held.before, held.after)]
            plotted = held.of_winners and not (on_gpu and held.measure is Measure.HOST_PEAK)
            if not plotted and (held.regressed or run is runs[-1]):
                label = "what the verdict compares"
                axes.plot([before, place], pair, "s--", markersize=5, color=style.GREY, label=label)
            if held.regressed:
                look: dict[str, Any] = {"marker": "X", "s": 130, "color": style.VERMILION}
                axes.scatter(place, pair[1], zorder=3, label="regression", **look)
        before = place if run.winner else before


def _or_gap(value: float | None) -> float:
    return math.nan if value is None else value


def _tick(number: int, run: Run) -> str:
    return f"{number}: {run.started_at[5:16].replace('T', ' ')}" if run.started_at else str(number)
