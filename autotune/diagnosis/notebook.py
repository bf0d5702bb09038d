"""Reads a training's log from the saved outputs of a Jupyter or Colab notebook."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from autotune.diagnosis.explanation import Explanation
from autotune.diagnosis.log_rules import Cause

_COMMAND = re.compile(r"(?m)^[^#\n]*(\bpython\S*|%run)\s.*\b(model_main\w*|train|eval)\.py\b.*")
_TRAINING_OUTPUT = re.compile(
    r"Reading unweighted datasets.*train|per-step time|global step \d+: loss|, step = \d|Eval metrics at step|in train_loop\b"
)


class _Cell(NamedTuple):
    number: int
    commands: str
    output: str


def is_notebook(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a notebook, in UTF-8 or UTF-16."""
    start = rb'(?s)\W{0,8}\{\s*".*(?<=")(cells|nbformat)"\s*:'
    return bool(re.match(start, head.replace(b"\0", b"")))


def explain_notebook(text: str, explain: Callable[[Iterable[str]], Explanation]) -> Explanation:
    """Explain the cells that train or evaluate, or all cells if no such cell is found.

    Other cells are left out, so that an error in an install or an export is not taken as the cause.
    """
    try:
        cells = [
            _Cell(number, _commands(cell), "".join(_outputs(cell)))
            for number, cell in enumerate(json.loads(text)["cells"], 1)
            if cell.get("outputs")
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        meaning = f"This notebook is cut off or damaged ({error})."
        return Explanation(Cause.UNKNOWN, meaning, fix="Save or download it again.", runs=0)
    if not cells:
        fix = "Save it again after the training. In Colab, turn off `Omit code cell output` in the notebook's settings."
        return Explanation(Cause.UNKNOWN, "This notebook has no saved outputs.", fix=fix, runs=0)
    cells = [c for c in cells if c.commands or _TRAINING_OUTPUT.search(c.output)] or cells
    # Colab keeps only the end of a long output, so only the command may show --num_train_steps.
    logs = (cell.commands + cell.output.rstrip("\n") for cell in cells)
    found = explain(line for log in logs for line in re.split(r"\r\n?|\n", log))
    numbers = ", ".join(str(cell.number) for cell in cells)
    note = f"The line numbers count only the commands and output of {'cells' if cells[1:] else 'cell'} {numbers}."
    return replace(found, notes=(*found.notes, note)) if found.evidence else found


def _commands(cell: Any) -> str:
    """Return the lines of a cell that run one of the Object Detection API's scripts."""
    source = re.sub(r"\s*\\\r?\n\s*", " ", "".join(cell.get("source", "")))
    return "".join(command[0] + "\n" for command in _COMMAND.finditer(source))


def _outputs(cell: Any) -> Iterator[str]:
    """Yield a cell's streams, tracebacks and results. Each is stored as a string or a list."""
    for output in cell["outputs"]:
        yield "".join(output.get("text", ""))
        if output.get("output_type") == "error":
            last_line = f"{output['ename']}: {output['evalue']}"
            yield "\n".join(["", *(output.get("traceback") or [last_line]), ""])
        elif result := output.get("data", {}).get("text/plain"):
            yield "".join(result) + "\n"
