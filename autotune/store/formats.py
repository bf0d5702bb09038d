"""Results as JSON, format 1. docs/commands.md lists the keys."""

import dataclasses
from typing import Any

from autotune.core.result import Result
from autotune.core.trial import Trial

FORMAT = 1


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
        **dataclasses.asdict(trial.candidate),
        "ap": trial.ap,
        "ap50": trial.score.ap50 if trial.score else None,
        "seed": trial.seed,
        "started_seconds": trial.started_seconds,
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
