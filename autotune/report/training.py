"""Describe a training in words, and write its model folder's plot and page."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from autotune.core.finding import Finding, Severity
from autotune.core.text import printable
from autotune.core.training import INTERRUPTED, UNFINISHED, Training
from autotune.core.trial import Outcome
from autotune.core.units import GIB, format_size
from autotune.report import pages, style
from autotune.store.model_folder import CURVES, PAGE, ModelFolder

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.VERMILION, style.PURPLE, style.SKY)
_STYLES = [(colour, dashes) for dashes in ("-", "--", ":", "-.") for colour in _COLOURS]
_LOG_SCALE_RATIO = 10  # Losses that span more than this factor get a logarithmic axis.


def verdict_lines(training: Training) -> Iterator[str]:
    """Say how a training ended, and which of its checkpoints to use."""
    if training.outcome == Outcome.OK:
        ending = "AP plateaued, so training stopped at" if training.stopped_early else "Trained to"
        peak = training.peak_host_bytes
        memory = f", using at most {format_size(peak)} of host memory" if peak else ""
        yield f"{ending} step {training.steps or 0:,}{memory}. The last checkpoint is {training.checkpoint}"
        if training.ap is None:
            yield "The checkpoint was not scored: AP needs a usable validation set in the config."
        else:
            yield f"Validation AP {training.ap:.3f}, AP50 {training.ap50:.3f}."
    else:
        yield from _stop_lines(training)
    if training.best_ap is not None:
        yield f"The best AP is {training.best_ap:.3f}, at step {training.best_step:,}. That step's checkpoint is kept as {training.best_checkpoint}"


def _stop_lines(training: Training) -> Iterator[str]:
    if training.outcome == UNFINISHED:
        yield "The training is still running, or was killed."
    else:
        reason = f": {training.reason.rstrip('.')}." if training.reason else "."
        yield f"The training stopped with the outcome `{training.outcome}`{reason}"
    if training.checkpoint:
        of_step = f", at step {training.checkpoint_step:,}," if training.checkpoint_step else ""
        yield f"The last good checkpoint{of_step} is {training.checkpoint}"
    else:
        yield "No checkpoint was saved."
    if training.outcome in (Outcome.HOST_OOM, Outcome.GPU_OOM, Outcome.DIVERGED):
        yield "Run `autotune search` to find a config that fits in memory and does not diverge."
    elif training.checkpoint and training.outcome in (INTERRUPTED, UNFINISHED):
        yield "To resume the training, run `autotune train` with the same config and --model-dir."


def training_lines(training: Training, verdict: Sequence[str] = ()) -> Iterator[str]:
    """Yield what the terminal shows of a training. `verdict` replaces the usual opening lines."""
    yield from verdict or verdict_lines(training)
    if training.report:
        yield f"The report is {training.report}"
    if training.next_command:
        yield f"Next:\n  {training.next_command}"


def write_report(
    folder: ModelFolder,
    training: Training,
    warn: Callable[[Finding], None],
    verdict: Sequence[str] = (),
    config: str = "",
) -> str | None:
    """Write the plot and the page. Return the page's path, or None if a user's file has its name."""
    picture = style.png(draw({"": training}))
    page = pages.render(
        "training.html",
        training=training,
        name=folder.path.name,
        verdict=verdict or list(verdict_lines(training)),
        picture=picture,
        config=folder.as_trained.read_text("utf-8") if folder.as_trained.exists() else config,
    )
    written = {}
    for name, content in ((CURVES, picture), (PAGE, page)):
        if folder.outputs.may_write(name):
            written[name] = str(folder.outputs.write(name, content))
        else:
            message = "this file was edited or was not written by autotune, so it was not replaced. To get a new one, move it away and run `autotune report` on the folder"
            warn(Finding(Severity.WARNING, message, str(folder.path / name)))
    return written.get(PAGE)


def draw(trainings: Mapping[str, Training]) -> Figure:
    """Plot each labelled training's curves. If there is only one, also plot its AP50 and memory."""
    first, *others = trainings.values()
    memory = [(p.step, p.host_bytes / GIB) for p in first.curve if p.host_bytes and not others]
    figure, panels = style.figure_of("Trainings" if others else "Training", 4 if memory else 3, 3.8)
    accuracy, loss, learning_rate = panels[:3]
    for index, (label, training) in enumerate(trainings.items()):
        colour, dashes = _STYLES[index % len(_STYLES)]
        # As a float, None becomes NaN, which leaves a gap in the plot.
        steps = [point.step for point in training.curve]
        losses = np.array([point.loss or None for point in training.curve], float)
        loss.plot(steps, losses, color=colour, ls=dashes)
        learning_rates = np.array([point.learning_rate for point in training.curve], float)
        learning_rate.plot(steps, learning_rates, color=colour, ls=dashes)
        steps, aps = [s.step for s in training.scores], [s.ap for s in training.scores]
        accuracy.plot(steps, aps, "o", ls=dashes, color=colour, ms=4, label=_escaped(label) or "AP")
        if not others:
            ap50s = np.array([score.ap50 for score in training.scores], float)
            accuracy.plot(steps, ap50s, "s--", color=style.SKY, ms=4, label="AP50")
        if training.best_step and training.best_ap is not None:
            best = training.best_step, training.best_ap
            accuracy.plot(*best, "*", ms=13, mfc="white", mec=style.BLACK, label="best step")
    if memory:
        panels[3].plot(*zip(*memory, strict=True), color=style.BLUE)
    last_step = max(training.steps or 1 for training in trainings.values())
    titles = ("Validation AP", "Training loss", "Learning rate", "Host memory (GiB)")
    for axes, title in zip(panels, titles, strict=False):
        axes.set(xlabel="Step", ylabel=title, xlim=(0, 1.05 * last_step))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if axes is not loss:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    lowest, highest = loss.dataLim.intervaly
    if 0 < _LOG_SCALE_RATIO * lowest < highest:
        style.logarithmic(loss, "y")
    if not any(training.scores for training in trainings.values()):
        accuracy.set(xticks=[], yticks=[])
        accuracy.annotate("Nothing was scored", (0.5, 0.5), xycoords="axes fraction", ha="center")
    return figure


def _escaped(label: str) -> str:
    """Escape a label, since a legend reads `$` as mathematics and omits labels that start with `_`."""
    escaped = printable(label).replace("$", r"\$")
    return f" {escaped}" if label.startswith("_") else escaped
