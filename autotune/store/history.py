"""A history: the folder that holds a series of nightly runs, and the best config that they found.

Runs may overlap, so each change takes a lock and then reads the folder's current state.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import filelock

from autotune.core.candidate import Candidate
from autotune.core.errors import AutotuneError, InputError
from autotune.core.files import remove_leftovers, write_text
from autotune.core.finding import Finding, Severity
from autotune.core.result import PreviousBest, Result, Status
from autotune.store import formats
from autotune.store.outputs import Outputs, digest
from autotune.store.run_folder import RunFolder, reporting_damage

FORMAT = 1

_RUNS_WITH_LOGS = 3  # Only the latest runs keep their workers' logs.


@dataclass
class _Index:
    """The contents of history.json. A run is named by its path, relative if inside the history."""

    format: int = FORMAT
    runs: list[str] = field(default_factory=list)  # in the order in which they started
    champion: PreviousBest | None = None  # the winner that the stable config was written from
    published_by: str | None = None  # the run that wrote the stable config
    published_digest: str | None = None  # the stable config's hash, to notice the user's edits


class History:
    """A history folder. Its `config`, the "stable config", is the latest confirmed winner's."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.config = self.path / "pipeline.config"
        self._index = self.path / "history.json"

    @property
    def exists(self) -> bool:
        return self._index.is_file()

    def refuse_if_users_files(self) -> None:
        """Raise InputError if using this path as a history would overwrite a file of the user's."""
        if self.path.is_file() or (self.config.exists() and not self.exists):
            raise InputError.of(
                "this is not a study's history, and a search would overwrite what is there. Name a new folder for the history",
                self.path if self.path.is_file() else self.config,
            )

    def _read(self) -> _Index:
        if not self.exists:
            return _Index()
        with reporting_damage(self._index, "Move the folder away to start a new history"):
            return formats.converter().structure(formats.read_json(self._index, FORMAT), _Index)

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
    def previous_best(self) -> PreviousBest | None:
        """The winner that the stable config was written from, with the user's settings at the time."""
        index = self._read()
        if (best := index.champion) is None or best.users_settings is not None:
            return best
        # An older history lacks the user's settings. Recover them by undoing the search's changes.
        settings = {n: v for n, v in best.candidate.settings().items() if n not in best.reasons}
        with contextlib.suppress(AutotuneError):  # The run may have been deleted.
            changes = RunFolder(self.path / str(index.published_by)).published().changes
            settings |= {change.setting: change.before for change in changes}
        return replace(best, users_settings=settings)

    @property
    def runs(self) -> list[RunFolder]:
        """The runs that still exist, oldest first."""
        paths = dict.fromkeys((self.path / name).resolve() for name in self._read().runs)
        return [folder for folder in map(RunFolder, paths) if folder.holds_a_run]

    def results(
        self, limit: int, require_latest: bool = False
    ) -> tuple[list[tuple[RunFolder, Result]], list[str]]:
        """Return the latest runs that have ended, oldest first, and a message for each unreadable one.

        Processes that shared an Optuna study each have a folder, but count as one run. With
        `require_latest`, it is an error if the newest run cannot be read.
        """
        found: dict[object, tuple[RunFolder, Result]] = {}
        unreadable: list[str] = []
        for run in reversed(self.runs):
            if len(found) == limit or run.is_running:
                continue
            try:
                result = run.published()
            except AutotuneError as error:
                if require_latest and not found:
                    raise
                unreadable.insert(0, f"{run.path.name} cannot be read: {error}")
                continue
            search_id = result.started_at or run.path
            if search_id not in found or found[search_id][1].status is Status.INTERRUPTED:
                found[search_id] = run, result
        return list(reversed(found.values())), unreadable

    def add_run(self, run: RunFolder) -> None:
        """List a run in the history. Delete older runs' logs, and killed runs' temporary files."""
        with self._changing() as index:
            if self._name(run) not in index.runs:
                index.runs.append(self._name(run))
        for age, earlier in enumerate(reversed(self.runs)):
            if earlier.is_running:
                continue
            remove_leftovers(earlier.path)
            if age >= _RUNS_WITH_LOGS:
                for log in earlier.logs.glob("worker-*.log"):
                    log.unlink(missing_ok=True)

    def publish(
        self, run: RunFolder, best: PreviousBest, config_text: str, compared_with: Candidate | None
    ) -> tuple[bool, Finding | None]:
        """Write the stable config. Return whether it was written, and anything to tell the user.

        `compared_with` is the previous best that this run competed against. The config is left alone
        if a run that started later wrote it, or if this run was not compared with the winner in it.
        """
        with self._changing() as index:
            name, current = self._name(run), index.champion and index.champion.candidate
            compared = filter(None, (compared_with, best.candidate))
            was_compared = not current or any(current.items() <= c.items() for c in compared)
            later_runs = index.runs[index.runs.index(name) + 1 :] if name in index.runs else []
            if index.published_by in later_runs or not (was_compared or index.published_by == name):
                message = "an overlapping run has replaced this config since this run started, so it is left as it is"
                return False, Finding(Severity.NOTE, message, str(self.config))
            outputs = Outputs(self.path, {self.config.name: [self._published_digest(index)]})
            warning = outputs.set_aside_if_edited(self.config.name)
            write_text(self.config, config_text)
            index.champion, index.published_by = best, name
            index.published_digest = digest(config_text.encode())
        return True, warning

    def _published_digest(self, index: _Index) -> str:
        """Return the unedited stable config's digest. If none is stored, hash the run's config."""
        if index.published_digest:
            return index.published_digest
        original = RunFolder(self.path / str(index.published_by)).config
        return digest(original.read_bytes() if original.is_file() else b"")

    def keep_label_map(self, path: Path) -> Path:
        """Copy a run's label map here and return the copy's path, so that the run can be deleted."""
        content = path.read_bytes()
        copy = self.path / f"label_map-{digest(content)[:8]}{path.suffix}"
        write_text(copy, content.decode())
        return copy
