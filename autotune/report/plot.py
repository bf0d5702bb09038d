"""plots/candidates.png: what each candidate reached, against what it cost."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autotune.core.files import replacing
from autotune.core.result import Result
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import GIB

# Label: marker, colour (of Okabe and Ito's colour-blind-safe set), size.
_STYLES = {
    "probed in full": ("o", "#0072B2", 36),
    "stopped at fewer images": ("o", "#999999", 20),
    "not scored": ("|", "#999999", 50),
    "diverged": ("x", "#D55E00", 44),
    "out of memory": ("v", "#CC79A7", 44),
    "your config": ("+", "#000000", 150),
    "winner": ("*", "#E69F00", 260),
}


@dataclass(frozen=True)
class Point:
    """`ap` is None for a trial without a score, which is drawn along the bottom."""

    label: str
    ap: float | None
    peak_gib: float | None
    images_per_second: float | None
    learning_rate: float


def points(result: Result) -> list[Point]:
    marked = {"your config": result.baseline, "winner": result.winner}
    numbers = {trial.number for trial in marked.values() if trial}
    labelled = [
        (_label(trial), trial)
        for trial in result.trials
        if trial.number not in numbers or not trial.measured.ok
    ]
    labelled += [(label, trial) for label, trial in marked.items() if trial]
    on_gpu = result.machine.gpu_limit_bytes is not None
    return [
        Point(
            label,
            trial.ap,
            peak / GIB if peak else None,
            trial.measured.images_per_second,
            trial.candidate.learning_rate,
        )
        for label, trial in labelled
        if label
        for peak in [trial.measured.peak_gpu_bytes if on_gpu else trial.measured.peak_host_bytes]
    ]


def _label(trial: Trial) -> str | None:
    outcome = trial.measured.outcome
    if outcome.out_of_memory:
        return "out of memory"
    if outcome is Outcome.DIVERGED:
        return "diverged"
    if trial.score:
        return "probed in full" if outcome is Outcome.OK else "stopped at fewer images"
    return "not scored" if trial.stage is Stage.FIT and trial.measured.ok else None


def write_plot(result: Result, path: Path) -> None:
    shown, machine = points(result), result.machine
    figure = Figure(figsize=(11, 4.2), dpi=130, layout="constrained")
    memory, speed, rate = figure.subplots(1, 3, sharey=True)
    kind = "GPU" if machine.gpu_limit_bytes else "host"
    _scatter(memory, shown, "peak_gib", f"Peak {kind} memory (GiB)")
    _scatter(speed, shown, "images_per_second", "Throughput (images/s)")
    _scatter(
        rate,
        [point for point in shown if point.label != "not scored"],
        "learning_rate",
        "Peak learning rate",
    )
    if rate.collections:
        rate.set_xscale("log")
    speed.set_xlim(left=0)
    memory.set_ylabel("Held-out AP (COCO)")
    highest = max([0.05, *(point.ap or 0 for point in shown)])
    memory.set_ylim(-0.06 * highest, 1.1 * highest)

    limit = (machine.gpu_limit_bytes or machine.host_limit_bytes) / GIB
    if limit < 2 * max((point.peak_gib or 0 for point in shown), default=limit):
        memory.axvline(limit, color="#D55E00", linestyle="--", linewidth=1, label="limit")
    else:
        memory.set_xlabel(f"{memory.get_xlabel()}; the limit is {limit:.1f}")
    handles, labels = memory.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=8, frameon=False)
    score = result.winner.score if result.winner else None
    figure.suptitle(
        f"Candidates after {score.images:,} training images"
        if score
        else "Candidates (those without a score lie along the bottom)"
    )
    with replacing(path) as file:
        figure.savefig(file, format="png")


def _scatter(axes: Axes, shown: list[Point], attribute: str, title: str) -> None:
    for label, (marker, colour, size) in _STYLES.items():
        pairs = [
            (x, point.ap or 0)
            for point in shown
            if point.label == label and (x := getattr(point, attribute))
        ]
        if pairs:
            xs, ys = zip(*pairs, strict=True)
            axes.scatter(xs, ys, marker=marker, color=colour, s=size, label=label, alpha=0.85)
    axes.set_xlabel(title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
