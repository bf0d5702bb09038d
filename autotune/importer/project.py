"""Write a project folder from labelled photos, or refresh it after photos were added."""

import glob
import json
import os
from dataclasses import asdict, dataclass, field, replace
from importlib import resources
from pathlib import Path

from google.protobuf import text_encoding

from autotune.check.inspected import Library
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.files import scratch_folder, write_text
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.spelling import option_name
from autotune.data.label_map import read_label_map
from autotune.importer import records, split, zoo
from autotune.importer.config import for_fine_tuning, read_config
from autotune.importer.folder import PhotoFolder, Side, Skipped
from autotune.importer.records import Sample
from autotune.pipeline import paths
from autotune.runtime.trainer import find_trainer
from autotune.store import formats
from autotune.store.outputs import Outputs

_CONFIG, STUDY, _LABEL_MAP = "pipeline.config", "nightly.toml", "label_map.pbtxt"
_STATE, _CONTACT_SHEET, _WORKFLOW = "init.json", "contact_sheet.jpg", "nightly-workflow.yml"
_TRAIN, _VALIDATION = "train.record", "val.record"
_STUDY_TEXT = f"""\
# `autotune nightly` and `autotune search --study` read this. Paths are relative to this file.
format = 1
pipeline = "{_CONFIG}"
label_map = "{_LABEL_MAP}"  # This also sets num_classes, so an edited config keeps up with new classes.
history = "results"  # results/pipeline.config is always the latest confirmed config.
budget = "2h"

[limits]
host_memory = "80%"  # A stated limit is the same every night.
"""


@dataclass(frozen=True)
class Project:
    """What `init` wrote. `findings` are the problems that `autotune check` finds in the project."""

    config: str
    study: str
    label_map: str
    train_records: str
    eval_records: str
    contact_sheet: str
    classes: list[str]
    train_images: int
    eval_images: int
    boxes: int
    skipped: list[Skipped]
    findings: list[Finding]


@dataclass
class _State:
    """The contents of init.json: the model, each photo's set, and each class's id."""

    format: int = 1
    model: str = ""
    sides: dict[str, Side] = field(default_factory=dict)  # by file hash and by name
    class_ids: dict[str, int] = field(default_factory=dict)  # including former classes


def write_project(
    photos: Path, out: Path, model: str | None, progress: Progress, python: str | None = None
) -> Project:
    """Import `photos` into `out`. Nothing is written until every input has been read."""
    photos, out = photos.absolute(), Path(paths.storable(str(out.absolute())))
    _require_separate_folders(photos, out)
    outputs, state = Outputs(out), _read_state(out / _STATE)
    progress.stage("Reading the labels")
    folder = PhotoFolder(photos, out, progress)
    labelled = folder.labelled_photos()
    with scratch_folder() as scratch:
        library = find_trainer(python, progress).library(scratch)
        pretrained = _choose_model(model, state, outputs, progress)
        config = read_config((pretrained or out) / _CONFIG, library)
        samples = records.convert_all(labelled, folder, config, scratch, progress)
        train, validation = split.split(samples, state.sides, folder)
        class_ids = _class_ids(train + validation, state, outputs, library)

        progress.stage("Writing the records")
        outputs.claim([_TRAIN, _VALIDATION, _CONTACT_SHEET])
        write_text(out / _STATE, json.dumps(asdict(state), indent=1, sort_keys=True))
        _write_data(outputs, train, validation, class_ids)
        if pretrained:
            files = Overrides(
                # The Object Detection API reads a records path as a pattern.
                train_records=(glob.escape(str(out / _TRAIN)),),
                eval_records=(glob.escape(str(out / _VALIDATION)),),
                label_map=str(out / _LABEL_MAP),
                checkpoint=zoo.checkpoint_in(pretrained, state.model),
            )
            outputs.write(_CONFIG, for_fine_tuning(config, files, train, validation, library).text)
        if outputs.may_write(STUDY):
            outputs.write(STUDY, _STUDY_TEXT)
        if outputs.may_write(_WORKFLOW):
            outputs.write(_WORKFLOW, (resources.files(__package__) / _WORKFLOW).read_bytes())
        findings = inspect(out / _CONFIG, library, Overrides(), progress).findings
    problems = (finding for finding in findings if finding.severity is not Severity.NOTE)
    return Project(
        config=str(out / _CONFIG),
        study=str(out / STUDY),
        label_map=str(out / _LABEL_MAP),
        train_records=str(out / _TRAIN),
        eval_records=str(out / _VALIDATION),
        contact_sheet=str(out / _CONTACT_SHEET),
        classes=list(class_ids),
        train_images=len(train),
        eval_images=len(validation),
        boxes=sum(len(sample.boxes) for sample in train + validation),
        skipped=folder.skipped,
        # The import has succeeded, so even what `check` calls an error is a warning here.
        findings=[replace(problem, severity=Severity.WARNING) for problem in problems],
    )


def _require_separate_folders(photos: Path, out: Path) -> None:
    """Refuse an `out` that is the photo folder, or a subfolder with the user's files in it."""
    if not photos.is_dir():
        message = "this is not a folder. Name the unpacked folder with the photos and their labels"
        raise InputError.of(message, photos)
    has_other_files = any(out.glob("[!.]*")) and not (out / _STATE).exists()
    is_inside = out.resolve().is_relative_to(photos.resolve())
    if out.resolve() == photos.resolve() or (is_inside and has_other_files):
        message = f"init never changes the photo folder, so it cannot write here. Name a new folder with {option_name('out')}"
        raise InputError.of(message, out)


def _read_state(path: Path) -> _State:
    if not path.exists():
        return _State()
    try:
        return formats.converter().structure(formats.read_json(path, _State.format), _State)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        message = "this file records the split, and is damaged. Restore it, or delete it to split the photos afresh"
        raise InputError.of(message, path) from error


def _choose_model(
    model: str | None, state: _State, outputs: Outputs, progress: Progress
) -> Path | None:
    """Set `state.model` and return its folder. Return None if the user's edited config is kept."""
    if model and os.path.exists(path := os.path.expanduser(model)):
        model = os.path.abspath(path)
    if outputs.may_write(_CONFIG):
        state.model = model or state.model or zoo.DEFAULT_MODEL
        return zoo.model_folder(state.model, progress)
    if model and model != state.model:
        message = f"you have edited this config, so init keeps it and cannot apply {option_name('model')}. Move the config elsewhere, or leave out {option_name('model')}"
        raise InputError.of(message, outputs.folder / _CONFIG)
    # The edited config may name a cached checkpoint, so refill the cache if it has been cleared.
    if zoo.MODEL_NAME.fullmatch(state.model) or os.path.isfile(state.model):
        zoo.model_folder(state.model, progress)
    progress.say(f"{outputs.folder / _CONFIG} has your edits, so it is left as it is.")
    return None


def _write_data(
    outputs: Outputs, train: list[Sample], validation: list[Sample], class_ids: dict[str, int]
) -> None:
    """Write the records, the label map and the contact sheet."""
    with outputs.scratch() as staging:
        records.write_records(staging / _TRAIN, train, class_ids)
        records.write_records(staging / _VALIDATION, validation, class_ids)
        if outputs.may_write(_LABEL_MAP):
            outputs.write(_LABEL_MAP, _label_map_text(class_ids))
        for name in (_TRAIN, _VALIDATION):
            outputs.move_in(staging / name, name)
    outputs.write(_CONTACT_SHEET, records.contact_sheet(train + validation, class_ids))


def _class_ids(
    samples: list[Sample], state: _State, outputs: Outputs, library: Library
) -> dict[str, int]:
    """Return the id of each class that has boxes. A class keeps any id that it had before."""
    path = outputs.folder / _LABEL_MAP
    known = read_label_map(path, library.schema).ids if path.exists() else {}
    is_edited = not outputs.may_write(_LABEL_MAP)
    if known and not is_edited:
        known = {name.encode(): number for name, number in state.class_ids.items()} | dict(known)
    names = {name for sample in samples for name in sample.classes}
    kept = {name: known[name.encode()] for name in names if name.encode() in known}
    # The ids start again from 1 if the old label map is unedited and none of its classes remain.
    last_id = max(known.values(), default=0) if kept or is_edited else 0
    new = {name: last_id + n for n, name in enumerate(sorted(names - kept.keys()), start=1)}
    if new and is_edited:
        message = f"you have edited this label map, so init keeps it, but it lacks some classes. If you renamed classes, restore each original `name` and put your new name in `display_name`. Otherwise add:\n{_label_map_text(new)}"
        raise InputError.of(message, path)
    state.class_ids = (state.class_ids if kept and not is_edited else {}) | kept | new
    return dict(sorted((kept | new).items(), key=lambda item: item[::-1]))


def _label_map_text(class_ids: dict[str, int]) -> str:
    return "".join(
        f'item {{\n  id: {number}\n  name: "{text_encoding.CEscape(name, as_utf8=True)}"\n}}\n'
        for name, number in class_ids.items()
    )
