"""One run's Optuna study, as the record of its trials and of where its search stands."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from autotune.core.result import Machine, Result, Status
from autotune.core.trial import Trial
from autotune.store import formats
from autotune.store.database import Database

_CLOCK_SECONDS = 2.0


class Key(StrEnum):
    """The study's user attributes."""

    FORMAT = "format"
    SOURCE_CONFIG = "source_config"
    EMITTED_CONFIG = "emitted_config"
    RESULT = "result"  # kept current while the search runs; its trials are the study's own
    TERMS = "terms"  # what the run was asked, which every later driver must agree with
    STANDING = "standing"
    SPENT_SECONDS = "spent_seconds"
    DRIVERS = "drivers"  # how many have joined


@dataclass(frozen=True)
class Stored:
    """All that a run's files are made from. `configs` holds each trial's, by its number."""

    result: Result
    source_config: str
    emitted_config: str | None
    configs: Mapping[int, str]


class Ledger:
    """`trials` is as of the last `sync`, in the order in which they ended."""

    def __init__(self, database: Database, name: str) -> None:
        self.study = optuna.load_study(study_name=name, storage=database.storage)
        formats.refuse_if_newer(self.get(Key.FORMAT) or formats.FORMAT, formats.FORMAT, name)
        self.trials: list[Trial] = []
        self.driver = 0
        self.leads = False
        self._storage, self._locks = database.storage, database.locks
        self._id = database.storage.get_study_id_from_name(name)

    @staticmethod
    def create(database: Database, name: str, attributes: Mapping[Key, Any]) -> None:
        study = optuna.create_study(storage=database.storage, study_name=name, direction="maximize")
        for key, value in {Key.FORMAT: formats.FORMAT, **attributes}.items():
            study.set_user_attr(key.value, value)

    def get(self, key: Key) -> Any:
        return self.study.user_attrs.get(key.value)

    def put(self, key: Key, value: Any) -> None:
        self._locks.check()  # a driver that has lost the lead must not write as if it had it
        self.study.set_user_attr(key.value, value)

    # Drivers

    def _lock(self, name: str) -> str:
        return f"{self.study.study_name}/{name}"

    def join(self) -> None:
        """Take a driver's number, and show that this driver lives for as long as it does."""
        with self._locks.held(self._lock("drivers")):
            self.driver = self.get(Key.DRIVERS) or 0
            self._locks.try_take(self._lock(f"driver {self.driver}"))
            self.put(Key.DRIVERS, self.driver + 1)

    def _lives(self, driver: int) -> bool:
        return driver == self.driver or not self._locks.is_free(self._lock(f"driver {driver}"))

    @property
    def has_drivers(self) -> bool:
        """Asked before joining."""
        locks = (self._lock(f"driver {driver}") for driver in range(self.get(Key.DRIVERS) or 0))
        return not all(map(self._locks.is_free, locks))

    def try_to_lead(self) -> bool:
        self.leads = self.leads or self._locks.try_take(self._lock("lead"))
        return self.leads

    @contextlib.contextmanager
    def claim(self, work: str) -> Iterator[bool]:
        """Whether the work is ours for this block. It is not while another driver has it."""
        ours = self._locks.try_take(self._lock(work))
        try:
            yield ours
        finally:
            if ours:
                self._locks.release(self._lock(work))

    @contextlib.contextmanager
    def keeping_time(self, elapsed_seconds: Callable[[], float]) -> Iterator[None]:
        """So that a resumed or joining driver knows what is left, even in the middle of a trial."""
        stopped = threading.Event()

        def keep() -> None:
            while not stopped.wait(_CLOCK_SECONDS):
                # A failure here is met by the search's next write too, which reports it.
                with contextlib.suppress(SQLAlchemyError, optuna.exceptions.OptunaError):
                    self.study.set_user_attr(Key.SPENT_SECONDS.value, elapsed_seconds())

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    # Trials

    def ticket(
        self, params: dict[str, Any], distributions: Mapping[str, BaseDistribution]
    ) -> optuna.Trial:
        """A running Optuna trial with these parameters. An enqueued one could go to another driver."""
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: distributions[name] for name in params},
            user_attrs={"driver": self.driver},
        )
        return optuna.Trial(self.study, self._storage.create_new_trial(self._id, template))

    def begin(self, ticket: optuna.Trial, if_abandoned: Trial, config_text: str) -> None:
        ticket.set_user_attr("config", config_text)
        ticket.set_user_attr("if_abandoned", formats.trial_json(if_abandoned))

    def record(self, ticket: optuna.Trial, trial: Trial, config_text: str) -> Trial:
        """Store a trial under the next number, with the config that it would be emitted as."""
        ticket.set_user_attr("config", config_text)
        with self._locks.held(self._lock("trials")):
            return self._append(ticket, trial)

    def _append(self, ticket: optuna.Trial, trial: Trial) -> Trial:
        self.sync()
        trial = replace(trial, number=len(self.trials))
        ticket.set_user_attr("trial", formats.trial_json(trial, with_resamples=True))
        self.trials.append(trial)
        return trial

    def _recorded(self) -> list[FrozenTrial]:
        ended = (t for t in self.study.get_trials(deepcopy=False) if "trial" in t.user_attrs)
        return sorted(ended, key=lambda t: t.user_attrs["trial"]["number"])

    def sync(self) -> None:
        """A read can straddle two writes, so it stops at a gap in the numbers."""
        for stored in self._recorded()[len(self.trials) :]:
            if stored.user_attrs["trial"]["number"] == len(self.trials):
                self.trials.append(formats.trial_of(stored.user_attrs["trial"]))

    def reclaim(self) -> None:
        """End the trials that dead drivers left running."""
        with self._locks.held(self._lock("trials")):
            for running in self._running():
                if self._lives(running.user_attrs.get("driver", 0)):
                    continue
                # Its driver may have finished it, and then left, since it was read.
                for left in (t for t in self._running() if t.number == running.number):
                    trial_id = self._storage.get_trial_id_from_study_id_trial_number(
                        self._id, left.number
                    )
                    if "if_abandoned" in left.user_attrs and "trial" not in left.user_attrs:
                        abandoned = formats.trial_of(left.user_attrs["if_abandoned"])
                        self._append(optuna.Trial(self.study, trial_id), abandoned)
                    self.study.tell(left.number, state=TrialState.FAIL)

    def _running(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])

    # The result

    def put_result(self, result: Result, emitted_config: str | None) -> None:
        document = formats.result_json(replace(result, trials=()))
        del document["trials"]
        self.put(Key.EMITTED_CONFIG, emitted_config)
        # With its own copy of the config, so that no crash can part the two.
        self.put(Key.RESULT, document | {Key.EMITTED_CONFIG: emitted_config})

    @property
    def finished(self) -> bool:
        result = self.get(Key.RESULT)
        return bool(result) and result["status"] != Status.INTERRUPTED

    def stored(self) -> Stored:
        self.sync()
        attributes = self.study.user_attrs
        if document := attributes.get(Key.RESULT):
            result = formats.result_of({**document, "trials": []})
        else:
            result = _unconcluded(self.trials)
        if result.status is Status.INTERRUPTED and Key.SPENT_SECONDS in attributes:
            spent = max(result.elapsed_seconds, round(attributes[Key.SPENT_SECONDS], 1))
            result = replace(result, elapsed_seconds=spent)
        return Stored(
            replace(result, trials=tuple(self.trials)),
            attributes.get(Key.SOURCE_CONFIG, ""),
            (document or {}).get(Key.EMITTED_CONFIG, attributes.get(Key.EMITTED_CONFIG))
            if result.winner
            else None,
            {
                t.user_attrs["trial"]["number"]: t.user_attrs.get("config", "")
                for t in self._recorded()
            },
        )

    def copy_to(self, database: Database, name: str) -> None:
        optuna.copy_study(
            from_study_name=self.study.study_name,
            from_storage=self._storage,
            to_storage=database.storage,
            to_study_name=name,
        )


def _unconcluded(trials: list[Trial]) -> Result:
    """Of a run that died with no result in its storage."""
    elapsed = max((t.started_seconds + (t.measured.train_seconds or 0) for t in trials), default=0)
    return Result(
        status=Status.INTERRUPTED,
        verdict="The search died before it had stored a winner. Its trials are whole.",
        budget_seconds=elapsed,
        elapsed_seconds=elapsed,
        seed=trials[0].seed if trials else 0,
        machine=Machine("an unrecorded machine", "an unrecorded trainer", 0, None),
        baseline=None,
        winner=None,
        trials=(),
    )
