"""Begin a study in its storage, or join the one that is there, on the terms that it began with."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna

from autotune.core.errors import InputError
from autotune.core.result import Fingerprint
from autotune.core.units import format_duration
from autotune.store.database import Address, Database, connected
from autotune.store.ledger import Key, Ledger
from autotune.store.run_folder import STUDY_NAME, RunFolder
from autotune.study import settings
from autotune.study.request import SearchRequest

# What drivers must agree on, beside the fingerprint. Limits may change when a run is resumed.
_THE_SEARCH = ("objective", "bounds", "length")
_THE_LIMITS = ("host_memory", "gpu_memory")
_CLOCK_SLACK_SECONDS = 5.0
_PARTS = {"data": "other data", "model": "another config or checkpoint"}


@dataclasses.dataclass(frozen=True)
class Membership:
    """`terms` are the first driver's. `beside_others` is whether another driver was alive."""

    ledger: Ledger
    terms: dict[str, Any]
    budget_seconds: float
    spent_seconds: float | None  # None for a study that has just begun
    beside_others: bool = False


class Admission:
    """Finding the study comes before the run's folder is made, so that a refusal leaves none."""

    def __init__(
        self, request: SearchRequest, fingerprint: Fingerprint, source_config: str
    ) -> None:
        self._request = request
        self._fingerprint = fingerprint
        self._source_config = source_config

    @contextlib.contextmanager
    def to(self, address: Address, name: str | None) -> Iterator[Membership]:
        """Without a name, to the latest unfinished study of the request's name, or else a new one."""
        with connected(address) as database:
            with database.locks.held("admission"):
                membership = self._admit(database, name or self._shared_name(database))
            yield membership

    def _shared_name(self, database: Database) -> str:
        stem = self._request["name"] or STUDY_NAME
        names = optuna.get_all_study_names(database.storage)
        matches = (re.fullmatch(rf"{re.escape(stem)}-(\d+)", name) for name in names)
        last = max((int(match[1]) for match in matches if match), default=0)
        if last:
            latest = Ledger(database, f"{stem}-{last}")
            wanted = latest.has_drivers or self._request.resume
            if wanted and latest.get(Key.TERMS) and not latest.finished:
                return f"{stem}-{last}"
        if self._request.resume:
            raise InputError.of(
                f"this storage has no unfinished study `{stem}` to resume. Leave --resume out"
            )
        return f"{stem}-{last + 1}"

    def _admit(self, database: Database, name: str) -> Membership:
        request = self._request
        if name not in optuna.get_all_study_names(database.storage):
            terms = self._terms()
            Ledger.create(
                database, name, {Key.SOURCE_CONFIG: self._source_config, Key.TERMS: terms}
            )
            ledger = Ledger(database, name)
            ledger.join()
            ledger.try_to_lead()
            return Membership(ledger, terms, request.budget_seconds, None)

        ledger = Ledger(database, name)
        terms, spent = ledger.get(Key.TERMS), ledger.get(Key.SPENT_SECONDS) or 0.0
        theirs, beside_others = SearchRequest(terms["settings"], ""), ledger.has_drivers
        if reasons := list(self._objections(terms, theirs, beside_others, spent)):
            raise InputError.of(
                f"this driver cannot go on with the study `{name}`: {'; '.join(reasons)}. Match that, or start a search of its own"
            )
        if not beside_others:  # a resumed run may be given more time, or another limit
            terms = terms | {"settings": terms["settings"] | self._changeable()}
            ledger.put(Key.TERMS, terms)
        ledger.join()
        budget = SearchRequest(terms["settings"], "").budget_seconds
        return Membership(ledger, terms, budget, spent, beside_others)

    def _changeable(self) -> settings.Settings:
        given = self._request.settings
        return {name: given[name] for name in ("budget", *_THE_LIMITS) if name in given}

    def _terms(self) -> dict[str, Any]:
        stored = settings.without_password(self._request.settings)
        if history := self._request.history:
            stored = stored | {"history": str(history.path)}
        return {
            "settings": settings.anchored(stored, Path(), only_if_there=True),
            "command": self._request.command,
            "fingerprint": dataclasses.asdict(self._fingerprint),
            "started_at": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        }

    def _objections(
        self, terms: dict[str, Any], theirs: SearchRequest, beside_others: bool, spent: float
    ) -> Iterator[str]:
        ours, stored = self._request, Fingerprint(**terms["fingerprint"])
        for part in self._fingerprint.differences(stored):
            here, there = (getattr(prints, part) for prints in (self._fingerprint, stored))
            yield f"it has {_PARTS.get(part, f'another {part}')} ({here}, where the study has {there})"
        if any(getattr(ours, name) != getattr(theirs, name) for name in _THE_SEARCH):
            yield f"it asks for another search than `{terms['command']}`"
        if beside_others and any(ours[name] != theirs[name] for name in _THE_LIMITS):
            yield f"it has other memory limits than `{terms['command']}`"
        left = theirs.budget_seconds - spent
        if beside_others and ours.budget_seconds + _CLOCK_SLACK_SECONDS < left:
            yield f"its --budget is shorter than the {format_duration(left)} that the study has left"


def study_for(request: SearchRequest, folder: RunFolder | None) -> tuple[Address, str | None]:
    """`folder` is needed unless the storage is shared."""
    if request.resumed:
        return request.resumed.study_at(request.storage)
    if request.storage:
        return request.storage, None
    assert folder is not None
    return Address.of_file(folder.storage), STUDY_NAME
