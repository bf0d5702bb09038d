"""Reads a study file, which holds a search's options as TOML. Each error names its line."""

import contextlib
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.spelling import Origin
from autotune.options import settings, values
from autotune.options.table import LIMITS, OPTIONS, SPACE, Settings
from autotune.pipeline import encoding
from autotune.pipeline.conformance import did_you_mean
from autotune.store.formats import refuse_if_newer

FORMAT = 1

_MAX_BYTES = 64 * 1024
_TABLES = (LIMITS, SPACE)
_BACKSLASH_FIX = "Between double quotes a backslash begins an escape. Write a path with forward slashes, or in single quotes"

_Key = tuple[str, ...]  # the names of the tables around a key, and then the key's name


def read_study(path: Path) -> Settings:
    """Parse a study file. Paths are relative to the file, and `name` defaults to the file's stem."""
    try:
        return _read(encoding.read_text(path, _MAX_BYTES).text, path)
    except RecursionError:
        raise InputError.of(
            "its lists or tables are nested too deeply. No option takes more than a list of values",
            path,
        ) from None


def _read(text: str, path: Path) -> Settings:
    try:
        document = tomllib.loads(text)
    except ValueError as error:  # a number with thousands of digits is not a TOMLDecodeError
        raise _syntax_error(str(error), text, path) from None
    refuse_if_newer(document.pop("format", FORMAT), FORMAT, path)

    written: dict[str, Any] = {"name": re.sub(r"^\W|[^\w.-]", "_", path.stem)}
    origins: dict[str, Origin] = {}
    errors: list[Finding] = []
    lines = _key_lines(text)
    for key, value in _entries(document):
        name = ".".join(key[1:]) or key[0]
        if problems := list(_problems(key, value)):
            errors += (Finding(Severity.ERROR, why, str(path), lines[at]) for at, why in problems)
        else:
            is_path = name in OPTIONS and OPTIONS[name].is_path
            written[name] = _with_slashes(value, path.parent) if is_path else value
            origins[name] = Origin(name, str(path), lines[key])
    try:
        options = settings.parsed(settings.with_absolute_paths(written, path.parent), origins)
    except InputError as error:
        errors += error.findings
    if errors:
        raise InputError(sorted(errors, key=lambda finding: finding.line or 0))
    return options


def _syntax_error(message: str, text: str, path: Path) -> InputError:
    """Add the likeliest fix to a message from tomllib."""
    place = re.search(r"at line (\d+), column (\d+)", message)
    line = int(place[1]) if place else None
    line_text = text.split("\n")[line - 1] if line else ""
    character = line_text[int(place[2]) - 1 :][:1] if place else ""
    if "\\" in line_text:
        fix = _BACKSLASH_FIX
    elif line_text.startswith("```"):
        fix = "Remove the ``` lines, which were copied from a Markdown page"
    elif character.isascii():
        fix = 'Text, durations and sizes need quotes, as in budget = "20m"'
    else:
        fix = f"There is a {unicodedata.name(character, 'non-ASCII character').lower()} there. Type it again in plain ASCII"
    return InputError.of(f"this is not TOML: {message}. {fix}", path, line)


def _entries(table: dict[str, Any], outer: _Key = ()) -> Iterator[tuple[_Key, Any]]:
    """Yield each key with its value. TOML reads a path such as model.ssd.loss as nested tables."""
    for name, value in table.items():
        key = (*outer, name)
        is_table = name in _TABLES if not outer else key[0] == SPACE and key[1] not in OPTIONS
        if is_table and isinstance(value, dict) and (value or not outer):
            yield from _entries(value, key)
        else:
            yield key, value


def _problems(key: _Key, value: Any) -> Iterator[tuple[_Key, str]]:
    """Yield the mistakes that only a study file can have, such as a key in the wrong table."""
    name = ".".join(key[1:]) or key[0]
    if key[0] == name and name in _TABLES:
        yield key, f"`{name}` is a table. Write [{name}], with its keys on the lines below"
    elif name == "knob":
        yield key, f"knobs and fields belong under [{SPACE}], each as a key of its own"
    elif name not in OPTIONS:
        knob_problem = settings.knob_name_problem(name)
        suggestion = did_you_mean(name, [*OPTIONS, *_TABLES, *settings.knob_names()])
        if key[0] != SPACE and (not knob_problem or name in ("model", "train_config")):
            yield key, f"`{name}` belongs under [{SPACE}]"
        elif knob_problem:
            is_misspelt = suggestion or key[0] != SPACE
            yield key, f"there is no key `{name}`.{suggestion}" if is_misspelt else knob_problem
    elif (key[0] if key[1:] else None) != (table := OPTIONS[name].table):
        yield key, f"`{name}` belongs {f'under [{table}]' if table else 'above the first table'}"
    elif name == "augmentation_sets" and isinstance(value, dict):
        for label, members in value.items():
            if label in OPTIONS:
                yield from _problems((name, label), members)
            elif problem := _parse_error(values.names, members):
                yield (name, label), f"{label}: {problem}"
    elif OPTIONS[name].is_path:
        yield from ((key, f"{name}: {problem}") for problem in _path_problems(name, value))


def _path_problems(name: str, value: Any) -> Iterator[str]:
    if name == "pipeline" and isinstance(value, list):
        yield "a study tunes one config, and this is a list. Write a study file for each config, or name the config on the command line"
    elif problem := _parse_error(OPTIONS[name].read, value):
        yield problem
    else:
        for path in values.texts(value):
            if re.search(r"[\0-\x1f]", path):
                yield f"{path!r} holds a control character. {_BACKSLASH_FIX}"
            elif re.match(r"[A-Za-z]:[\\/]|\\\\", path):
                yield f"{path} is a Windows path, and this is not Windows. Write the path that the file has here, or one relative to the study file"


def _parse_error(read: Any, value: Any) -> str | None:
    try:
        read(value)
    except ValueError as error:
        return str(error)
    return None


def _with_slashes(value: Any, folder: Path) -> Any:
    """Turn the backslashes of a relative path from Windows into slashes."""
    if isinstance(value, list):
        return [_with_slashes(item, folder) for item in value]
    return value if os.path.lexists(folder / value) else value.replace("\\", "/")


def _key_lines(text: str) -> dict[_Key, int]:
    """Return the line of each key. tomllib keeps no positions, so each statement is parsed alone."""
    found: dict[_Key, int] = {}

    def record(table: dict[str, Any], outer: _Key, line: int) -> None:
        for name, value in table.items():
            found.setdefault((*outer, name), line)
            if isinstance(value, dict):
                record(value, (*outer, name), line)

    header, statement, first_line = "", "", 1
    for number, line in enumerate(text.split("\n"), 1):
        statement += line + "\n"
        if statement.lstrip().startswith("["):
            header, statement = statement, ""
        with contextlib.suppress(tomllib.TOMLDecodeError):  # the value continues on the next line
            record(tomllib.loads(header + statement), (), first_line)
            statement, first_line = "", number + 1
    return found
