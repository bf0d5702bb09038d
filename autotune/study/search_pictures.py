"""What the winner's and the baseline's probes found on a few held-out images, for the report."""

import base64
from collections.abc import Mapping

from autotune.backend.trainer import TrialInputs
from autotune.core.result import Result
from autotune.pipeline import paths
from autotune.report import pictures
from autotune.store.trial_store import StoredPicture

_OF_EACH_KIND = 1  # the winner's worst image, and a typical one


def pictures_of(
    result: Result, inputs: TrialInputs, names: Mapping[int, str]
) -> list[StoredPicture]:
    """Image by image. A probe that ran on another driver, or before a resume, has none."""
    files = [
        file
        for found in paths.inputs_of(inputs.to_probe, (inputs.scratch,))
        if found.role is paths.Role.RECORDS and found.field[:2] == (*paths.EVAL_READERS, 0)
        for file in found.files
    ]
    shown = {
        trial.number: whose
        for trial, whose in ((result.baseline, "Your config"), (result.winner, "The winner"))
        if trial
    }
    drawn: list[tuple[int, StoredPicture]] = []
    first = None
    for number, whose in reversed(shown.items()):
        trial = result.trials[number]
        path = inputs.detections(trial.candidate, trial.seed)
        if trial.scored_in_full and path.is_file():
            own = pictures.truth_beside_detections(path, files, names, _OF_EACH_KIND, like=first)
            first = first or own
            drawn += (
                (
                    place,
                    StoredPicture(
                        f"{whose}, on {one.caption}", base64.b64encode(one.jpeg).decode()
                    ),
                )
                for place, one in enumerate(own)
            )
    return [picture for _, picture in sorted(drawn, key=lambda pair: pair[0])]
