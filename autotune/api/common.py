"""Holds what the functions of `autotune.api` share: argument checks and progress logging."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from autotune.core.errors import InputError
from autotune.core.finding import Finding
from autotune.core.progress import Progress
from autotune.core.spelling import option_name
from autotune.core.trial import Trial
from autotune.options import settings, values
from autotune.options.keywords import PathLike as PathLike
from autotune.pipeline.conformance import did_you_mean
from autotune.report.words import trial_line

# A function that is given each line of progress. The command line passes a `Progress` instead.
Log = Callable[[str], object] | Progress | None

_T = TypeVar("_T")


def read_options(function: Any, options: Mapping[str, object], known: Any) -> settings.Settings:
    """Parse an API function's `**options`. Raise InputError for a key not in TypedDict `known`."""
    for name in options.keys() - known.__optional_keys__:
        suggestion = did_you_mean(name, [*function.__kwdefaults__, *known.__optional_keys__])
        raise InputError.of(f"{function.__name__} has no option `{name}`.{suggestion}")
    return settings.checked(options)


def read_value(name: str, value: object, read: Callable[[object], _T]) -> _T | None:
    """Parse an argument with `read`, unless it is None. A bad value's InputError quotes `name`."""
    try:
        return None if value is None else read(values.as_json(value))
    except ValueError as error:
        raise InputError.of(f"{option_name(name)}: {error}") from None


def path_of(path: PathLike) -> Path:
    """Expand `~` in a path, as a shell would have done for the command line."""
    return Path(os.path.expanduser(path))


def progress_of(log: Log) -> Progress:
    """Return the `Progress` that reports to the caller's `log` argument."""
    if isinstance(log, Progress):
        return log
    return _LogProgress(log) if log else Progress()


class _LogProgress(Progress):
    """Passes each event to a function, as a line of text."""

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
