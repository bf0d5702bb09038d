"""Read a setting's value, as a flag's text or as a study file or a program gives it.

Each function raises ValueError, with the cure.
"""

import math
import os
import re
from collections.abc import Callable, Sequence

from autotune.core import units
from autotune.space.bounds import Range

MOST_SEED = 2**31 - 2
MOST_STEPS = 2_000_000_000


def duration(value: object) -> float:
    return units.parse_duration(str(value))


def size(value: object) -> int | units.Share:
    return units.parse_size(str(value))


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        several = isinstance(value, list | tuple | dict)
        cure = "Give one value, in quotes" if several else "Put it in quotes"
        raise ValueError(f"{value!r} is not text. {cure}")
    return str(value)


def texts(value: object) -> tuple[str, ...]:
    return tuple(map(text, value)) if isinstance(value, list | tuple) else (text(value),)


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is neither true nor false. Write one, without quotes")
    return value


def whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"{value!r} is not a whole number from {low} to {high}")
        return value

    return read


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        return str(value)

    return read


def name(value: object) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text(value)):
        raise ValueError(f"{value!r} is no name for a folder. Use letters, digits, _ . and -")
    return str(value)


def range_text(value: object) -> str:
    """A pair is written as on the command line."""
    pair = isinstance(value, list | tuple) and len(value) == 2
    return ":".join(map(str, value)) if pair and isinstance(value, Sequence) else str(value)


def knob_range(value: object, number: Callable[[str], float]) -> Range:
    """`8` pins a knob; `4:32`, `[4, 32]`, `4:` and `:32` bound it."""
    low, colon, high = range_text(value).partition(":")
    try:
        ends = [number(end) if end.strip() else None for end in (low, high if colon else low)]
    except ValueError:
        ends = [None, None]
    given = [end for end in ends if end is not None]
    if not given or not all(0 < end < math.inf for end in given) or given != sorted(given):
        kind = "whole number" if number is int else "number"
        raise ValueError(
            f"{value!r} is neither a positive {kind} nor a range of them, written LOW:HIGH"
        )
    return Range(ends[0] or 0.0, ends[1] or math.inf)


def whole_range(value: object) -> Range:
    return knob_range(value, int)


def real_range(value: object) -> Range:
    return knob_range(value, float)


def resolution(value: object) -> tuple[Range, int | None]:
    """The heights, and the width where `HEIGHTxWIDTH` pins that too."""
    if isinstance(value, list | tuple):
        raise ValueError(
            f'{value!r} could be a range of heights or one size. Write "LOW:HIGH" or "HEIGHTxWIDTH"'
        )
    if both := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", str(value)):
        return Range(int(both[1]), int(both[1])), int(both[2])
    return whole_range(value), None


def names(value: object) -> tuple[str, ...]:
    joined = ",".join(texts(value))
    return () if joined.strip() == "none" else tuple(re.findall(r"[^,+\s]+", joined))


def named_sets(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, dict):
        raise ValueError(f"{value!r} is not a table of names, each with a list of augmentations")
    return tuple((str(key), names(members)) for key, members in value.items())
