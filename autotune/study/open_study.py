"""Create a study in its database, or join an existing one if this driver's inputs match it."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import Iterator
from typing import Any

from autotune.core.errors import InputError
from autotune.core.result import Fingerprint
from autotune.core.units import format_duration
from autotune.options.request import SearchRequest
from autotune.store.database import Address, Database, connected
from autotune.store.run_folder import STUDY_NAME
from autotune.store.trial_store import Key, TrialStore

# All drivers must agree on the search. The limits may change only while no driver is running.
_SEARCH = ("objective", "bounds", "length", "only_measured", "max_latency")
_LIMITS = ("host_memory", "gpu_memory")
_CLOCK_SLACK_SECONDS = 5.0
_CORES = re.compile(r"\d+ cores?")
_PART_NAMES = {"data": "other data", "model": "another config or checkpoint"}


@dataclasses.dataclass(frozen=True)
class OpenStudy:
    """A study that this driver has joined. `spec` is what its first driver asked for."""

    store: TrialStore
    spec: dict[str, Any]
    spent_seconds: float | None = None  # None for a new study
    has_other_drivers: bool = False

    @property
    def request(self) -> SearchRequest:
        return SearchRequest.stored(self.spec)


@contextlib.contextmanager
def open_study(
    address: Address,
    name: str | None,
    request: SearchRequest,
    fingerprint: Fingerprint,
    source_config: str,
) -> Iterator[OpenStudy]:
    """Create or join the study `name`. If it is None, choose a name in the shared database."""
    with connected(address) as database:
        with database.locks.held("admission"):
            name = name or _shared_name(database, request)
            if name in database.study_names:
                study = _join(TrialStore(database, name), request, fingerprint)
            else:
                spec = _spec(request, fingerprint)
                attributes = {Key.SOURCE_CONFIG: source_config, Key.SPEC: spec}
                study = OpenStudy(TrialStore.create(database, name, attributes), spec)
            study.store.join()
        yield study


def _shared_name(database: Database, request: SearchRequest) -> str:
    """Return the name of the request's latest study if it can be joined, or else of a new study."""
    stem = request.settings.name or STUDY_NAME
    matches = (re.fullmatch(rf"{re.escape(stem)}-(\d+)", name) for name in database.study_names)
    if last := max((int(match[1]) for match in matches if match), default=0):
        latest = TrialStore(database, f"{stem}-{last}")
        if (latest.has_drivers or request.resume) and latest.get(Key.SPEC) and not latest.finished:
            return latest.name
    if request.resume:
        message = f"this storage has no unfinished study `{stem}` to resume. Leave --resume out"
        raise InputError.of(message)
    return f"{stem}-{last + 1}"


def _spec(request: SearchRequest, fingerprint: Fingerprint) -> dict[str, Any]:
    return {
        "settings": request.settings_to_store(),
        "command": request.command,
        "fingerprint": dataclasses.asdict(fingerprint),
        "started_at": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
    }


def _join(store: TrialStore, request: SearchRequest, fingerprint: Fingerprint) -> OpenStudy:
    spec = store.get(Key.SPEC)
    study = OpenStudy(store, spec, store.get(Key.SPENT_SECONDS) or 0.0, store.has_drivers)
    if store.get(Key.FORMAT) == 1:  # Format 1 ignored the cgroup's quota when counting cores.
        stored = spec["fingerprint"]
        if _CORES.sub("", stored["machine"]) == _CORES.sub("", fingerprint.machine):
            stored["machine"] = fingerprint.machine
    if mismatches := "; ".join(_mismatches(study, request, fingerprint)):
        message = f"this driver cannot continue the study `{store.name}`: {mismatches}. Match the study, or start a new search"
        raise InputError.of(message)
    if not study.has_other_drivers:  # A resumed run may be given more time or other limits.
        given = request.settings.written
        budget = store.finished and extended_budget(store, request)
        spec["settings"] |= {name: given[name] for name in ("budget", *_LIMITS) if name in given}
        spec["settings"] |= {"budget": f"{budget:.0f}s"} if budget else {}
        store.put(Key.SPEC, spec)
        if budget:
            store.reopen()
    return study


def extended_budget(store: TrialStore, request: SearchRequest) -> float | None:
    """Return the new total budget of a finished run, or None if the request does not change it.

    A larger budget is the new total. A smaller one can only mean time to add.
    """
    old = SearchRequest.stored(store.get(Key.SPEC)).settings.budget
    if (new := request.settings.budget) == old:
        return None
    return new if new > old else (store.get(Key.SPENT_SECONDS) or old) + new


def _mismatches(study: OpenStudy, new: SearchRequest, fingerprint: Fingerprint) -> Iterator[str]:
    first, stored = study.request, Fingerprint(**study.spec["fingerprint"])
    for part in fingerprint.differences(stored):
        here, there = getattr(fingerprint, part), getattr(stored, part)
        yield f"it has {_PART_NAMES.get(part, f'another {part}')} ({here}, where the study has {there})"
    if any(getattr(new.settings, name) != getattr(first.settings, name) for name in _SEARCH):
        yield f"it asks for another search than `{first.command}`"
    if study.has_other_drivers:
        if any(getattr(new.settings, name) != getattr(first.settings, name) for name in _LIMITS):
            yield f"it has other memory limits than `{first.command}`"
        left = first.settings.budget - (study.spent_seconds or 0)
        if new.settings.budget + _CLOCK_SLACK_SECONDS < left:
            yield f"its --budget is shorter than the {format_duration(left)} that the study has left"
