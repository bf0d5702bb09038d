"""Present an evaluation as terminal text, as plots and as an HTML page."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from autotune.core.model_results import Evaluation, Metrics
from autotune.core.units import counted
from autotune.report import cells, pages, pictures, style
from autotune.report.pictures import Picture

PLOTS = ("ap.png", "confusion.png")

_SIZE_LABELS = {
    "small": "small, under 32 px",
    "medium": "medium, 32 to 96 px",
    "large": "large, over 96 px",
}
_MAX_PLOTTED_CLASSES = 30
_MAX_NAME_LENGTH = 24
_MAX_CONFUSIONS = 3


def summary_lines(evaluation: Evaluation) -> Iterator[str]:
    """Yield the headline figures, which open both the terminal output and the page."""
    step = f" (step {evaluation.step:,})" if evaluation.step else ""
    yield f"{evaluation.checkpoint}{step} on {counted(evaluation.images, 'image')}: AP {evaluation.ap:.3f}, AP50 {evaluation.ap50:.3f}, AP75 {evaluation.ap75:.3f}."
    if evaluation.mask_or_keypoint_ap is not None:
        yield f"The model's masks or keypoints have AP {evaluation.mask_or_keypoint_ap:.3f}."
    if evaluation.threshold is None:
        yield "No detection was correct, so there is no best score threshold."
    else:
        yield f"The best F1 is {evaluation.f1:.3f}, at a score threshold of {evaluation.threshold:g}: precision {cells.score(evaluation.precision)}, recall {evaluation.recall:.3f}."
    if confusions := _confusions(evaluation):
        yield f"The most frequent confusions are {'; '.join(confusions)}."


def _confusions(metrics: Metrics) -> list[str]:
    mix_ups = np.array(metrics.confusion)[:-1, :-1]
    np.fill_diagonal(mix_ups, 0)
    pairs = sorted(np.argwhere(mix_ups).tolist(), key=lambda pair: -mix_ups[tuple(pair)])
    names = [scored.name for scored in metrics.classes]
    return [
        f"{names[true]} detected as {names[found]} ({counted(mix_ups[true, found], 'time')})"
        for true, found in pairs[:_MAX_CONFUSIONS]
    ]


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    """Yield what `evaluate` prints: the summary, and tables by class and by object size."""
    yield from summary_lines(evaluation)
    sizes = [
        {"Size": _SIZE_LABELS[row.name], "Objects": f"{row.objects:,}", "AP": cells.score(row.ap)}
        for row in evaluation.sizes
    ]
    for table in (_class_rows(evaluation), sizes):
        yield ""
        yield from cells.table_lines(table)
    yield f"\nThe confusion matrix and {counted(len(evaluation.pictures), 'picture')} are in {evaluation.report}"
    yield f"Next:\n  {evaluation.next_command}"


def _class_rows(metrics: Metrics) -> cells.Table:
    return [
        {
            "Class": row.name,
            "Objects": f"{row.objects:,}",
            "AP": cells.score(row.ap),
            "AP50": cells.score(row.ap50),
            "Precision": cells.score(row.precision),
            "Recall": cells.score(row.recall),
        }
        for row in metrics.classes
    ]


def plots(metrics: Metrics) -> dict[str, bytes]:
    """Return the PNG plots by file name."""
    figures = (_draw_aps(metrics), _draw_confusion(metrics))
    return dict(zip(PLOTS, map(style.png, figures), strict=True))


def _plotted(metrics: Metrics) -> tuple[list[int], list[str], str]:
    """Return the indices and names of the commonest classes, and a note if any are left out."""
    classes = metrics.classes
    commonest = sorted(range(len(classes)), key=lambda index: -classes[index].objects)
    indices = sorted(commonest[:_MAX_PLOTTED_CLASSES])
    note = f" (the {len(indices)} commonest classes)" if len(indices) < len(classes) else ""
    return indices, [classes[index].name[:_MAX_NAME_LENGTH] for index in indices], note


def _draw_aps(metrics: Metrics) -> Figure:
    indices, names, note = _plotted(metrics)
    title = f"AP, with the number of labelled objects in brackets{note}"
    figure, panels = style.figure_of(title, 2, max(2.8, 1.2 + 0.24 * len(indices)))
    classes = [metrics.classes[index] for index in indices]
    by_class = [(name, row.objects, row.ap) for name, row in zip(names, classes, strict=True)]
    by_size = [(_SIZE_LABELS[size.name], size.objects, size.ap) for size in metrics.sizes]
    for axes, bars, by in zip(panels, (by_class, by_size), ("class", "size"), strict=True):
        drawn = axes.barh(range(len(bars)), [ap or 0 for *_, ap in bars], color=style.BLUE)
        axes.bar_label(drawn, ["none" if ap is None else f"{ap:.2f}" for *_, ap in bars], padding=3)
        labels = [f"{name} ({objects:,})" for name, objects, _ in bars]
        axes.set_yticks(range(len(bars)), labels, parse_math=False)
        axes.set(xlim=(0, 1.1), xlabel=f"AP by {by}")
        axes.invert_yaxis()
    return figure


def _draw_confusion(metrics: Metrics) -> Figure:
    indices, names, note = _plotted(metrics)
    counts = np.array(metrics.confusion)[np.ix_([*indices, -1], [*indices, -1])]
    title = f"Confusion matrix at IoU 0.5 and the score threshold with the best F1{note}"
    figure, (axes,) = style.figure_of(title, 1, max(4.5, 2 + 0.28 * len(counts)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.grid(False)
    ticks = range(len(counts))
    axes.set_xticks(ticks, [*names, "(missed)"], rotation=40, ha="right", parse_math=False)
    axes.set_yticks(ticks, [*names, "(extra)"], parse_math=False)
    axes.set(xlabel="Detected class", ylabel="True class")
    for row, column in np.argwhere(counts):
        ink = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=9)
    return figure


def page(evaluation: Evaluation, plotted: Mapping[str, bytes], drawn: Sequence[Picture]) -> str:
    """Return the HTML report, with its plots and pictures embedded."""
    titles = {pictures.WORST: "The worst images", pictures.TYPICAL: "Typical images"}
    sections = {title: [p for p in drawn if p.kind == kind] for kind, title in titles.items()}
    return pages.render(
        "evaluation.html",
        evaluation=evaluation,
        summary=list(summary_lines(evaluation)),
        classes=_class_rows(evaluation),
        plots=plotted,
        sections=sections,
        key=pictures.KEY,
    )
