"""A comparison as a plot, a page, a Markdown summary and a table."""

import dataclasses
import math
import statistics
from pathlib import Path
from typing import Any

import pandas
from matplotlib.figure import Figure

from autotune.core.files import replacing, write_text
from autotune.core.units import GIB
from autotune.report import pages, style
from autotune.report.comparison import Comparison, Run
from autotune.report.table import write_csv

_MOST_TICKS = 8
_SAME_LENGTH = 0.2


def write_comparison(comparison: Comparison, folder: Path) -> None:
    picture = style.png(draw(comparison))
    with replacing(folder / "comparison.png") as file:
        file.write(picture)
    for name in ("comparison.html", "comparison.md"):
        write_text(folder / name, pages.render(name, comparison=comparison, picture=picture))
    table = pandas.DataFrame(map(dataclasses.asdict, comparison.runs))
    for column in ("changes", "regressions"):
        table[column] = table[column].map("; ".join)
    write_csv(table, ("ap_images", "peak_bytes", "limit_bytes"), folder / "comparison.csv")


def draw(comparison: Comparison) -> Figure:
    runs = comparison.runs
    figure, panels = style.figure_of("Each run's winner", columns=3, height=4.4)
    accuracy, speed, memory = panels
    places = list(range(1, len(runs) + 1))
    peaks = [_or_gap(run.peak_bytes) / GIB for run in runs]
    figures = {
        accuracy: ("Held-out AP of a probe", "AP", [_or_gap(run.ap) for run in runs]),
        speed: (
            "Throughput (images/s)",
            "throughput",
            [_or_gap(r.images_per_second) for r in runs],
        ),
        memory: ("Peak memory (GiB)", "peak memory", peaks),
    }
    accuracy.errorbar(
        *(places, figures[accuracy][2], [run.ap_noise or 0 for run in runs]),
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
    shown = places[:: -math.ceil(len(runs) / _MOST_TICKS)]
    for axes, (title, word, values) in figures.items():
        axes.plot(places, values, marker="o", markersize=5, color=style.BLUE)
        worse = [
            i for i, run in enumerate(runs) if any(r.startswith(word) for r in run.regressions)
        ]
        if worse:
            axes.scatter(
                *([places[i] for i in worse], [values[i] for i in worse]),
                marker="X",
                s=130,
                color=style.VERMILION,
                zorder=3,
                label="regression",
            )
        axes.set(ylabel=title, xlabel="Run, and its start (UTC)", xlim=(0.5, len(runs) + 0.5))
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.set_xticks(
            shown, [_tick(n, runs[n - 1]) for n in shown], rotation=60, ha="right", fontsize=8
        )
    return figure


def _or_gap(value: float | None) -> float:
    return math.nan if value is None else value


def _tick(number: int, run: Run) -> str:
    return f"{number}: {run.started_at[5:16].replace('T', ' ')}" if run.started_at else str(number)
