"""Provides `autotune.Run`, the result of a search, and `autotune.load`, which reads a saved one."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas

from autotune.api.common import PathLike, path_of
from autotune.core.result import Result
from autotune.report import pages
from autotune.report.table import trials_table
from autotune.store import formats
from autotune.store.run_folder import RunFolder


@dataclass(frozen=True, repr=False)
class Run:
    """The result of a search.

    `config` is None if the search found no config that works. `result` is result.json as a
    dictionary, and `details` is the same data as objects, which are not part of the public API.
    """

    status: str
    verdict: str
    folder: Path
    config: Path | None
    report: Path
    result: dict[str, Any]
    details: Result

    @classmethod
    def of(cls, folder: RunFolder, result: Result) -> "Run":
        return cls(
            status=result.status.value,
            verdict=result.verdict,
            folder=folder.path,
            config=folder.config if result.winner and folder.config.is_file() else None,
            report=folder.page,
            result=json.loads(json.dumps(formats.result_json(result))),
            details=result,
        )

    @property
    def trials(self) -> pandas.DataFrame:
        """Return the contents of trials.csv, indexed by trial number."""
        rows, columns = trials_table(self.details.trials)
        return pandas.DataFrame(rows, columns=columns).set_index("number")

    def __repr__(self) -> str:
        return f"<autotune.Run {self.status} in {self.folder}: {self.verdict}>"

    def _repr_html_(self) -> str:
        return pages.render("run_view.html", result=self.details, run=self)


def load(run_dir: PathLike) -> Run:
    """Read a search from its folder, finished or not, without writing anything."""
    folder = RunFolder(path_of(run_dir))
    return Run.of(folder, folder.published())
