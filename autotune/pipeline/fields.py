"""Reads and sets a config's numbers, booleans and enums by dotted name.

An example is `train_config.batch_size`. An index follows a repeated field, and an augmentation's
name may replace its index.
"""

import re
from typing import Any

from autotune.pipeline import family
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document, FieldPath, Symbol, Value, blocks_in, field_name

_MAX_SUGGESTED = 3


class NoSuchField(ValueError):
    """Reports a dotted name that leads to no usable field, and suggests a fix."""


def is_path(name: str) -> bool:
    return "." in name


def find(config: Document, name: str) -> tuple[FieldPath, type | tuple[str, ...]]:
    """Return a field's path, and its Python type or the names of its enum values."""
    steps = re.findall(r"[^.\[\]\s]+", name)
    path: FieldPath = ()
    field = None
    while steps:
        block, step = config.get(path), steps.pop(0)
        if not hasattr(block, "DESCRIPTOR"):
            raise NoSuchField(f"`{path[-1]}` is a value, and has no `{step}`. End the path there")
        known = block.DESCRIPTOR.fields_by_name
        if step not in known:
            fix = did_you_mean(step, known) or _same_ending(config, name)
            where = f"`{dotted(path)}`" if path else "a config"
            raise NoSuchField(f"{where} has no field `{step}`.{fix}")
        field, path = known[step], (*path, step)
        chosen = field.containing_oneof and block.WhichOneof(field.containing_oneof.name)
        if field.containing_oneof and field.message_type and chosen != step:
            has = f"`{chosen}` in place of" if chosen else "no"
            raise NoSuchField(f"this config has {has} `{step}`. Name a block that the config has")
        if field.is_repeated:
            path = (*path, _index(config, path, steps))
    if field and field.enum_type:
        return path, tuple(field.enum_type.values_by_name)
    if not isinstance(value := config.get(path), bool | int | float):
        inside = _suggested(_written(value, path)) if hasattr(value, "DESCRIPTOR") else ""
        raise NoSuchField(f"this is a block or text. Name a number, a boolean or an enum.{inside}")
    return path, type(value)


def _index(config: Document, path: FieldPath, steps: list[str]) -> int:
    """Return the list index that `steps[0]` gives. Pop that step if it is a number, not a name."""
    count, is_map = len(config.get(path)), hasattr(config.get(path), "keys")
    if path == family.AUGMENTATIONS and steps and not steps[0].isdecimal():
        names = family.augmentation_names(config)
        if steps[0] not in names:
            fix = did_you_mean(steps[0], names) or " Add it to the config first"
            raise NoSuchField(f"this config has no augmentation `{steps[0]}`.{fix}")
        return names.index(steps[0])
    if not steps or not steps[0].isdecimal() or int(steps[0]) >= count or is_map:
        fix = f"Follow it with an index from 0 to {count - 1}" if count else "Add a value first"
        raise NoSuchField(f"`{path[-1]}` is a list, and this config gives it {count} values. {fix}")
    return int(steps.pop(0))


def dotted(path: FieldPath) -> str:
    """Return a path's dotted name. An augmentation's index is left out, because it can change."""
    if path[:2] == family.AUGMENTATIONS:
        path = (*path[:2], *path[3:])
    return ".".join(map(str, path))


def _written(block: Any, path: FieldPath) -> list[str]:
    """Return the dotted name of every scalar that is set inside a block."""
    return [
        dotted((*inner_path, field.name))
        for inner_path, inner in blocks_in(block, path)
        for field, _ in inner.ListFields()
        if not field.message_type
    ]


def _suggested(names: list[str]) -> str:
    shown = " or ".join(f"`{name}`" for name in names[:_MAX_SUGGESTED])
    return f" Did you mean {shown}?" if names else ""


def _same_ending(config: Document, name: str) -> str:
    """Suggest the config's fields whose names share the longest ending with `name`."""
    written, steps = _written(config.message, ()), name.split(".")
    for start in range(len(steps)):
        ending = "." + ".".join(steps[start:])
        if similar := [field for field in written if f".{field}".endswith(ending)]:
            return _suggested(similar)
    return " Give the whole path, from `model` or `train_config` down"


def value_of(config: Document, name: str) -> Value | None:
    """Return a field's value (the name, for an enum), or None if there is no such field."""
    try:
        path, kind = find(config, name)
    except NoSuchField:
        return None
    value: Value = config.get(path)
    if isinstance(kind, tuple):
        block = config.get(path[:-1] if isinstance(path[-1], str) else path[:-2])
        enum = block.DESCRIPTOR.fields_by_name[field_name(path)].enum_type
        return str(enum.values_by_number[value].name)
    return value


def with_value(config: Document, name: str, value: Value) -> Document:
    """Set a field, unless its block is gone, as it is when an augmentation was dropped."""
    if value_of(config, name) in (None, value):
        return config
    return config.set(find(config, name)[0], Symbol(value) if isinstance(value, str) else value)
