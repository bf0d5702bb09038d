"""Parses and formats durations, sizes and numbers."""

import re
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}
_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}


@dataclass(frozen=True)
class Share:
    """Represents a size that is given as a fraction of the machine's total."""

    fraction: float


def parse_duration(text: str) -> float:
    """Return the seconds in `20m`, `1h30m` or `90 s`. A number without a unit is refused."""
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    typed = text.strip().lower()
    parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(
            f"{text!r} is not a duration with its unit; write one like 20m, 1h30m or 90s"
        )
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not seconds:
        raise ValueError(f"{text!r} is zero; write a duration like 20m")
    return seconds


def parse_size(text: str) -> int | Share:
    """Return the bytes in `6GiB`, `6G` (both binary) or `6GB` (decimal), or the share in `80%`."""
    found = re.fullmatch(rf"{_NUMBER}\s*([a-z]+|%)", text.strip().lower())
    if found and found[2] == "%" and 0 < float(found[1]) <= 100:
        return Share(float(found[1]) / 100)
    if found and (size := int(float(found[1]) * _BYTES.get(found[2], 0))):
        return size
    raise ValueError(f"{text!r} is not a size with its unit; write one like 6GiB, 512MiB or 80%")


def format_duration(seconds: float) -> str:
    if 0 < significant(seconds, 3) < 1:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 90:
        return f"{seconds:.2g} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def format_size(size: float) -> str:
    if size >= GIB:
        return f"{size / GIB:.2f} GiB"
    if size >= MIB:
        return f"{size / MIB:.0f} MiB"
    return f"{size / 1024:.0f} KiB" if size >= 1024 else f"{size:.0f} bytes"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 trial" or "2,000 trials"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def significant(value: float, digits: int = 2) -> float:
    """Round to a number of significant digits."""
    return float(f"{value:.{digits}g}")
