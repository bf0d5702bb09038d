"""Present a comparison of searches as terminal text, HTML, Markdown, a plot and a CSV file."""

import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autotune.core.errors import InputError
from autotune.core.files import replacing, write_text
from autotune.core.text import printable
from autotune.core.units import GIB
from autotune.report import cells, pages, style
from autotune.report.comparison import ComparedRun, Comparison, Measure
from autotune.report.table import csv_text

_MAX_TICKS = 8
_SAME_LENGTH = 0.2  # APs are comparable if the training lengths differ by at most this fraction
_NOTE = "AP is the winner's last validation score during the search. Throughput and memory come from the winner's confirmation run, a brief training in the Object Detection API's own loop. If there was no such run, they come from the search's short trainings, called probes. For a search with --objective throughput, the throughput comes from the trial that timed the winner."
# For each output: the file to read, and the text near its start that shows that autotune wrote it.
_SIGNATURES = {
    "comparison.html": ("comparison.html", b"<title>autotune: comparison"),
    "comparison.png": ("comparison.html", b"<title>autotune: comparison"),
    "comparison.md": ("comparison.md", b"## autotune compare"),
    "comparison.csv": ("comparison.csv", b"name,started_at,status,winner,"),
}


def comparison_lines(comparison: Comparison, folder: Path) -> Iterator[str]:
    """Yield what `compare` prints: each run with its changes below it, and then the verdict."""
    runs = comparison.runs
    titles, *lines = cells.table_lines([_winners_row(run) for run in runs])
    yield titles
    for run, line in zip(runs, lines, strict=True):
        yield line
        yield from (f"    {change}" for change in run.changes)
        yield from (f"    regression: {regression}" for regression in run.regressions)
    yield from (f"Left out: {line}" for line in comparison.left_out)
    yield ""
    yield comparison.verdict
    if figures := [figure.row for figure in runs[-1].held]:
        yield from (f"  {line}" for line in cells.table_lines(figures))
    yield f"The table, the plot and the page are in {folder}"


def write_comparison(comparison: Comparison, folder: Path) -> None:
    """Write the four files, replacing an earlier comparison but never a file of the user's."""
    _refuse_to_overwrite_users_files(folder)
    picture, figures = style.png(draw(comparison)), comparison.runs[-1].held
    values = {
        "figures": [figure.row for figure in figures],
        "regressed": [row for row, figure in enumerate(figures) if figure.regressed],
        "runs": [_page_row(number, run) for number, run in enumerate(comparison.runs, 1)],
    }
    for name in ("comparison.html", "comparison.md"):
        page = pages.render(name, comparison=comparison, picture=picture, note=_NOTE, **values)
        write_text(folder / name, page)
    with replacing(folder / "comparison.png") as file:
        file.write(picture)
    rows = [_csv_row(run) for run in comparison.runs]
    write_text(folder / "comparison.csv", csv_text(rows, list(rows[0])))


def _refuse_to_overwrite_users_files(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError.of("--out must be a folder, but this is a file. Name a folder", folder)
    for name, (signed_name, signature) in _SIGNATURES.items():
        signed = folder / signed_name
        is_signed = signed.is_file() and signature in signed.read_bytes()[:1000]
        if (folder / name).exists() and not is_signed:
            message = "autotune did not write this file, and would overwrite it. Name another folder with --out"
            raise InputError.of(message, folder / name)


def _winners_row(run: ComparedRun) -> dict[str, str]:
    return {
        "Folder": run.name,
        "Status": run.status,
        "AP": cells.score(run.ap),
        "Images/s": cells.speed(run.images_per_second),
        "Peak memory": cells.size(run.peak_bytes),
        "Winner": run.winner or "none",
    }


def _page_row(number: int, run: ComparedRun) -> dict[str, str]:
    return {
        "Run": str(number),
        **_winners_row(run),
        "Changes since the previous winner": "; ".join(run.changes),
        "Regressions": "; ".join(run.regressions),
    }


def _csv_row(run: ComparedRun) -> dict[str, object]:
    row = {key: value for key, value in vars(run).items() if key != "held"}
    row |= {"changes": "; ".join(run.changes), "regressions": "; ".join(run.regressions)}
    return {key: printable(cell) if isinstance(cell, str) else cell for key, cell in row.items()}


def draw(comparison: Comparison) -> Figure:
    """Plot the AP, throughput and peak memory of each run's winner."""
    runs = comparison.runs
    figure, panels = style.figure_of("Each run's winner", columns=3, height=4.4)
    accuracy, _, memory = panels
    places = np.arange(1, len(runs) + 1)
    # None becomes NaN, which leaves a gap in the plot.
    rows = [(r.ap, r.ap_noise, r.images_per_second, r.peak_bytes, r.limit_bytes) for r in runs]
    aps, noises, speeds, peaks, limits = np.array(rows, dtype=float).T

    label = "estimated 95% interval"
    accuracy.errorbar(places, aps, np.nan_to_num(noises), fmt="none", color=style.SKY, label=label)
    usual = statistics.mode(run.ap_images for run in runs)
    for place, run in zip(places, runs, strict=True):
        if usual and run.ap_images and not math.isclose(run.ap_images, usual, rel_tol=_SAME_LENGTH):
            label = "trained for longer or shorter than most winners"
            accuracy.scatter(
                place, run.ap or 0, 60, "white", edgecolor=style.BLUE, zorder=3, label=label
            )
    if (near := limits < 2 * np.nan_to_num(peaks).max()).any():
        label = "memory limit"
        memory.plot(places[near], limits[near] / GIB, "k_", markersize=16, mew=2, label=label)
    _mark_compared_figures(runs, panels)

    ticks = places[:: -math.ceil(len(runs) / _MAX_TICKS)]
    starts = [(runs[tick - 1].started_at or "")[5:16].replace("T", " ") for tick in ticks]
    labels = [f"{tick}: {start}".rstrip(": ") for tick, start in zip(ticks, starts, strict=True)]
    titles = ("Last validation AP", "Throughput (images/s)", "Peak memory (GiB)")
    for axes, title, values in zip(panels, titles, (aps, speeds, peaks / GIB), strict=True):
        axes.plot(places, values, marker="o", markersize=5, color=style.BLUE, label="winner")
        axes.set(ylabel=title, xlabel="Run and start time (UTC)", xlim=(0.5, len(runs) + 0.5))
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.set_xticks(ticks, labels, rotation=60, ha="right", fontsize=8)
    return figure


def _mark_compared_figures(runs: tuple[ComparedRun, ...], panels: list[Axes]) -> None:
    """Mark each regression, and plot any compared values that the winners' lines do not show."""
    accuracy, speed, memory = panels
    earlier_place = 0
    for place, run in enumerate(runs, 1):
        on_gpu = any(figure.measure is Measure.GPU_PEAK for figure in run.held)
        for figure in run.held:
            axes = {Measure.AP: accuracy, Measure.THROUGHPUT: speed}.get(figure.measure, memory)
            pair = np.array([figure.before, figure.after]) / (GIB if axes is memory else 1)
            is_plotted = figure.of_winners and not (on_gpu and figure.measure is Measure.HOST_PEAK)
            if not is_plotted and (figure.regressed or run is runs[-1]):
                label = "other values that were compared"
                axes.plot([earlier_place, place], pair, "s--", ms=5, color=style.GREY, label=label)
            if figure.regressed:
                label = "regression"
                axes.plot(place, pair[1], "X", ms=11, color=style.VERMILION, zorder=3, label=label)
        earlier_place = place if run.winner else earlier_place
