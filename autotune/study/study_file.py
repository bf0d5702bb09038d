"""Read a study file: TOML, in which every fault is reported with its line."""

import contextlib
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.pipeline import encoding
from autotune.pipeline.conformance import did_you_mean
from autotune.store.formats import refuse_if_newer
from autotune.study import settings, values
from autotune.study.settings import LIMITS, SETTINGS, SPACE, Settings

FORMAT = 1

_MAX_BYTES = 64 * 1024
_TABLES = (LIMITS, SPACE)

_Key = tuple[str, ...]


def read_study(path: Path) -> Settings:
    """Its paths are relative to the file, and its name is the file's unless it gives one."""
    text = encoding.read_text(path, _MAX_BYTES).text
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _not_toml(str(error), text, path) from None
    refuse_if_newer(document.pop("format", FORMAT), FORMAT, path)

    found: Settings = {"name": re.sub(r"^\W|[^\w.-]", "_", path.stem)}
    faults: list[tuple[_Key, str]] = []
    for key, value in _entries(document):
        faults += _faults(key, value)
        found[key[-1]] = value
    if not faults and (clash := settings.contradiction(found, str)):
        faults.append((_home(clash[0]), clash[1]))
    if faults:
        raise InputError(
            Finding(Severity.ERROR, message, str(path), _line(text, key)) for key, message in faults
        )
    return settings.anchored(found, path.parent)


def _not_toml(said: str, text: str, path: Path) -> InputError:
    place = re.search(r"at line (\d+), column (\d+)", said)
    line = int(place[1]) if place else None
    met = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    cure = (
        'Text, durations and sizes need quotes, as in budget = "20m"'
        if met.isascii()
        else f"There is a {unicodedata.name(met, 'foreign character').lower()} there. Type it again in plain ASCII"
    )
    return InputError.of(f"this is not TOML: {said}. {cure}", path, line)


def _entries(document: dict[str, Any]) -> Iterator[tuple[_Key, Any]]:
    for name, value in document.items():
        if name in _TABLES and isinstance(value, dict):
            yield from (((name, inner), item) for inner, item in value.items())
        else:
            yield (name,), value


def _home(name: str) -> _Key:
    table = SETTINGS[name].table
    return (table, name) if table else (name,)


def _faults(key: _Key, value: Any) -> Iterator[tuple[_Key, str]]:
    name = key[-1]
    if key in [(table,) for table in _TABLES]:
        yield key, f"`{name}` is a table. Write [{name}], with its keys on the lines below"
    elif name not in SETTINGS:
        yield key, f"there is no key `{name}`.{did_you_mean(name, [*SETTINGS, *_TABLES])}"
    elif key != _home(name):
        table = SETTINGS[name].table
        yield key, f"`{name}` belongs {f'under [{table}]' if table else 'above the first table'}"
    elif name == "augmentation_sets" and isinstance(value, dict):
        for own, members in value.items():
            if own in SETTINGS:
                yield from _faults((name, own), members)
            elif fault := _refusal(values.names, members):
                yield (name, own), f"{own}: {fault}"
    elif fault := _refusal(SETTINGS[name].read, value):
        yield key, f"{name}: {fault}"


def _refusal(read: Any, value: Any) -> str | None:
    try:
        read(value)
    except ValueError as error:
        return str(error)
    return None


def _line(text: str, key: _Key) -> int | None:
    """tomllib keeps no positions, so this finds how many lines it takes for the key to appear."""
    lines, begun = text.split("\n"), 1
    for count in range(1, len(lines) + 1):
        with contextlib.suppress(tomllib.TOMLDecodeError):  # inside a value of several lines
            table = tomllib.loads("\n".join(lines[:count]) + "\n")
            for name in key[:-1]:
                table = table.get(name, {})
            if key[-1] in table:
                return begun
            begun = count + 1
    return None
