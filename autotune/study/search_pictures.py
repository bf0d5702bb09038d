"""Draw the detections of the winner and of the user's config on two validation images."""

import base64
from collections.abc import Mapping

from autotune.backend.jobs import TrialInputs
from autotune.core.result import Result
from autotune.pipeline import paths
from autotune.report import pictures
from autotune.store.trial_store import StoredPicture


def pictures_of(
    result: Result, inputs: TrialInputs, names: Mapping[int, str]
) -> list[StoredPicture]:
    """Return both configs' detections on the winner's worst image, and then on a typical image.

    A trial that ran in another process, or before a resume, has left no detections to draw.
    """
    files = [
        file
        for found in paths.inputs_of(inputs.probe_config, (inputs.scratch,))
        if found.role is paths.Role.RECORDS and found.field[:2] == (*paths.EVAL_READERS, 0)
        for file in found.files
    ]
    roles = ((result.baseline, "Your config"), (result.winner, "The winner"))
    labels = {trial.number: label for trial, label in roles if trial}
    drawn: dict[str, list[pictures.Picture]] = {}
    for number, label in reversed(labels.items()):
        trial, to_match = result.trials[number], next(iter(drawn.values()), None)
        path = inputs.detections(str(trial.measured.checkpoint))
        if trial.is_ok_and_scored and path.is_file():
            drawn[label] = pictures.truth_beside_detections(path, files, names, 1, to_match)
    return [
        StoredPicture(f"{label}, on {picture.caption}", base64.b64encode(picture.jpeg).decode())
        for same_image in zip(*drawn.values(), strict=False)
        for label, picture in zip(drawn, same_image, strict=True)
    ]
