"""A training in words, and its folder's report."""

import math
from collections.abc import Callable, Iterator, Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from autotune.core.finding import Finding, Severity
from autotune.core.text import printable
from autotune.core.training import INTERRUPTED, UNFINISHED, Training
from autotune.core.trial import Outcome
from autotune.core.units import GIB, format_size
from autotune.report import pages, style
from autotune.store.model_folder import CURVES, PAGE, ModelFolder

COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.VERMILION, style.PURPLE, style.SKY)
_WIDE_RANGE = 10
_DASHES = ("-", "--", ":", "-.")


def verdict_lines(training: Training) -> Iterator[str]:
    step = f"step {training.steps or 0:,}"
    if training.outcome == Outcome.OK:
        peak = training.peak_host_bytes
        ending = (
            f"Stopped on a plateau at {step}" if training.stopped_early else f"Trained to {step}"
        )
        memory = f", with a peak of {format_size(peak)}" if peak else ""
        yield f"{ending}{memory}. The checkpoint is {training.checkpoint}"
        if training.ap is None:
            yield "There is no held-out AP: the config has no usable evaluation input."
        else:
            yield f"Held-out AP {training.ap:.3f}, AP50 {training.ap50:.3f}."
    else:
        yield from _stop_lines(training)
    if training.best_ap is not None:
        yield f"The best AP is {training.best_ap:.3f}, at step {training.best_step:,}. It is kept as {training.best_checkpoint}"


def _stop_lines(training: Training) -> Iterator[str]:
    if training.outcome == UNFINISHED:
        yield "The training is still running, or was killed."
    else:
        reason = f": {training.reason.rstrip('.')}." if training.reason else "."
        yield f"The training stopped as {training.outcome}{reason}"
    if training.checkpoint:
        of_step = f", of step {training.checkpoint_step:,}," if training.checkpoint_step else ""
        yield f"The last good checkpoint{of_step} is {training.checkpoint}"
    else:
        yield "No checkpoint was saved."
    if training.outcome in (Outcome.HOST_OOM, Outcome.GPU_OOM, Outcome.DIVERGED):
        yield "`autotune search` finds a config that fits and is stable."
    elif training.checkpoint and training.outcome in (INTERRUPTED, UNFINISHED):
        yield "The same command resumes it."


def training_lines(training: Training) -> Iterator[str]:
    yield from verdict_lines(training)
    if training.report:
        yield f"The report is {training.report}"
    if training.next_command:
        yield f"Next:\n  {training.next_command}"


def write_report(
    folder: ModelFolder, training: Training, warn: Callable[[Finding], None]
) -> str | None:
    """Returns the page's path, or None where a file of the user's has its name."""
    picture = style.png(draw({"": training}))
    page = pages.render(
        "training.html",
        training=training,
        name=folder.path.name,
        verdict=list(verdict_lines(training)),
        picture=picture,
        config=folder.as_trained.read_text("utf-8") if folder.as_trained.exists() else "",
    )
    written = {}
    for name, content in ((CURVES, picture), (PAGE, page)):
        if folder.outputs.may_write(name):
            written[name] = str(folder.outputs.write(name, content))
        else:
            message = "this is not as `train` wrote it, so it is left alone. Move it, and run `autotune report` on the folder"
            warn(Finding(Severity.WARNING, message, str(folder.path / name)))
    return written.get(PAGE)


def _literal(label: str) -> str:
    """A legend would read `$` as mathematics, and leave out a label that starts with `_`."""
    return " " * label.startswith("_") + printable(label).replace("$", r"\$")


def draw(trainings: Mapping[str, Training]) -> Figure:
    """The curves of one training, or of several by their labels."""
    alone = len(trainings) == 1
    figure, panels = style.figure_of("Training" if alone else "Trainings", 4 if alone else 3, 3.8)
    accuracy, loss, rate = panels[:3]
    for index, (label, training) in enumerate(trainings.items()):
        colour, dashes = (
            COLOURS[index % len(COLOURS)],
            _DASHES[index // len(COLOURS) % len(_DASHES)],
        )
        curve, steps = training.curve, [point.step for point in training.curve]
        losses = [point.loss or math.nan for point in curve]
        loss.plot(steps, losses, color=colour, linestyle=dashes, linewidth=1.2)
        rate.plot(steps, [point.learning_rate for point in curve], color=colour, linestyle=dashes)
        scored = [score.step for score in training.scores]
        aps = [score.ap for score in training.scores]
        accuracy.plot(
            scored, aps, "o", ls=dashes, color=colour, ms=4, label=_literal(label) or "AP"
        )
        if alone:
            aps = [score.ap50 for score in training.scores]
            accuracy.plot(scored, aps, "s--", color=style.SKY, markersize=4, label="AP50")
            memory = [(point.host_bytes or math.nan) / GIB for point in curve]
            panels[3].plot(steps, memory, color=colour)
        if training.best_step and training.best_ap is not None:
            accuracy.scatter(
                training.best_step,
                training.best_ap,
                s=170,
                marker="*",
                color=style.ORANGE if alone else "white",
                edgecolor=style.BLACK,
                zorder=3,
                label="best checkpoint",
            )
    last_step = max(training.steps or 1 for training in trainings.values())
    titles = ("Held-out AP", "Training loss", "Learning rate", "Host memory (GiB)")
    for axes, title in zip(panels, titles, strict=False):
        axes.set(xlabel="Step", ylabel=title, xlim=(0, 1.05 * last_step))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if axes is not loss:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    lowest, highest = loss.dataLim.intervaly
    if 0 < _WIDE_RANGE * lowest < highest:
        style.logarithmic(loss, "y")
    if not any(training.scores for training in trainings.values()):
        style.say_empty(accuracy, "Nothing was scored")
    return figure
