"""Results as JSON and back, format 1. docs/commands.md lists the keys.

A key that is added needs a default, so that what was stored without it still opens.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import cattrs

from autotune.core.candidate import Buffers, Candidate, Optimizer, QueuedBuffers, Size
from autotune.core.errors import InputError
from autotune.core.result import Result
from autotune.core.trial import Trial

FORMAT = 1

_OWN_KEYS = ("augmentations", "learning_rate", "epsilon", "optimizer", "decay")
_TRIAL_OWN = [f.name for f in dataclasses.fields(Trial) if f.name not in ("candidate", "measured")]


def candidate_json(candidate: Candidate) -> dict[str, Any]:
    """The main knobs have keys of their own, and `settings` has every knob by its name."""
    buffers = dataclasses.asdict(candidate.buffers)
    settings = {name: list(v) if isinstance(v, tuple) else v for name, v in candidate.items()}
    return {
        **candidate.shape._asdict(),
        **{name: settings[name] for name in _OWN_KEYS},
        "buffers": buffers,
        "padded": candidate.pad_to_max_dimension,
        "settings": settings | {"buffers": buffers},
    }


def candidate_of(document: dict[str, Any]) -> Candidate:
    buffers = QueuedBuffers if "batch_queue_capacity" in document["buffers"] else Buffers
    values = {
        **document.get("settings", {}),
        **{name: document[name] for name in ("batch_size", *_OWN_KEYS)},
        "resolution": Size(document["height"], document["width"]),
        "pad_to_max_dimension": document.get("padded", False),
        "optimizer": Optimizer(document["optimizer"]),
        "buffers": buffers(**document["buffers"]),
    }
    return Candidate(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()})


def converter(completed: Callable[[Candidate], Candidate] = lambda same: same) -> cattrs.Converter:
    """Between records and JSON. `completed` gives a stored candidate the knobs that it lacks."""
    made = cattrs.Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
    made.register_unstructure_hook(Candidate, candidate_json)
    made.register_structure_hook(Candidate, lambda fields, _: completed(candidate_of(fields)))
    return made


def refuse_if_newer(stored_format: object, ours: int, place: object) -> None:
    if not isinstance(stored_format, int):
        raise InputError.of(
            f"its format is {stored_format!r}. That must be a bare whole number, such as {ours}",
            place,
        )
    if stored_format > ours:
        raise InputError.of(
            f"this is in format {stored_format}, and this autotune reads up to {ours}. Upgrade autotune",
            place,
        )


def trial_json(trial: Trial, with_resamples: bool = False) -> dict[str, Any]:
    measured = dataclasses.asdict(trial.measured)
    if not with_resamples:
        for score in measured["scores"]:
            del score["resampled_aps"]
    return {
        "number": trial.number,
        "stage": trial.stage,
        "outcome": measured.pop("outcome"),
        "reason": measured.pop("reason"),
        **candidate_json(trial.candidate),
        "ap": trial.ap,
        "ap50": trial.score.ap50 if trial.score else None,
        **{name: getattr(trial, name) for name in _TRIAL_OWN},
        **measured,
    }


def result_json(result: Result) -> dict[str, Any]:
    rest = dataclasses.asdict(dataclasses.replace(result, baseline=None, winner=None, trials=()))
    del rest["trials"]  # so that the long list comes last
    return {
        "format": FORMAT,
        **rest,
        "baseline": result.baseline and trial_json(result.baseline),
        "winner": result.winner and trial_json(result.winner),
        "trials": [trial_json(trial) for trial in result.trials],
    }


_READER = converter()


def _nested(flat: dict[str, Any] | None) -> dict[str, Any] | None:
    """Each record takes its own keys from a trial's, and passes over the rest."""
    return flat and {**flat, "candidate": flat, "measured": flat}


def trial_of(document: dict[str, Any]) -> Trial:
    return _READER.structure(_nested(document), Trial)


def result_of(document: dict[str, Any]) -> Result:
    trials = {
        "baseline": _nested(document["baseline"]),
        "winner": _nested(document["winner"]),
        "trials": [_nested(trial) for trial in document["trials"]],
    }
    return _READER.structure(document | trials, Result)
