"""A study's history: its runs, its reigning winner, and the stable path of that winner's config.

Runs may overlap, so every change is made under a lock, to what the folder holds at that moment.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from autotune.core.candidate import Candidate
from autotune.core.errors import AutotuneError, InputError
from autotune.core.files import write_text
from autotune.core.result import Champion, Result, Status
from autotune.store import formats
from autotune.store.run_folder import RunFolder, damage_of

FORMAT = 1

_RUNS_WITH_LOGS = 3


@dataclass
class _Index:
    """Runs are named by their folders, relative to the history where they lie inside it."""

    format: int = FORMAT
    runs: list[str] = field(default_factory=list)  # in the order in which they began
    champion: Champion | None = None
    published_by: str | None = None


class History:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.config = self.path / "pipeline.config"
        self._index = self.path / "history.json"

    @property
    def exists(self) -> bool:
        return self._index.is_file()

    def refuse_if_foreign(self) -> None:
        if self.path.is_file() or (self.config.exists() and not self.exists):
            raise InputError.of(
                "this is not a study's history, and a search would overwrite what is there. Name a new folder for the history",
                self.path if self.path.is_file() else self.config,
            )

    def _read(self) -> _Index:
        if not self.exists:
            return _Index()
        with damage_of(self._index, "Move the folder away to start the study's history afresh"):
            document = json.loads(self._index.read_bytes())
            formats.refuse_if_newer(document["format"], FORMAT, self._index)
            return formats.converter().structure(document, _Index)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[_Index]:
        with filelock.FileLock(self.path / ".history.lock"):
            index = self._read()
            yield index
            document = formats.converter().unstructure(index)
            write_text(self._index, json.dumps(document, indent=1) + "\n")

    def _name(self, run: RunFolder) -> str:
        inside = run.path.is_relative_to(self.path)
        return str(run.path.relative_to(self.path) if inside else run.path)

    @property
    def champion(self) -> Champion | None:
        return self._read().champion

    @property
    def runs(self) -> list[RunFolder]:
        """Those that are still there, the oldest first."""
        folders = (RunFolder(self.path / name) for name in self._read().runs)
        return [folder for folder in folders if folder.holds_a_run]

    def results(self, most: int) -> list[tuple[RunFolder, Result]]:
        """Of the latest searches that are over and can be read, the oldest first.

        The drivers of a shared study have a folder each, and count once.
        """
        found: dict[object, tuple[RunFolder, Result]] = {}
        for run in reversed(self.runs):
            if len(found) < most and not run.is_running:
                with contextlib.suppress(AutotuneError):
                    result = run.published()
                    twin = found.get(result.started_at)
                    if twin is None or twin[1].status is Status.INTERRUPTED:
                        found[result.started_at] = run, result
        return list(reversed(found.values()))

    def enrol(self, run: RunFolder) -> None:
        with self._changing() as index:
            if self._name(run) not in index.runs:
                index.runs.append(self._name(run))

    def publish(
        self, run: RunFolder, champion: Champion, config_text: str, faced: Candidate | None
    ) -> bool:
        """False if an overlapping run got there first, with a winner that this one has not faced."""
        with self._changing() as index:
            reigning, name = index.champion and index.champion.candidate, self._name(run)
            later = index.runs[index.runs.index(name) + 1 :] if name in index.runs else []
            if reigning not in (None, faced, champion.candidate) or index.published_by in later:
                return False
            write_text(self.config, config_text)
            index.champion, index.published_by = champion, name
        return True

    def tidy(self) -> None:
        """Remove the logs of all but the last few runs, and any probe weights that were left."""
        runs = self.runs
        for position, run in enumerate(runs):
            if not run.is_running:
                run.remove_scratch()
                if position < len(runs) - _RUNS_WITH_LOGS:
                    for log in run.logs.glob("worker-*.log"):
                        log.unlink(missing_ok=True)
