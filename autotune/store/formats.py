"""Convert results, trials and candidates to JSON and back. docs/commands.md lists the keys.

Any key that is added needs a default, so that files that were written without it still open.
"""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cattrs

from autotune.core.candidate import Buffers, Candidate, Optimizer, QueuedBuffers, Size
from autotune.core.errors import InputError
from autotune.core.result import Result
from autotune.core.trial import Trial

FORMAT = 1

_TOP_LEVEL_KNOBS = ("augmentations", "learning_rate", "epsilon", "optimizer", "decay")


def candidate_json(candidate: Candidate) -> dict[str, Any]:
    """Return a candidate as JSON, with every knob under `settings` and the main ones also at the top level."""
    buffers = dataclasses.asdict(candidate.buffers)
    settings = {name: list(v) if isinstance(v, tuple) else v for name, v in candidate.items()}
    return {
        **candidate.shape._asdict(),
        **{name: settings[name] for name in _TOP_LEVEL_KNOBS},
        "buffers": buffers,
        "padded": candidate.pad_to_max_dimension,
        "settings": settings | {"buffers": buffers},
    }


def _candidate_of(document: dict[str, Any]) -> Candidate:
    """Read a candidate from its own JSON, or from a trial's JSON."""
    buffers = QueuedBuffers if "batch_queue_capacity" in document["buffers"] else Buffers
    values = {
        **document.get("settings", {}),
        **{name: document[name] for name in ("batch_size", *_TOP_LEVEL_KNOBS)},
        "resolution": Size(document["height"], document["width"]),
        "pad_to_max_dimension": document.get("padded", False),
        "optimizer": Optimizer(document["optimizer"]),
        "buffers": buffers(**document["buffers"]),
    }
    return Candidate(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()})


def converter(completed: Callable[[Candidate], Candidate] = lambda same: same) -> cattrs.Converter:
    """Return a dataclass-JSON converter. `completed` adds the knobs that a stored candidate lacks."""
    made = cattrs.Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
    made.register_unstructure_hook(Candidate, candidate_json)
    made.register_structure_hook(Candidate, lambda fields, _: completed(_candidate_of(fields)))
    return made


def refuse_if_newer(stored_format: object, supported: int, place: object) -> None:
    """Raise InputError unless the stored format is one that this version of autotune can read."""
    if not isinstance(stored_format, int):
        message = f"its `format` is {stored_format!r}, but must be a bare whole number, such as {supported}"
        raise InputError.of(message, place)
    if stored_format > supported:
        message = f"this is in format {stored_format}, and this autotune reads up to {supported}. Upgrade autotune"
        raise InputError.of(message, place)


def read_json(path: Path, supported_format: int) -> dict[str, Any]:
    """Parse one of autotune's JSON files. Raise InputError if a newer version wrote it."""
    document: dict[str, Any] = json.loads(path.read_bytes())
    refuse_if_newer(document["format"], supported_format, path)
    return document


def trial_json(trial: Trial, with_resamples: bool = False) -> dict[str, Any]:
    """Return a trial as flat JSON. Only the database keeps the bootstrap resamples of its scores."""
    measured = dataclasses.asdict(trial.measured)
    if not with_resamples:
        for score in measured["scores"]:
            del score["resampled_aps"]
    other_fields = {k: v for k, v in vars(trial).items() if k not in ("candidate", "measured")}
    return {
        "number": trial.number,
        "stage": trial.stage,
        "outcome": measured.pop("outcome"),
        "reason": measured.pop("reason"),
        **candidate_json(trial.candidate),
        "ap": trial.ap,
        "ap50": trial.score.ap50 if trial.score else None,
        **other_fields,
        "length": trial.length and dataclasses.asdict(trial.length),
        **measured,
    }


def result_json(result: Result) -> dict[str, Any]:
    """Return the contents of result.json."""
    rest = dataclasses.asdict(dataclasses.replace(result, baseline=None, winner=None, trials=()))
    del rest["trials"]  # so that the long list comes last
    return {
        "format": FORMAT,
        **rest,
        "baseline": result.baseline and trial_json(result.baseline),
        "winner": result.winner and trial_json(result.winner),
        "trials": [trial_json(trial) for trial in result.trials],
    }


_TRIAL_READER, _RESULT_READER = converter(), converter()
_RESULT_READER.register_structure_hook(Trial, lambda document, _: trial_of(document))


def trial_of(document: dict[str, Any]) -> Trial:
    """Read a trial from flat JSON, which has its candidate's and measurement's keys at the top level."""
    nested = {**document, "candidate": document, "measured": document}
    return _TRIAL_READER.structure(nested, Trial)


def result_of(document: dict[str, Any]) -> Result:
    return _RESULT_READER.structure(document, Result)
