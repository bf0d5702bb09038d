"""Parses protobuf text format into a tree that records the position of every field and value.

The parser needs no schema. It continues after an error, so that all errors are reported at once.
"""

from dataclasses import dataclass

from autotune.pipeline.tokens import CURLY_QUOTES, Kind, Token, indentation, starts_line, tokenize

MAX_DEPTH = 64  # the model zoo's deepest config nests 9 blocks
MAX_PROBLEMS = 50

_CLOSERS = {"{": "}", "<": ">"}


@dataclass(frozen=True)
class Problem:
    """Describes an error at a character offset in the text."""

    offset: int
    message: str


@dataclass(frozen=True)
class Scalar:
    """Holds one word or number, or several adjacent strings that protobuf joins."""

    tokens: tuple[Token, ...]

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end


@dataclass(frozen=True)
class Block:
    """Holds the fields between two braces. Its span includes both braces."""

    fields: tuple["Field", ...]
    start: int
    end: int


@dataclass(frozen=True)
class Field:
    """Holds a name and its values. Its span includes a trailing comma or semicolon."""

    name: str
    values: tuple[Scalar | Block, ...]
    is_list: bool
    start: int
    end: int


@dataclass(frozen=True)
class Tree:
    """Holds the result of parsing. `balanced` is false if a brace is missing or extra."""

    root: Block
    problems: tuple[Problem, ...]
    balanced: bool


class _GiveUp(Exception):
    """Stops the parser when there are too many errors, or the blocks nest too deeply."""


def parse(text: str) -> Tree:
    """Parse a text. Errors are returned in the tree, and never raised."""
    parser = _Parser(text)
    try:
        fields = parser.fields(closer="", depth=0)
    except _GiveUp:
        fields = ()
    return Tree(Block(fields, 0, len(text)), tuple(parser.problems), parser.balanced)


class _Parser:
    """Parses by recursive descent, collecting errors in `problems`."""

    def __init__(self, text: str) -> None:
        self._text = text
        tokens = tokenize(text)
        self._tokens = [token for token in tokens if token.kind is not Kind.C_COMMENT]
        self._position = 0
        self._blocks: list[tuple[Token, Block]] = []
        self.balanced = True
        self.problems = [
            Problem(token.start, f"comments start with #, not {token.text[:2]}. Write # instead")
            for token in tokens
            if token.kind is Kind.C_COMMENT
        ][:MAX_PROBLEMS]

    @property
    def _next(self) -> Token:
        return self._tokens[self._position]

    def _take(self) -> Token:
        token = self._next
        if token.kind is not Kind.END:
            self._position += 1
        return token

    def _accept(self, *marks: str) -> bool:
        """Take the next token if it is one of `marks`, and tell whether it was."""
        if found := self._next.text in marks:
            self._take()
        return found

    def _report(self, offset: int, message: str) -> None:
        if len(self.problems) >= MAX_PROBLEMS:
            raise _GiveUp
        self.problems.append(Problem(offset, message))

    def _skip_line(self) -> None:
        """Skip to the next line or brace, so that one mistake gives one error."""
        line_end = self._text.find("\n", self._take().end)
        while self._next.text not in ("", "{", "}") and not 0 <= line_end < self._next.start:
            self._take()

    def fields(self, closer: str, depth: int) -> tuple[Field, ...]:
        fields = []
        while self._next.text not in (closer, ""):
            token = self._next
            if token.kind is Kind.WORD and token.text[0].isdigit():
                message = f"expected a field name, not the number {_shown(token)}. Write numbers without commas or spaces, and put lists in [ ]"
                self._report(token.start, message)
                self._skip_line()
            elif token.kind is Kind.WORD:
                if field := self._field(depth):
                    fields.append(field)
            elif token.text == "{":
                self._report(token.start, "this brace opens a block that has no field name")
                self._block(token, depth)
            elif token.text == "}":
                self.balanced = False
                message = "this brace } closes nothing. Remove it, or look for an earlier } that closes a block too soon"
                self._report(token.start, message)
                self._take()
            else:
                message = f"expected a field name, not {_shown(token)}. Remove it"
                self._report(token.start, message)
                self._skip_line()
        return tuple(fields)

    def _field(self, depth: int) -> Field | None:
        name = self._take()
        colon = self._accept(":")
        if self._next.text == "=":
            message = f"a field takes a colon, not an equals sign. Write `{name.text}: ...`"
            self._report(name.start, message)
            colon = self._accept("=")
        is_list = self._accept("[")
        values = self._list(name, depth) if is_list else self._value(name, depth)
        if not values and not is_list:
            return None
        if not colon and values and isinstance(values[0], Scalar):
            message = f"a colon is missing after `{name.text}`. Write `{name.text}: ...`"
            self._report(name.start, message)
        self._accept(",", ";")
        end = self._tokens[self._position - 1].end
        return Field(name.text, tuple(values), is_list, name.start, end)

    def _list(self, name: Token, depth: int) -> list[Scalar | Block]:
        values: list[Scalar | Block] = []
        while not self._accept("]"):
            if values and not self._accept(","):
                message = f"the list `{name.text}` needs a comma or its closing ] here"
                self._report(self._next.start, message)
                break
            value = self._value(name, depth)
            if not value:
                self._accept("]")
                break
            values += value
        return values

    def _value(self, name: Token, depth: int) -> list[Scalar | Block]:
        """Parse one value. After an error, the list is empty."""
        token = self._next
        if token.text in _CLOSERS:
            return [self._block(name, depth)]
        if token.kind is Kind.WORD and not self._begins_next_field(token):
            return [Scalar((self._take(),))]
        strings = []
        while self._next.kind is Kind.STRING:
            strings.append(self._take())
        if strings and self._next.kind is not Kind.BAD_STRING:
            return [Scalar(tuple(strings))]
        if self._next.kind is Kind.BAD_STRING:
            self._report(self._next.start, _bad_string_message(self._next))
            self._skip_line()
        elif token.kind is Kind.MARK and token.text not in "}>],;":
            message = f'the value of `{name.text}` cannot begin with {_shown(token)}. If the value is text or a path, put it in straight quotes ("...")'
            self._report(token.start, message)
            self._skip_line()
        else:
            message = f"a value is missing after `{name.text}`. Add a value, or remove the field"
            self._report(name.start, message)
        return []

    def _begins_next_field(self, token: Token) -> bool:
        following = self._tokens[self._position + 1]
        return following.text in (":", "{") and starts_line(self._text, token.start)

    def _block(self, name: Token, depth: int) -> Block:
        opener = self._take()
        if depth >= MAX_DEPTH:
            message = f"blocks nest deeper than the limit of {MAX_DEPTH}. Check the braces"
            self._report(opener.start, message)
            raise _GiveUp
        fields = self.fields(_CLOSERS[opener.text], depth + 1)
        closer = self._take()
        block = Block(fields, opener.start, closer.end)
        self._blocks.append((name, block))
        if closer.kind is Kind.END and self.balanced:
            self.balanced = False
            suspect, unclosed = next(filter(self._looks_unclosed, self._blocks), (name, block))
            bracket = _CLOSERS[self._text[unclosed.start]]
            message = (
                f"the block `{suspect.text}` seems to lack its closing brace. Add the {bracket}"
            )
            self._report(suspect.start, message)
        return block

    def _looks_unclosed(self, named: tuple[Token, Block]) -> bool:
        """Tell from the indentation whether a block swallowed text that belongs outside it."""
        name, block = named

        def outdented(offset: int, max_indent: int) -> bool:
            indent = len(indentation(self._text, offset))
            return starts_line(self._text, offset) and indent <= max_indent

        name_indent = len(indentation(self._text, name.start))
        swallowed_field = any(outdented(field.start, name_indent) for field in block.fields)
        return swallowed_field or outdented(block.end - 1, name_indent - 1)


def _shown(token: Token) -> str:
    return f"`{token.text[:40]}`" if token.text.isprintable() else ascii(token.text[:40])


def _bad_string_message(token: Token) -> str:
    if token.text.startswith("r"):
        return "a config has no raw strings. Remove the r, and write paths with forward slashes"
    if any(quote in token.text for quote in CURLY_QUOTES):
        return f"{_shown(token)} has a curly quote, as word processors write. Use a straight quote"
    if token.text[:-1].endswith("\\"):
        return "a backslash escapes this text's closing quote. Write paths with forward slashes"
    return f"the quote that opens {_shown(token)} is not closed on its line. Add a closing {token.text[0]} at the end of the text"
