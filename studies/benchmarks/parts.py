"""Run a benchmark in parts, and save each part's figures, so that the same command resumes."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.files import write_text

Figures = dict[str, Any]


def run(
    parts: Mapping[str, Callable[[Path], Figures]], chosen: Sequence[str], out: Path
) -> dict[str, Figures]:
    """Run the chosen parts, or all if none is chosen. Each part is called with an empty folder."""
    if unknown := [name for name in chosen if name not in parts]:
        raise SystemExit(f"there is no part {unknown[0]!r}. Choose from {', '.join(parts)}")
    figures = {}
    for name in chosen or parts:
        kept, folder = out / f"{name}.json", out.absolute() / name
        if not kept.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            write_text(kept, json.dumps(parts[name](folder)) + "\n")
        figures[name] = json.loads(kept.read_text())
        print(name, kept.read_text(), end="", flush=True)
    return figures
