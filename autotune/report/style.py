"""The colours and layout that all plots share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# This is Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#999999"


def figure_of(title: str, columns: int = 1, height: float = 4.2) -> tuple[Figure, list[Axes]]:
    """Return a new figure with one row of panels, and those panels."""
    figure = Figure(figsize=(10, height), dpi=110, layout="constrained")
    figure.suptitle(title)
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def logarithmic(axes: Axes, which: str, max_ticks: int = 12) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers that do not crowd each other."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    roomy = high / low < 10 ** (max_ticks / 4)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if roomy else (1,), numticks=max_ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def png(figure: Figure) -> bytes:
    """Add one legend for all panels below them, and return the figure as a PNG file."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for columns in range(len(entries), 0, -1):  # The legend gets as many columns as fit.
        legend = figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
        )
        if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
