"""Splits protobuf text format into tokens, at the same places as protobuf's own tokenizer."""

import re
from dataclasses import dataclass
from enum import Enum, auto

CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"

_TOKEN = re.compile(
    rf"""
    (?P<SKIP> \s+ | \#[^\n]* )
    | (?P<STRING> "(?:[^"\n\\]++|\\.)*+" | '(?:[^'\n\\]++|\\.)*+' )
    | (?P<BAD_STRING> r?["'{CURLY_QUOTES}][^"'{CURLY_QUOTES}\n{{}}]*+["'{CURLY_QUOTES}]? )
    | (?P<WORD> [a-zA-Z_][0-9a-zA-Z_+-]*+ | (?:[0-9+-]|\.[0-9])[0-9a-zA-Z_.+-]*+ )
    | (?P<C_COMMENT> //[^\n]* | /\*(?s:.*?)(?:\*/|\Z) )
    | (?P<MARK> . )
    """,
    re.VERBOSE,
)


class Kind(Enum):
    """Classifies a token. BAD_STRING and C_COMMENT are mistakes, and MARK is punctuation."""

    WORD = auto()
    STRING = auto()
    BAD_STRING = auto()
    C_COMMENT = auto()
    MARK = auto()
    END = auto()


@dataclass(frozen=True, slots=True)
class Token:
    """Holds a token's text and its character offset."""

    kind: Kind
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokenize(text: str) -> list[Token]:
    """Return the tokens, then END. Whitespace and # comments are dropped, but not // or /* ones."""
    tokens = [
        Token(Kind[found.lastgroup or ""], found[0], found.start())
        for found in _TOKEN.finditer(text)
        if found.lastgroup != "SKIP"
    ]
    return [*tokens, Token(Kind.END, "", len(text))]


def comments(text: str) -> list[str]:
    return [found[0].rstrip("\r") for found in _TOKEN.finditer(text) if found[0].startswith("#")]


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def indentation(text: str, offset: int) -> str:
    """Return the leading whitespace of the line that contains `offset`."""
    head = text[line_start(text, offset) : offset]
    return head[: len(head) - len(head.lstrip())]


def starts_line(text: str, offset: int) -> bool:
    return not text[line_start(text, offset) : offset].strip()
