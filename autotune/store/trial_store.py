"""Store a search's trials, state and result in one Optuna study, which drivers can share.

A driver is one `autotune search` process. Several can work on the same study.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from autotune.core.result import Machine, Result, Status
from autotune.core.trial import Trial
from autotune.store import formats
from autotune.store.database import DATABASE_ERRORS, Database
from autotune.store.migrations import STORAGE_FORMAT, migrated_state
from autotune.store.outputs import digest

_TICK_SECONDS = 2.0
_TICKS_PER_SAVE = 5  # A save rewrites the run's whole database, which may be on a slow drive.


class Key(StrEnum):
    """The names of the study's user attributes."""

    FORMAT = "format"
    SOURCE_CONFIG = "source_config"
    EMITTED_CONFIG = "emitted_config"  # the winner's config; a key of RESULT, except in older runs
    EMITTED_DIGESTS = "emitted_digests"  # hashes of earlier winners' configs, to notice user edits
    RESULT = "result"  # kept up to date during the search, and stored without its trials
    SPEC = "terms"  # the first driver's settings, which later drivers must match
    STATE = "state"  # the search policy's `SearchState`
    PICTURES = "pictures"  # for the report
    SPENT_SECONDS = "spent_seconds"
    DRIVERS = "drivers"  # how many drivers have ever joined


class StoredPicture(NamedTuple):
    caption: str
    jpeg_base64: str


@dataclass(frozen=True)
class Stored:
    """Everything that a run's files are made from. `configs` maps a trial's number to its config."""

    result: Result
    source_config: str
    emitted_config: str | None
    configs: Mapping[int, str]
    emitted_digests: tuple[str, ...] = ()
    pictures: tuple[StoredPicture, ...] = ()


class TrialStore:
    """One driver's access to a study. `trials` holds the trials that ended by the last `sync`."""

    def __init__(self, database: Database, name: str) -> None:
        self.study = optuna.load_study(study_name=name, storage=database.storage)
        formats.refuse_if_newer(self.get(Key.FORMAT) or 1, STORAGE_FORMAT, name)
        self.name, self.driver = name, -1  # `join` gives this driver its number.
        self.trials: list[Trial] = []
        self._storage, self._locks, self._save = database.storage, database.locks, database.save
        self._id = database.storage.get_study_id_from_name(name)

    @classmethod
    def create(cls, database: Database, name: str, attributes: Mapping[Key, Any]) -> "TrialStore":
        study = optuna.create_study(storage=database.storage, study_name=name, direction="maximize")
        for key, value in {Key.FORMAT: STORAGE_FORMAT, **attributes}.items():
            study.set_user_attr(key.value, value)
        return cls(database, name)

    def get(self, key: Key) -> Any:
        return self.study.user_attrs.get(key.value)

    def put(self, key: Key, value: Any) -> None:
        self._locks.check()  # A driver that has lost its locks must not write.
        self.study.set_user_attr(key.value, value)

    # Drivers

    def _driver_lock(self, driver: int) -> str:
        """Return the name of the lock that a driver holds for as long as it is alive."""
        return f"{self.name}/driver {driver}"

    def join(self) -> None:
        """Take the next driver number, and the lock that tells other drivers that this one is alive."""
        with self.locked():
            self.driver = self.get(Key.DRIVERS) or 0
            self._locks.try_take(self._driver_lock(self.driver))
            self.put(Key.DRIVERS, self.driver + 1)

    def other_drivers(self) -> frozenset[int]:
        """Return the numbers of the other drivers that are alive."""
        return frozenset(filter(self._is_alive, range(self.get(Key.DRIVERS) or 0))) - {self.driver}

    def _is_alive(self, driver: int) -> bool:
        return driver == self.driver or not self._locks.is_free(self._driver_lock(driver))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other drivers from changing the study during the block, and save it afterwards."""
        with self._locks.held(f"{self.name}/trials"):
            yield
            self._save()

    @contextlib.contextmanager
    def keeping_time(self, elapsed_seconds: Callable[[], float]) -> Iterator[None]:
        """Store the time spent every few seconds, so that a later driver knows the budget left."""
        stopped = threading.Event()

        def store_spent_time() -> None:
            ticks = itertools.count(1)
            while not stopped.wait(_TICK_SECONDS):
                # Errors are ignored here, because the search's next write will report them.
                with contextlib.suppress(*DATABASE_ERRORS, OSError):
                    self.study.set_user_attr(Key.SPENT_SECONDS.value, elapsed_seconds())
                    if next(ticks) % _TICKS_PER_SAVE == 0:
                        self._save()

        thread = threading.Thread(target=store_spent_time, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    # The state and the trials. Change them only inside `locked`.

    @property
    def state(self) -> dict[str, Any] | None:
        return migrated_state(self.study.user_attrs)

    def put_state(self, state: dict[str, Any]) -> None:
        self.put(Key.FORMAT, STORAGE_FORMAT)
        self.put(Key.STATE, state)

    def begin(
        self,
        suggestion: dict[str, Any],
        config_text: str,
        if_abandoned: Trial | None,
        params: dict[str, Any],
        distributions: Mapping[str, BaseDistribution],
    ) -> int:
        """Store a running trial and return its id. It ends as `if_abandoned` if this driver dies."""
        attributes = {"driver": self.driver, "suggestion": suggestion, "config": config_text}
        if if_abandoned:
            attributes["if_abandoned"] = formats.trial_json(if_abandoned)
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: distributions[name] for name in params},
            user_attrs=attributes,
        )
        return self._storage.create_new_trial(self._id, template)

    def end(
        self,
        trial_id: int,
        trial: Trial,
        state: TrialState,
        value: float | None,
        constraints: Mapping[str, float],
    ) -> None:
        """Store the outcome of a trial. Trials are numbered in the order in which they end."""
        running = optuna.Trial(self.study, trial_id)
        for score in trial.measured.scores:
            running.report(score.ap, score.images)
        for name, amount in constraints.items():
            running.set_constraint(name, amount)
        self._append(running, trial)
        self.study.tell(running, value, state)

    def carry_over(self, trial: Trial, config_text: str) -> None:
        """Copy a finished trial of an earlier run into this study."""
        trial_id = self.begin({}, config_text, None, {}, {})
        self.end(trial_id, trial, TrialState.PRUNED, None, {})

    def _append(self, running: optuna.Trial, trial: Trial) -> None:
        self.sync()
        trial = replace(trial, number=len(self.trials))
        running.set_user_attr("trial", formats.trial_json(trial, with_resamples=True))
        self.trials.append(trial)

    def _ended(self) -> dict[int, dict[str, Any]]:
        """Return the user attributes of each ended trial, by autotune's trial number (not Optuna's)."""
        attributes = (trial.user_attrs for trial in self.study.get_trials(deepcopy=False))
        return {stored["trial"]["number"]: stored for stored in attributes if "trial" in stored}

    def sync(self) -> None:
        """Read new trials, up to any gap in their numbers, which a concurrent write can cause."""
        ended = self._ended()
        while stored := ended.get(len(self.trials)):
            self.trials.append(formats.trial_of(stored["trial"]))

    def running(self) -> list[dict[str, Any]]:
        """Return the `Suggestion` JSON of each running trial. Mark dead drivers' trials as failed."""
        suggestions = []
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            stored = trial.user_attrs
            if "suggestion" in stored and self._is_alive(stored["driver"]):
                suggestions.append(stored["suggestion"])
                continue
            if "if_abandoned" in stored and "trial" not in stored:
                id_ = self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)
                abandoned = formats.trial_of(stored["if_abandoned"])
                self._append(optuna.Trial(self.study, id_), abandoned)
            self.study.tell(trial.number, state=TrialState.FAIL)
        return suggestions

    # The result

    def put_result(self, result: Result, emitted_config: str | None) -> None:
        """Store the result and the winner's config in one write, so that a crash cannot separate them."""
        document = formats.result_json(replace(result, trials=()))
        if earlier := _emitted_config(self.study.user_attrs):
            digests = {*(self.get(Key.EMITTED_DIGESTS) or ()), digest(earlier.encode())}
            self.put(Key.EMITTED_DIGESTS, sorted(digests))
        self.put(Key.RESULT, document | {Key.EMITTED_CONFIG: emitted_config})

    @property
    def finished(self) -> bool:
        result = self.get(Key.RESULT)
        return bool(result) and result["status"] != Status.INTERRUPTED

    def reopen(self) -> None:
        """Mark a finished search as interrupted, so that it can continue."""
        self.put(Key.RESULT, self.get(Key.RESULT) | {"status": Status.INTERRUPTED})

    def stored(self) -> Stored:
        """Read everything that the run's files are made from."""
        self.sync()
        attributes = self.study.user_attrs
        if document := attributes.get(Key.RESULT):
            result = formats.result_of(document | {"trials": []})
        else:
            result = _no_result(self.trials)
        if result.status is Status.INTERRUPTED:
            spent = round(attributes.get(Key.SPENT_SECONDS, 0), 1)
            result = replace(result, elapsed_seconds=max(result.elapsed_seconds, spent))
        return Stored(
            replace(result, trials=tuple(self.trials)),
            attributes.get(Key.SOURCE_CONFIG, ""),
            _emitted_config(attributes) if result.winner else None,
            {number: stored.get("config", "") for number, stored in self._ended().items()},
            tuple(attributes.get(Key.EMITTED_DIGESTS, ())),
            tuple(StoredPicture(*picture) for picture in attributes.get(Key.PICTURES, ())),
        )

    def copy_to(self, database: Database, name: str) -> None:
        """Copy the study into another database, replacing any study of that name."""
        if name in database.study_names:
            optuna.delete_study(study_name=name, storage=database.storage)
        optuna.copy_study(
            from_study_name=self.name,
            from_storage=self._storage,
            to_storage=database.storage,
            to_study_name=name,
        )
        database.save()


def _emitted_config(attributes: dict[str, Any]) -> str | None:
    """Return the winner's config from the stored result, or from an older run's own attribute."""
    text: str | None = (attributes | (attributes.get(Key.RESULT) or {})).get(Key.EMITTED_CONFIG)
    return text


def _no_result(trials: list[Trial]) -> Result:
    """Return a result for a run that died before it had stored one."""
    elapsed = max((t.started_seconds + (t.measured.train_seconds or 0) for t in trials), default=0)
    return Result(
        status=Status.INTERRUPTED,
        verdict="The search died before it had stored a winner. Its trials were saved.",
        budget_seconds=elapsed,
        elapsed_seconds=elapsed,
        seed=trials[0].seed if trials else 0,
        machine=Machine("an unrecorded machine", "an unrecorded trainer", 0, None),
        baseline=None,
        winner=None,
        trials=(),
    )
