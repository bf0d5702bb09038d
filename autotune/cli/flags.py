"""Declares the flags that several commands share. `autotune.api` validates their values."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from autotune.core.spelling import flag_name
from autotune.options import values
from autotune.options.table import OPTIONS

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


class Choices(click.Choice):  # type: ignore[type-arg]  # generic only in later releases
    """Lists a flag's choices in `--help`, and leaves validating the value to `autotune.api`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


def passed_if_given(flag: str, **attributes: Any) -> Callable[[_Command], _Command]:
    """Declare a flag that is passed in the command's `**options`, but only if the user gave it."""

    def pass_on(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if value is not None and value is not False and value != ():
            context.params[str(parameter.name)] = value

    return click.option(flag, expose_value=False, callback=pass_on, **attributes)


def combined(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Return one decorator that declares all these flags, in this order."""
    return lambda command: functools.reduce(lambda made, add: add(made), decorators[::-1], command)


def from_table(*names: str) -> Callable[[_Command], _Command]:
    """Declare the flags of these entries in `options.table`."""
    return combined(*map(_table_flag, names))


def _table_flag(name: str) -> Callable[[_Command], _Command]:
    option = OPTIONS[name]
    if option.read is values.switch:
        kind: dict[str, Any] = {"is_flag": True}
    elif option.metavar.startswith("["):
        kind = {"type": Choices(option.metavar.strip("[]").split("|"))}
    else:
        kind = {"type": int if option.metavar == "N" else str, "metavar": option.metavar}
    repeatable = option.read in (values.texts, values.assignments)
    return passed_if_given(flag_name(name), help=option.help, multiple=repeatable, **kind)


as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document on standard output."
)
storage = click.option(
    "--storage",
    metavar="URL",
    help="If the search used a database with a password, give its URL again. autotune does not save the password.",
)
trainer_and_files = from_table(
    "python", "train_records", "eval_records", "label_map", "checkpoint", "no_checkpoint"
)
memory = from_table("host_memory", "gpu_memory", "cpu")
trained_model = combined(
    passed_if_given(
        "--checkpoint",
        metavar="PREFIX",
        help="The checkpoint to load, such as ckpt-3, or `latest`. [default: the checkpoint with the best validation AP in `autotune train`, or the latest if there is none]",
    ),
    passed_if_given(
        "--pipeline", metavar="PATH", help="The model's config, if the model folder has none."
    ),
    passed_if_given("--label-map", metavar="PATH", help="Use this label map."),
    from_table("python"),
    memory,
    as_json,
)
