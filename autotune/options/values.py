"""Parses an option's value, whether it comes from a flag, a study file or a Python program.

Each function raises ValueError for a bad value, with a message that says how to fix it.
"""

import contextlib
import math
import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from autotune.core import units
from autotune.core.candidate import Size
from autotune.space.bounds import Range

if TYPE_CHECKING:
    from autotune.store.database import Address

_MAX_WHOLE_NUMBER = 2_000_000_000
_LIST_OR_RANGE = "a list written A,B or a range written LOW:HIGH"

_Scalar = bool | int | float | str
_Choice = TypeVar("_Choice", bound=str)


def as_json(value: object) -> Any:
    """Convert a Python argument to JSON's types, so that it can be parsed here and saved."""
    if hasattr(value, "tolist"):  # a number or an array from NumPy or pandas
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def duration(value: object) -> float:
    return units.parse_duration(str(value))


def size(value: object) -> int | units.Share:
    return units.parse_size(str(value))


def text(value: object) -> str:
    if not isinstance(value, str):
        fix = "Give one value, in quotes" if isinstance(value, list | dict) else "Put it in quotes"
        raise ValueError(f"{value!r} is not text. {fix}")
    return value


def path(value: object) -> str:
    return os.path.expanduser(text(value))


def texts(value: object) -> tuple[str, ...]:
    return tuple(map(text, value)) if isinstance(value, list) else (text(value),)


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is neither true nor false. Write one of them, without quotes")
    return value


def address(value: object) -> "Address":
    from autotune.store.database import Address  # slow to import, and most commands do not need it

    return Address.parse(text(value))


def folder_name(value: object) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text(value)):
        raise ValueError(f"{value!r} cannot be a folder's name. Use letters, digits, _ . and -")
    return str(value)


def number(low: int, high: int) -> Callable[[object], float]:
    """Return a parser for a number from `low` to `high`."""

    def read(value: object) -> float:
        if not isinstance(value, int | float) or not low <= value <= high:
            raise ValueError(f"{value!r} is not a number from {low:,} to {high:,}")
        return float(value)

    return read


def whole(low: int, high: int = _MAX_WHOLE_NUMBER) -> Callable[[object], int]:
    """Return a parser for a whole number from `low` to `high`."""

    def read(value: object) -> int:
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"{value!r} is not a whole number from {low:,} to {high:,}")
        return value

    return read


def one_of(*choices: _Choice) -> Callable[[object], _Choice]:
    """Return a parser for one of the choices."""

    def read(value: object) -> _Choice:
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        return choices[choices.index(value)]

    return read


def some_of(*choices: _Choice) -> Callable[[object], tuple[_Choice, ...]]:
    """Return a parser for a list of the choices, in upper or lower case."""
    read = one_of(*choices)
    return lambda value: tuple(dict.fromkeys(read(item.lower()) for item in _items(value)))


def flag_text(value: object) -> str:
    """Write a value as it would be typed after a flag. A pair of numbers becomes a range."""
    if not isinstance(value, list):
        return str(value).lower() if isinstance(value, bool) else str(value)
    items = list(map(flag_text, value))
    numeric = all(not item or type(_scalar(item)) in (int, float) for item in items)
    return (":" if numeric and len(items) == 2 else ",").join(items)


def _scalar(written: str) -> _Scalar:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(written)
    return {"true": True, "false": False}.get(written.lower(), written)


def _items(value: object) -> list[str]:
    """Split a list at its commas. A flag may have the brackets and quotes of a TOML list."""
    written = flag_text(value)
    if re.search(r"(?<![.\d])\d+,0\d", written):
        raise ValueError(
            f"{written!r} has a comma inside a number. Write decimals with a point, and thousands without a separator"
        )
    items = [item.strip(" \t'\"") for item in written.strip("[] \t").removesuffix(",").split(",")]
    return flag_text(items).split(",") if written.lstrip().startswith("[") else items


def knob_values(value: object) -> Range | tuple[_Scalar, ...]:
    """Parse the values that a knob or a config field may take.

    `8`, `4,8` and `[4, 8, 16]` give a tuple. `4:32`, `[4, 32]`, `4:` and `:32` give a range.
    """
    items = _items(value)
    if ":" not in "".join(items):
        listed = tuple(map(_scalar, items))
        finite = all(math.isfinite(item) for item in listed if isinstance(item, float))
        if all(items) and finite and not isinstance(value, Mapping):
            return listed
    elif len(items) == 1 and items[0].strip(": "):
        low, _, high = items[0].partition(":")
        with contextlib.suppress(ValueError):
            span = Range(float(low.strip() or "-inf"), float(high.strip() or "inf"))
            if span.low <= span.high and math.isfinite(span.clamp(0)):
                return span
        raise ValueError(
            f"{value!r} is read as a range LOW:HIGH, which needs numbers, with the lower first"
        )
    raise ValueError(f"{value!r} is not a value, {_LIST_OR_RANGE}")


def positive_numbers(value: object, integers: bool = False) -> Range:
    """Parse the values of a knob that is a positive number. A list becomes a `Range` too."""
    given = knob_values(value)
    items = filter(math.isfinite, (given.low, given.high)) if isinstance(given, Range) else given
    numbers: list[Any] = list(items)
    if any(isinstance(n, str | bool) or n <= 0 or (integers and n % 1) for n in numbers):
        kind = "whole number" if integers else "number"
        raise ValueError(f"{value!r} is not a positive {kind}, {_LIST_OR_RANGE}")
    return Range(max(given.low, 0.0), given.high) if isinstance(given, Range) else Range.of(numbers)


def positive_integers(value: object) -> Range:
    return positive_numbers(value, integers=True)


def resolution(value: object) -> Range | tuple[Size]:
    """Parse the heights to try, or one size written `HEIGHTxWIDTH`."""
    if len(items := _items(value)) > 1 and re.search("[xX\u00d7]", "".join(items)):
        raise ValueError(f"{value!r} lists several sizes. List only the heights, as in 320,480")
    if re.fullmatch(r"[\[(][^,]*,[^,]*", str(value).strip()):
        raise ValueError(
            f'{value!r} could be a range of heights or one size. Write "LOW:HIGH" or "HEIGHTxWIDTH", or "A,B" for two heights'
        )
    if sides := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", str(value)):
        return (Size(int(sides[1]), int(sides[2])),)
    return positive_integers(value)


def names(value: object) -> tuple[str, ...]:
    joined = ",".join(texts(value))
    return () if joined.strip() == "none" else tuple(re.findall(r"[^,+\s]+", joined))


def name_sets(value: object) -> tuple[tuple[str, ...], ...]:
    """Parse one list of names, or a list of such lists."""
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        return tuple(map(names, value))
    return (names(value),)


def named_sets(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r} is not a table that maps names to lists of augmentations")
    return tuple((str(key), names(members)) for key, members in value.items())


def assignments(value: object) -> dict[str, object]:
    """Parse `--knob`: a mapping from names to values, or texts of the form NAME=VALUES."""
    if isinstance(value, Mapping):
        return {str(key).strip(): item for key, item in value.items()}
    found: dict[str, object] = {}
    for written in texts(value):
        key, equals, given = (part.strip() for part in written.partition("="))
        if not key or not equals:
            raise ValueError(f"{written!r} is not NAME=VALUES, such as anchor_scale=2,3")
        if key in found:
            raise ValueError(f"`{key}` is given twice. Give it once, with its values as A,B")
        several_sets = key == "augmentations" and "," in given
        found[key] = [[item] for item in given.split(",")] if several_sets else given
    return found
