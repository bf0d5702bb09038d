"""Create an Optuna study, or join one whose inputs match. Each process that joins is a "driver"."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import Iterator
from typing import Any

from autotune.check.inspected import Inspection
from autotune.core.errors import InputError
from autotune.core.result import Fingerprint
from autotune.core.units import format_duration
from autotune.options.request import SearchRequest
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.paths import EVAL_READER
from autotune.store.database import Address, Database, connected
from autotune.store.run_folder import STUDY_NAME
from autotune.store.trial_store import Key, TrialStore
from autotune.study.fingerprint import model_digest

# All drivers must agree on the _SEARCH options. _LIMITS may change only while no driver is running.
_SEARCH = {
    "objective": "--objective",
    "bounds": "values to try",
    "length": "--train-steps or --train-time",
    "only_measured": "--only-measured",
    "max_latency": "--max-latency",
}
_LIMITS = ("host_memory", "gpu_memory")
_CLOCK_SLACK_SECONDS = 5.0  # A joining driver's budget may be this far below the time left.
_CORES = re.compile(r"\d+ cores?")
# Since format 3, the validation reader that --eval-records adds copies these from the training one.
_NOT_COPIED_BY_FORMAT_2 = (
    "max_number_of_boxes",
    "input_type",
    "use_keypoint_label_map",
    "expand_labels_hierarchy",
)
_DIGESTS = {"data": "other data", "model": "another config or checkpoint"}
# The key in `OpenStudy.spec` (absent in older runs) for each input reader's number of files. Only
# these counts show that a shard moved from training to validation: the fingerprint hashes one list.
FILE_COUNTS = "file_counts"


@dataclasses.dataclass(frozen=True)
class OpenStudy:
    """An Optuna study that this driver has joined. `spec` has its first driver's options."""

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
    inspection: Inspection,
) -> Iterator[OpenStudy]:
    """Create or join the study `name`. If it is None, choose a name in the shared database."""
    spec: dict[str, Any] = {
        "settings": request.settings_to_store(),
        "command": request.command,
        "flags": request.flags,
        "fingerprint": dataclasses.asdict(fingerprint),
        "started_at": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        FILE_COUNTS: _file_counts(inspection),
    }
    with connected(address) as database:
        with database.locks.held("admission"):
            name = name or _shared_name(database, request)
            if name in database.study_names:
                study = _join(TrialStore(database, name), request, fingerprint, inspection)
            else:
                attributes = {Key.SOURCE_CONFIG: inspection.config.text, Key.SPEC: spec}
                study = OpenStudy(TrialStore.create(database, name, attributes), spec)
            study.store.join()
        yield study


def _shared_name(database: Database, request: SearchRequest) -> str:
    """Return the latest Optuna study called NAME-N if it can be joined, or else a new name."""
    stem = request.settings.name or STUDY_NAME
    matches = (re.fullmatch(rf"{re.escape(stem)}-(\d+)", name) for name in database.study_names)
    if last := max((int(match[1]) for match in matches if match), default=0):
        latest = TrialStore(database, f"{stem}-{last}")
        is_wanted = request.resume or latest.other_drivers()
        if is_wanted and latest.get(Key.SPEC) and not latest.finished:
            return latest.name
    if request.resume:
        message = f"this storage has no unfinished search `{stem}` to resume. Leave --resume out"
        raise InputError.of(message)
    return f"{stem}-{last + 1}"


def _file_counts(inspection: Inspection) -> list[int]:
    return [len(reader.files) for reader in inspection.readers]


def _migrate(stored: dict[str, str], form: int, now: Fingerprint, inspection: Inspection) -> None:
    """Update the parts of a fingerprint that storage format `form` computed in another way."""
    if form == 1 and _CORES.sub("", stored["machine"]) == _CORES.sub("", now.machine):
        stored["machine"] = now.machine  # Format 1 ignored the cgroup's quota when counting cores.
    if form <= 2:
        config = inspection.config
        for field, _ in config.get(TRAIN_READER).ListFields():
            if field.name in _NOT_COPIED_BY_FORMAT_2 and config.has((*EVAL_READER, field.name)):
                config = config.remove((*EVAL_READER, field.name))
        if stored["model"] == model_digest(inspection, config):
            stored["model"] = now.model


def _join(
    store: TrialStore, request: SearchRequest, fingerprint: Fingerprint, inspection: Inspection
) -> OpenStudy:
    spec = store.get(Key.SPEC)
    study = OpenStudy(store, spec, store.get(Key.SPENT_SECONDS) or 0.0, bool(store.other_drivers()))
    _migrate(spec["fingerprint"], store.get(Key.FORMAT), fingerprint, inspection)
    mismatches = list(_mismatches(study, request, fingerprint))
    if spec.get(FILE_COUNTS) not in (None, _file_counts(inspection)):
        mismatches.append("it has different numbers of training and validation files")
    if mismatches:
        message = f"this command cannot continue the search `{store.name}`: {'; '.join(mismatches)}. Use the inputs and options that the search began with, or start a new search"
        raise InputError.of(message)
    if not study.has_other_drivers:  # A resumed run may be given more time or other limits.
        given = request.settings.written
        budget = store.finished and extended_budget(store, request)
        changed = {name: given[name] for name in ("budget", *_LIMITS) if name in given}
        spec["settings"] |= changed
        spec["settings"] |= {"budget": f"{budget:.0f}s"} if budget else {}
        spec["flags"] = sorted({*spec.get("flags", ()), *(changed.keys() & request.flags)})
        store.put(Key.SPEC, spec)
        if budget:
            store.reopen()
    return study


def extended_budget(store: TrialStore, request: SearchRequest) -> float | None:
    """Return the new total budget of a finished run, or None if the request does not change it.

    A budget above the old one is the new total. A smaller one is added to the time already spent.
    """
    old = SearchRequest.stored(store.get(Key.SPEC)).settings.budget
    if (new := request.settings.budget) == old:
        return None
    return new if new > old else (store.get(Key.SPENT_SECONDS) or old) + new


def _mismatches(study: OpenStudy, new: SearchRequest, fingerprint: Fingerprint) -> Iterator[str]:
    original, stored = study.request, Fingerprint(**study.spec["fingerprint"])
    for part in fingerprint.differences(stored):
        both = f"{getattr(fingerprint, part)}, where the search began with {getattr(stored, part)}"
        both = both.replace("schema", "Object Detection API protos")
        yield f"it has {_DIGESTS.get(part, f'another {part} ({both})')}"
    for name in _SEARCH:
        if getattr(new.settings, name) != getattr(original.settings, name):
            yield f"it differs from `{original.command}` in its {_SEARCH[name]}"
    if study.has_other_drivers:
        if any(getattr(new.settings, name) != getattr(original.settings, name) for name in _LIMITS):
            yield f"it has other memory limits than `{original.command}`"
        left = original.settings.budget - (study.spent_seconds or 0)
        if new.settings.budget + _CLOCK_SLACK_SECONDS < left:
            yield f"its --budget is shorter than the {format_duration(left)} that the search has left"
