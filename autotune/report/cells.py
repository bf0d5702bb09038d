"""Format numbers as the cells of a table, and lay a table out for the terminal.

A value that was not measured gives an empty cell, and a column of empty cells is not shown.
"""

import re
from collections.abc import Mapping, Sequence

from autotune.core.units import format_size

# A table is a list of rows, each of which maps the column titles to the text of its cells.
Table = Sequence[Mapping[str, str]]

_NUMBER_WITH_UNIT = re.compile(r"(\d[\d.,e+-]*( \S+)?\N{DAGGER}?)?")


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def size(size_bytes: float | None) -> str:
    return format_size(size_bytes) if size_bytes else ""


def speed(value: float | None) -> str:
    """Format a throughput or a latency with three significant digits, or as an integer if 100 or more."""
    if not value:
        return ""
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def columns(rows: Table) -> dict[str, bool]:
    """Return the title of each column that has any text, and whether it holds only numbers."""
    filled = (title for title in rows[0] if any(row[title] for row in rows))
    return {title: all(_NUMBER_WITH_UNIT.fullmatch(row[title]) for row in rows) for title in filled}


def table_lines(rows: Table) -> list[str]:
    """Return a line of titles and then a line for each row, with numbers aligned to the right."""
    aligned_columns = []
    for title, is_numeric in columns(rows).items():
        texts = [title, *(row[title] or "-" for row in rows)]
        width, align = max(map(len, texts)), str.rjust if is_numeric else str.ljust
        aligned_columns.append([align(text, width) for text in texts])
    return ["  ".join(line).rstrip() for line in zip(*aligned_columns, strict=True)]
