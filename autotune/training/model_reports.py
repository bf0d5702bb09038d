"""Implements `report` and `compare` for model folders."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from autotune.core.errors import InputError
from autotune.core.finding import Finding
from autotune.data import checkpoint
from autotune.diagnosis import event_files
from autotune.report import training_comparison
from autotune.report.training import training_lines, write_report
from autotune.store.model_folder import ModelFolder, training_json
from autotune.store.outputs import Outputs
from autotune.training.manual_runs import DescribedTraining, read_manual_run


class Printable(NamedTuple):
    """Holds a command's result, as a JSON document and as lines of text."""

    document: dict[str, Any]
    lines: list[str]


def is_model_folder(path: Path) -> bool:
    has_record = ModelFolder(path).record.is_file()
    return bool(has_record or checkpoint.latest_in(path) or event_files.files_in(path))


def report_model(path: Path) -> Printable:
    """Write a model folder's page and plot. Its training may still be running."""
    training, verdict, config = _read(path)
    findings: list[Finding] = []
    page = write_report(ModelFolder(path), training, findings.append, verdict, config)
    if page is None:
        raise InputError.of(findings[-1].message, findings[-1].file)
    training = replace(training, report=page)
    lines = [*map(str, findings), *training_lines(training, verdict)]
    return Printable(training_json(training), lines)


def compare_models(paths: Sequence[Path], out: Path) -> Printable:
    """Write the table, the plot and the page that compare several model folders."""
    folders = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    if len(folders) < 2:
        raise InputError.of("compare needs two model folders or more", paths[0])
    common = os.path.commonpath([folder.parent for folder in folders])
    trainings = {str(folder.relative_to(common)): _read(folder).training for folder in folders}
    digests = sorted((training.held_out_digest or "" for training in trainings.values()), key=len)
    for name, training in trainings.items():
        if prefix := training.held_out_digest:  # Older autotune stored only a digest's first half.
            longest = [digest for digest in digests if digest.startswith(prefix)][-1]
            trainings[name] = replace(training, held_out_digest=longest)
    return Printable(*training_comparison.write_comparison(trainings, Outputs(out)))


def _read(path: Path) -> DescribedTraining:
    if training := ModelFolder(path).training():
        return DescribedTraining(training, [], "")
    if event_files.files_in(path):
        return read_manual_run(path)
    if is_model_folder(path):
        message = "this model folder has neither event files nor a training.json. Run `autotune train` on it with its config, which scores its checkpoint and writes training.json"
    else:
        message = "this is not a model folder, as it has no training.json, checkpoint or event files. To compare trainings, name only model folders"
    raise InputError.of(message, path.absolute())
