"""The options that commands share, and how their values are read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from autotune.study import values

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


class Checked(click.ParamType):  # type: ignore[type-arg]  # generic only in later releases
    """Text that a function can read. It is passed on as it was typed."""

    def __init__(self, name: str, read: Callable[[object], object]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            self._read(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return value


DURATION = Checked("duration", values.duration)
SIZE = Checked("size", values.size)
WHOLE_RANGE = Checked("n|low:high", values.whole_range)
REAL_RANGE = Checked("x|low:high", values.real_range)
RESOLUTION = Checked("h|hxw|low:high", values.resolution)
NAMES = Checked("names", values.names)


def unset_if_empty(_context: click.Context, _parameter: click.Parameter, value: Any) -> Any:
    """A setting that was not given is None, so that it cannot override a study file's."""
    return value or None


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document on standard output."
)

storage_option = click.option(
    "--storage", metavar="URL", help="A shared study's storage, if it needs a password."
)

source_options = _together(
    click.option(
        "--python",
        metavar="PATH",
        help="An interpreter that has the Object Detection API. [default: the active environment's if it has it, or else the built-in trainer]",
    ),
    click.option(
        "--train-records",
        metavar="PATH",
        multiple=True,
        callback=unset_if_empty,
        help="Train on these records, not the config's. A pattern, or repeated.",
    ),
    click.option(
        "--eval-records",
        metavar="PATH",
        multiple=True,
        callback=unset_if_empty,
        help="Evaluate on these records, not the config's.",
    ),
    click.option("--label-map", metavar="PATH", help="Use this label map; num_classes follows it."),
    click.option("--checkpoint", metavar="PREFIX", help="Fine-tune from this checkpoint."),
    click.option(
        "--no-checkpoint",
        callback=unset_if_empty,
        is_flag=True,
        help="Drop the config's checkpoint, and train from scratch.",
    ),
)

memory_options = _together(
    click.option(
        "--host-memory",
        type=SIZE,
        help="The limit, such as 6GiB or 80%. [default: what is available]",
    ),
    click.option("--gpu-memory", type=SIZE, help="The limit on each GPU. [default: what is free]"),
    click.option("--cpu", is_flag=True, callback=unset_if_empty, help="Leave the GPUs unused."),
)

knob_options = _together(
    click.option("--batch-size", type=WHOLE_RANGE, help="Pin or bound the batch size."),
    click.option(
        "--resolution",
        type=RESOLUTION,
        help="Pin or bound the input's height; the width follows it.",
    ),
    click.option("--learning-rate", type=REAL_RANGE, help="Pin or bound the peak learning rate."),
    click.option("--epsilon", type=REAL_RANGE, help="Pin or bound RMSProp's or Adam's epsilon."),
    click.option(
        "--augmentations",
        type=NAMES,
        help="Pin them: names joined by commas, `none`, or `keep` for the config's.",
    ),
    click.option("--allow-augmentations", type=NAMES, help="Bound them: use none but these."),
    click.option(
        "--optimizer",
        type=click.Choice(["rmsprop"]),
        help="Switch to RMSProp. [default: tune the config's optimizer]",
    ),
)
