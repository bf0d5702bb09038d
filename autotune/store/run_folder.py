"""A run's folder: where each file is, and the Optuna study that holds every trial."""

import itertools
import json
import time
from pathlib import Path

import optuna

from autotune.core.errors import InputError
from autotune.core.files import write_text
from autotune.core.result import Result
from autotune.core.trial import Trial
from autotune.store.formats import FORMAT, result_json, trial_json

STUDY_NAME = "autotune"

_OWN_NAMES = ("pipeline.config", "result.json", "trials.csv", "study.db", "plots", "logs")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.config, self.result, self.table, self.storage, self.plots, self.logs = (
            self.path / name for name in _OWN_NAMES
        )

    @classmethod
    def refuse_if_used(cls, path: Path | None) -> None:
        """Neither an earlier run nor the user's own pipeline.config is ever overwritten."""
        if path and path.exists() and not path.is_dir():
            raise InputError.of(
                "--out must be a folder, and this is a file. Name a new folder", path
            )
        if path and (taken := [name for name in _OWN_NAMES if (path / name).exists()]):
            raise InputError.of(
                f"--out already holds {taken[0]}, which a search would overwrite. Name a new folder",
                path,
            )

    @classmethod
    def create(cls, path: Path | None) -> "RunFolder":
        """Making the logs folder claims the run's folder, should two searches race for it."""
        stamp = time.strftime("%Y-%m-%d-%H%M%S")
        for attempt in itertools.count(1):
            cls.refuse_if_used(path)
            folder = cls(path or Path("results", stamp if attempt == 1 else f"{stamp}-{attempt}"))
            try:
                folder.path.mkdir(parents=True, exist_ok=True)
                if folder._claim():
                    return folder
            except OSError as error:
                raise InputError.of(
                    f"the run's folder cannot be made: {error.strerror}. Name another with --out",
                    folder.path,
                ) from error
        raise AssertionError

    def _claim(self) -> bool:
        try:
            self.logs.mkdir()
        except FileExistsError:
            return False
        return True

    def create_study(
        self,
        sampler: optuna.samplers.BaseSampler,
        pruner: optuna.pruners.BasePruner,
        source_config: str,
    ) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        url = "sqlite:///" + str(self.storage).replace("%", "%25").replace("?", "%3F")
        study = optuna.create_study(
            storage=url, study_name=STUDY_NAME, direction="maximize", sampler=sampler, pruner=pruner
        )
        study.set_user_attr("format", FORMAT)
        study.set_user_attr("source_config", source_config)
        return study

    def write_result(self, study: optuna.Study, result: Result, emitted_config: str | None) -> None:
        document = result_json(result)
        if emitted_config is not None:
            write_text(self.config, emitted_config)
        write_text(self.result, json.dumps(document, indent=1, allow_nan=False) + "\n")
        study.set_user_attr("emitted_config", emitted_config)
        study.set_user_attr(
            "result", {key: value for key, value in document.items() if key != "trials"}
        )


def attach(ticket: optuna.Trial, trial: Trial, config_text: str) -> None:
    """Store a trial on its Optuna trial, with the config that its candidate would be emitted as."""
    ticket.set_user_attr("trial", trial_json(trial, with_resamples=True))
    ticket.set_user_attr("config", config_text)
