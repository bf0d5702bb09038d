"""The Python API: the same search as the command's."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from autotune.core.finding import Finding
from autotune.core.progress import Progress
from autotune.core.trial import Trial
from autotune.report.words import trial_line
from autotune.study import settings
from autotune.study.request import request_of
from autotune.study.search import search

_Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """A study file's keys. A number pins a knob, and a pair or "LOW:HIGH" bounds it."""

    name: str
    budget: str
    objective: Literal["accuracy", "throughput"]
    seed: int
    history: _Path
    storage: str
    python: _Path
    train_records: _Path | Sequence[_Path]
    eval_records: _Path | Sequence[_Path]
    label_map: _Path
    checkpoint: _Path
    no_checkpoint: bool
    train_steps: int
    train_time: str
    keep_paths: bool
    host_memory: str
    gpu_memory: str
    cpu: bool
    batch_size: int | tuple[int, int] | str
    resolution: int | str
    learning_rate: float | tuple[float, float] | str
    epsilon: float | tuple[float, float] | str
    optimizer: Literal["rmsprop"]
    augmentations: str | Sequence[str]
    allow_augmentations: str | Sequence[str]
    augmentation_sets: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Run:
    """A finished search. `config` is None if nothing could be emitted; `result` is result.json."""

    status: str
    verdict: str
    folder: Path
    config: Path | None
    report: Path
    result: dict[str, Any]


def tune(
    pipeline: _Path | None = None,
    *,
    study: _Path | None = None,
    out: _Path | None = None,
    resume: bool = False,
    log: Callable[[str], object] | None = None,
    **options: Unpack[Options],
) -> Run:
    """Search as `autotune search` does. `options` override the `study` file.

    `log`, such as `print`, is given the lines of progress. Bad input raises InputError, and other
    failures another AutotuneError. Ctrl-C writes the best so far, and then raises KeyboardInterrupt.
    """
    started = time.monotonic()
    given = settings.checked({"pipeline": pipeline, **options}, spelt=str)
    request = request_of(given, Path(study) if study else None, Path(out) if out else None, resume)
    finished = search(request, _Log(log) if log else Progress(), started)
    if finished.interrupted_by:
        raise KeyboardInterrupt
    result, folder = finished.result, finished.folder
    return Run(
        status=result.status.value,
        verdict=result.verdict,
        folder=folder.path,
        config=folder.config if result.winner else None,
        report=folder.page,
        result=json.loads(folder.result.read_bytes()),
    )


class _Log(Progress):
    def __init__(self, log: Callable[[str], object]) -> None:
        self._log = log

    def say(self, line: str) -> None:
        self._log(line)

    def stage(self, description: str) -> None:
        self._log(description)

    def finding(self, finding: Finding) -> None:
        self._log(str(finding))

    def trial(self, trial: Trial) -> None:
        self._log(trial_line(trial))
