"""Keeps the checkpoints from which a search continues its paused trainings, within a disk limit."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from autotune.core.files import remove_leftovers, scratch_folder
from autotune.core.units import GIB

MAX_BYTES = GIB
_ALWAYS_KEPT = 2  # This many checkpoints are kept even if they exceed MAX_BYTES.


class Checkpoints:
    """A folder with a subfolder for each paused training. Each is added and deleted atomically."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> frozenset[str]:
        return frozenset(folder.name for folder in self.path.glob("[!.]*/"))

    def add(self, folder: Path, name: str | None = None) -> str:
        """Move a folder of checkpoint files here under `name`, or a random name, and return the name."""
        name = name or secrets.token_hex(6)
        with scratch_folder(self.path) as scratch:
            Path(shutil.move(folder, scratch / name)).rename(self.path / name)
        return name

    def copy(self, name: str, target: Path) -> None:
        shutil.copytree(self.path / name, target)

    def keep_only(self, best_first: Sequence[str]) -> None:
        """Keep as many from the start of `best_first` as fit in MAX_BYTES, but at least two.

        Every other checkpoint is deleted, even if `best_first` names it.
        """
        present, kept, total_bytes = self.names(), set[str](), 0
        for name in filter(present.__contains__, best_first):
            total_bytes += sum(file.stat().st_size for file in (self.path / name).rglob("*"))
            if total_bytes <= MAX_BYTES or len(kept) < _ALWAYS_KEPT:
                kept.add(name)
        for name in present - kept:
            with scratch_folder(self.path) as trash:
                (self.path / name).rename(trash / name)
        remove_leftovers(self.path)
