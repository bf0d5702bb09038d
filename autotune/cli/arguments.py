"""The options that commands share, and how their values are read."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from autotune.core import units
from autotune.search.options import Range

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


class Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in later releases
    """A value that a function reads, or refuses with ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def parse_range(text: str, number: Callable[[str], float]) -> Range:
    """`8` pins a knob; `4:32`, `4:` and `:32` bound it."""
    low, colon, high = text.partition(":")
    try:
        ends = [number(end) if end.strip() else None for end in (low, high if colon else low)]
    except ValueError:
        ends = [None, None]
    given = [end for end in ends if end is not None]
    if not given or not all(0 < end < math.inf for end in given) or given != sorted(given):
        kind = "whole number" if number is int else "number"
        raise ValueError(
            f"{text!r} is neither a positive {kind} nor a range of them, written LOW:HIGH"
        )
    return Range(ends[0] or 0.0, ends[1] or math.inf)


def parse_resolution(text: str) -> tuple[Range, int | None]:
    """The heights, and the width where `HEIGHTxWIDTH` pins that too."""
    if both := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", text):
        return Range(int(both[1]), int(both[1])), int(both[2])
    return parse_range(text, int), None


def parse_names(text: str) -> tuple[str, ...]:
    return () if text.strip() == "none" else tuple(re.findall(r"[^,+\s]+", text))


DURATION = Parsed("duration", units.parse_duration)
SIZE = Parsed("size", units.parse_size)
WHOLE_RANGE = Parsed("n|low:high", lambda text: parse_range(text, int))
REAL_RANGE = Parsed("x|low:high", lambda text: parse_range(text, float))
RESOLUTION = Parsed("h|hxw|low:high", parse_resolution)
NAMES = Parsed("names", parse_names)


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document on standard output."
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
        help="Train on these records, not the config's. A pattern, or repeated.",
    ),
    click.option(
        "--eval-records",
        metavar="PATH",
        multiple=True,
        help="Evaluate on these records, not the config's.",
    ),
    click.option("--label-map", metavar="PATH", help="Use this label map; num_classes follows it."),
    click.option("--checkpoint", metavar="PREFIX", help="Fine-tune from this checkpoint."),
    click.option(
        "--no-checkpoint",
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
    click.option("--cpu", is_flag=True, help="Leave the GPUs unused."),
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
