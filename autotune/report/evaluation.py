"""An evaluation in words, as plots and as a page."""

import base64
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from autotune.core.model_results import Evaluation, Metrics
from autotune.core.units import counted
from autotune.report import pages, pictures, style
from autotune.report.pictures import Picture

PLOTS = ("ap.png", "confusion.png")
SIZE_BOUNDS = {"small": "under 32 px", "medium": "32 to 96 px", "large": "over 96 px"}

_MOST_PLOTTED_CLASSES = 30
_MOST_NAME_LENGTH = 24
_MOST_CONFUSIONS = 3


def summary_lines(evaluation: Evaluation) -> Iterator[str]:
    step = f", of step {evaluation.step:,}," if evaluation.step else ""
    yield f"{evaluation.checkpoint}{step} on {counted(evaluation.images, 'image')}: AP {evaluation.ap:.3f}, AP50 {evaluation.ap50:.3f}, AP75 {evaluation.ap75:.3f}."
    if evaluation.mask_or_keypoint_ap is not None:
        yield f"Its masks or keypoints have AP {evaluation.mask_or_keypoint_ap:.3f}."
    if evaluation.threshold is None:
        yield "No object was found rightly at any score, so there is no best threshold."
    else:
        yield f"F1 is best, {evaluation.f1:.3f}, at a score threshold of {evaluation.threshold:g}: precision {_figure(evaluation.precision)}, recall {evaluation.recall:.3f}."
    if confusions := _confusions(evaluation):
        yield f"Confused most: {'; '.join(confusions)}."


def _confusions(metrics: Metrics) -> list[str]:
    between = np.array(metrics.confusion)[:-1, :-1]
    np.fill_diagonal(between, 0)
    pairs = sorted(np.argwhere(between).tolist(), key=lambda pair: -between[tuple(pair)])
    names = [one.name for one in metrics.classes]
    return [
        f"{names[true]} as {names[found]} ({between[true, found]})"
        for true, found in pairs[:_MOST_CONFUSIONS]
    ]


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    yield from summary_lines(evaluation)
    sizes = {f"{one.name}, {SIZE_BOUNDS[one.name]}": one for one in evaluation.sizes}
    width = max(len(name) for name in (*sizes, *(one.name for one in evaluation.classes)))
    yield f"\n{'Class':{width}}  Objects     AP   AP50  Precision  Recall"
    for one in evaluation.classes:
        yield f"{one.name:{width}}  {one.objects:7,}  {_figure(one.ap):>5}  {_figure(one.ap50):>5}  {_figure(one.precision):>9}  {_figure(one.recall):>6}"
    yield f"\n{'Size':{width}}  Objects     AP"
    for name, size in sizes.items():
        yield f"{name:{width}}  {size.objects:7,}  {_figure(size.ap):>5}"
    yield f"\nThe confusion matrix and {counted(len(evaluation.pictures), 'picture')} are in {evaluation.report}"
    yield f"Next:\n  {evaluation.next_command}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def plots(metrics: Metrics) -> dict[str, bytes]:
    figures = (_draw_aps(metrics), _draw_confusion(metrics))
    return dict(zip(PLOTS, map(style.png, figures), strict=True))


def _plotted(metrics: Metrics) -> tuple[list[int], list[str], str]:
    """Of many classes, the commonest: their places, their names, and a note if some are left out."""
    classes = metrics.classes
    commonest = sorted(range(len(classes)), key=lambda index: -classes[index].objects)
    places = sorted(commonest[:_MOST_PLOTTED_CLASSES])
    note = f" (the {len(places)} commonest classes)" if len(places) < len(classes) else ""
    return places, [classes[index].name[:_MOST_NAME_LENGTH] for index in places], note


def _draw_aps(metrics: Metrics) -> Figure:
    places, names, note = _plotted(metrics)
    title = f"AP, with the number of true objects{note}"
    figure, panels = style.figure_of(title, 2, max(2.8, 1.2 + 0.24 * len(places)))
    rows = (
        [
            (name, metrics.classes[at].objects, metrics.classes[at].ap)
            for name, at in zip(names, places, strict=True)
        ],
        [(f"{one.name}, {SIZE_BOUNDS[one.name]}", one.objects, one.ap) for one in metrics.sizes],
    )
    for axes, bars, by in zip(panels, rows, ("class", "size"), strict=True):
        drawn = axes.barh(range(len(bars)), [ap or 0 for *_, ap in bars], color=style.BLUE)
        axes.bar_label(drawn, ["none" if ap is None else f"{ap:.2f}" for *_, ap in bars], padding=3)
        labels = [f"{name} ({objects:,})" for name, objects, _ in bars]
        axes.set_yticks(range(len(bars)), labels, parse_math=False)
        axes.set(xlim=(0, 1.1), xlabel=f"AP by {by}")
        axes.invert_yaxis()
    return figure


def _draw_confusion(metrics: Metrics) -> Figure:
    places, names, note = _plotted(metrics)
    counts = np.array(metrics.confusion)[np.ix_([*places, -1], [*places, -1])]
    title = f"Confusion at IoU 0.5 and the threshold with the best F1{note}"
    figure, (axes,) = style.figure_of(title, 1, max(4.5, 2 + 0.28 * len(counts)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.grid(False)
    ticks = range(len(counts))
    axes.set_xticks(ticks, [*names, "(missed)"], rotation=40, ha="right", parse_math=False)
    axes.set_yticks(ticks, [*names, "(extra)"], parse_math=False)
    axes.set(xlabel="Found as", ylabel="Truly")
    for row, column in np.argwhere(counts):
        ink = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=9)
    return figure


def jpeg_url(picture: Picture) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(picture.jpeg).decode()}"


def page(evaluation: Evaluation, plotted: Mapping[str, bytes], drawn: Sequence[Picture]) -> str:
    titles = {pictures.WORST: "The worst images", pictures.TYPICAL: "Typical images"}
    sections = {
        title: [(one.caption, jpeg_url(one)) for one in drawn if one.kind == kind]
        for kind, title in titles.items()
    }
    return pages.render(
        "evaluation.html",
        evaluation=evaluation,
        summary=list(summary_lines(evaluation)),
        plots=plotted,
        sections=sections,
        key=pictures.KEY,
    )
