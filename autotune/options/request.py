"""Combines a search's flags, its study file and the run that it resumes into one request."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.spelling import option_name
from autotune.options.settings import (
    Settings,
    checked,
    command,
    only,
    overridden,
    storable,
    with_absolute_paths,
)
from autotune.options.study_file import read_study
from autotune.store.history import History
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Key

RESULTS = Path("results")

_RUN_NAMES = "????-??-??-*"  # Without --out, a run's folder is named after its date and time.


@dataclass(frozen=True)
class SearchRequest:
    """Says what a search is to do. If the settings have no `pipeline`, it tunes the demo.

    `command` is the command line that repeats the search. `resumed` is the run to continue.
    `flags` names the settings that were given directly, and not by a study file.
    """

    settings: Settings
    command: str
    out: Path | None = None
    resume: bool = False
    resumed: RunFolder | None = None
    flags: tuple[str, ...] = ()

    @classmethod
    def stored(cls, spec: Mapping[str, Any]) -> "SearchRequest":
        """Return the request that began a study, from the study's `Key.SPEC` attribute."""
        return cls(checked(spec["settings"]), spec["command"], flags=tuple(spec.get("flags", ())))

    @property
    def history(self) -> History | None:
        path = self.settings.history or (self.settings.name and RESULTS / self.settings.name)
        return History(Path(path)) if path else None

    def settings_to_store(self) -> dict[str, Any]:
        """Return the settings as JSON, in a form that resumes the search from any folder."""
        history = {"history": str(self.history.path)} if self.history else {}
        return with_absolute_paths(storable(self.settings) | history, Path(), only_existing=True)


def request_of(
    given: Settings, study: Path | None, out: Path | None, resume: bool
) -> SearchRequest:
    """Build the request. Flags override the `study` file, and so do those of a resumed run."""
    settings = overridden(read_study(study), given) if study else given
    repeat = command(given, study)
    if resume and (run := _run_to_resume(SearchRequest(settings, repeat, out))):
        with run.opened(settings.storage) as store:
            spec = store.get(Key.SPEC)
        if spec is None:
            raise InputError.of(
                "this run was made by an older autotune, and cannot be resumed. `autotune report` still opens it. To go on, start a new search",
                run.path,
            )
        original = SearchRequest.stored(spec)
        # The stored URL has no password, so it never replaces the study file's.
        kept = only(original.settings, {*original.flags} - {"storage"})
        settings = functools.reduce(overridden, (original.settings, settings, kept, given))
        return SearchRequest(
            settings, original.command, run.path, resume, run, tuple(given.written)
        )
    if (default := Path("pipeline.config")).exists():
        settings = overridden(checked({"pipeline": default}), settings)
    return SearchRequest(settings, repeat, out, resume, flags=tuple(given.written))


def _run_to_resume(request: SearchRequest) -> RunFolder | None:
    """Return the run in `--out`, or the latest. Finding none is an error without `--storage`."""
    if request.out:
        runs = [RunFolder(request.out)]
    elif request.history:
        runs = request.history.runs
    else:
        # The runs of a study file are one level down, in its history folder.
        paths = [*RESULTS.glob(_RUN_NAMES), *RESULTS.glob(f"*/{_RUN_NAMES}")]
        runs = [RunFolder(path) for path in sorted(paths, key=lambda path: path.name)]
    runs = [run for run in runs if run.holds_a_run]
    if request.settings.storage:
        runs = [run for run in runs if run.pointer.exists() or request.out]
    elif not runs:
        raise InputError.of(
            f"there is no run here to resume. Name its folder with {option_name('out')}, or leave {option_name('resume')} out",
            request.out or (request.history.path if request.history else RESULTS),
        )
    return runs[-1] if runs else None
