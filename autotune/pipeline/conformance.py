"""Checks a syntax tree against the protobuf schema, and explains each mismatch."""

import difflib
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor import FieldDescriptor

from autotune.pipeline.syntax import Block, Field, Problem, Scalar, Tree, parse
from autotune.pipeline.tokens import Kind

_INTEGERS = {  # whether each type is signed, and whether it has 64 bits
    FieldDescriptor.CPPTYPE_INT32: (True, False),
    FieldDescriptor.CPPTYPE_INT64: (True, True),
    FieldDescriptor.CPPTYPE_UINT32: (False, False),
    FieldDescriptor.CPPTYPE_UINT64: (False, True),
}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice, or "" if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean `{by_lower_case[close[0]]}`?" if close else ""


def problems(tree: Tree, root: Any) -> Iterator[Problem]:
    """Yield each unknown field or invalid value. `root` is the top message's descriptor."""

    def within(block: Block, descriptor: Any, block_name: str) -> Iterator[Problem]:
        for field in block.fields:
            known = descriptor.fields_by_name.get(field.name)
            if known is None:
                home = _where_field_belongs(field.name, root)
                # After a stray brace every field looks misplaced, so only the brace is reported.
                if tree.balanced or home is None:
                    yield Problem(field.start, _unknown_field(field, descriptor, block_name, home))
            elif field.is_list and not known.is_repeated:
                message = f"`{field.name}` takes one value, not a list. Remove the [ ]"
                yield Problem(field.start, message)
            else:
                for value in field.values:
                    if isinstance(value, Block) and known.message_type:
                        yield from within(value, known.message_type, f"`{field.name}`")
                    elif wrong := _wrong_value(value, known):
                        yield Problem(value.start, wrong)

    return within(tree.root, root, "the top level")


def valid_part(text: str, root: Any) -> str:
    """Return a text with only the fields that the schema accepts, each on its original line."""
    parts: list[str] = []
    position = 0

    def write(words: str, offset: int) -> None:
        nonlocal position
        parts.extend(("\n" * text.count("\n", position, offset), words, " "))
        position = max(position, offset)

    def within(block: Block, descriptor: Any) -> None:
        for field in block.fields:
            known = descriptor.fields_by_name.get(field.name)
            for value in field.values if known else ():
                if isinstance(value, Block) and known.message_type:
                    write(f"{field.name} {{", value.start)
                    within(value, known.message_type)
                    write("}", value.end)
                elif isinstance(value, Scalar) and not _wrong_value(value, known):
                    value_text = " ".join(token.text for token in value.tokens)
                    write(f"{field.name}: {value_text}", value.start)

    with warnings.catch_warnings(action="ignore"):
        within(parse(text).root, root)
    return "".join(parts)


def _where_field_belongs(name: str, root: Any) -> str | None:
    """Return the outermost place that has a field of this name, as in "in `model.ssd`", or None."""
    waiting, seen = deque([(root, "")]), set()
    while waiting:
        descriptor, path = waiting.popleft()
        if name in descriptor.fields_by_name:
            return f"in `{path[1:]}`" if path else "at the top level"
        seen.add(descriptor.full_name)
        waiting += [
            (field.message_type, f"{path}.{field.name}")
            for field in descriptor.fields
            if field.message_type and field.message_type.full_name not in seen
        ]
    return None


def _unknown_field(field: Field, descriptor: Any, block_name: str, home: str | None) -> str:
    advice = did_you_mean(field.name, descriptor.fields_by_name)
    if home:
        advice += f" A field of that name belongs {home}. Check the braces around it, or remove it."
    advice = (
        advice
        or " Remove it, or use --python to name a Python whose Object Detection API has this field."
    )
    return f"{block_name} has no field `{field.name[:80]}`.{advice}"


def _wrong_value(value: Scalar | Block, known: Any) -> str | None:
    name = known.name
    if isinstance(value, Block):
        return f"`{name}` takes a value, not a block. Write `{name}: ...`"
    if known.message_type:
        return f"`{name}` is a block, not a value. Write `{name} {{ ... }}`"
    first = value.tokens[0]
    if known.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        if first.kind is not Kind.STRING:
            return f'`{name}` takes text in quotes. Write `{name}: "{first.text[:80]}"`'
        return _wrong_string(value, known)
    try:
        if known.enum_type:
            names = list(known.enum_type.values_by_name)
            wanted = f"one of {', '.join(names)}"
            text_format.ParseEnum(known, first.text)
        elif known.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
            wanted = "true or false"
            text_format.ParseBool(first.text)
        elif known.cpp_type in _INTEGERS:
            signed, long = _INTEGERS[known.cpp_type]
            wanted = f"a whole number that fits {'' if signed else 'an unsigned '}{64 if long else 32} bits"
            text_format.ParseInteger(first.text, signed, long)
        else:
            wanted = "a number"
            text_format.ParseFloat(first.text)
    except ValueError:
        unquoted = ", without quotes" if first.kind is Kind.STRING else ""
        return f"`{name}` cannot be {first.text[:80]}. Write {wanted}{unquoted}"
    return None


def _wrong_string(value: Scalar, known: Any) -> str | None:
    try:
        raw = b"".join(text_encoding.CUnescape(token.text[1:-1]) for token in value.tokens)
        if known.type == FieldDescriptor.TYPE_STRING:
            raw.decode()
    except ValueError:
        return f"a backslash in `{known.name}` begins an escape that is not valid. Write paths with forward slashes"
    return None
