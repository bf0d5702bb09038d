"""Replace a published export with a new one, unless the new one is worse.

Both are scored on those images of the current validation set that neither model was trained on.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core import interrupts
from autotune.core.files import scratch_folder
from autotune.core.progress import Progress
from autotune.data import example, photos, tfrecord
from autotune.inference.model_worker import ModelWorker
from autotune.inference.trained_model import ModelRequest, TrainedModel, open_model
from autotune.pipeline.knobs import TRAIN_READER
from autotune.store import export_folder
from autotune.store.outputs import Outputs, digest
from autotune.worker import messages

# This file lists the digests of the published model's training images, and of their names.
_TRAINED_ON = "trained-on.txt"


@dataclass(frozen=True)
class Publication:
    """Whether the new export was published. The APs are None if there was nothing to compare."""

    published: bool
    reason: str
    ap: float | None = None
    previous_ap: float | None = None
    images: int | None = None  # How many validation images the two exports were scored on.


def publish(request: ModelRequest, export: Path, folder: Path, progress: Progress) -> Publication:
    """Copy `export`, which was made from the requested model, to `folder` unless it is worse."""
    with scratch_folder() as scratch:
        model = open_model(request, scratch, progress)
        training_files = model.reader(TRAIN_READER, "--train-records").files
        trained_on = {key for data in _records(training_files) for key in _digests(data)}
        if earlier := export_folder.exports_in(folder):
            listing = folder / _TRAINED_ON
            seen = trained_on.union(listing.read_text().split() if listing.exists() else ())
            outcome = _compare(request, model, export, earlier[-1], seen, progress)
        else:
            outcome = Publication(True, "no model had been published")
    if outcome.published:
        _replace(folder, export, trained_on)
    return outcome


def _records(files: Iterable[Path]) -> Iterator[bytes]:
    return (data for path in files for data in tfrecord.records(path))


def _digests(data: bytes) -> set[str]:
    """Digest a record's image and its file name, so that a renamed or resized copy still matches."""
    record = example.Example.FromString(data)
    images = example.values(record, example.IMAGE, example.BYTES)
    names = example.values(record, example.FILENAME, example.BYTES)
    originals = (os.fsencode(photos.original_name(os.fsdecode(name))) for name in names)
    return {digest(value) for value in (*images, *originals)}


def _has_objects(data: bytes) -> bool:
    record = example.Example.FromString(data)
    return bool(example.values(record, example.BOX_SIDES[0], example.FLOATS))


def _compare(
    request: ModelRequest,
    model: TrainedModel,
    new: Path,
    old: Path,
    seen: set[str],
    progress: Progress,
) -> Publication:
    """Decide whether `new` replaces `old`, by AP on validation images with no digest in `seen`."""
    if not export_folder.description_of(old).classes.items() & model.label_map.names.items():
        return Publication(True, "the published model has none of the new model's classes")
    unseen = [
        data for data in _records(model.validation_set()[0].files) if not _digests(data) & seen
    ]
    if not any(map(_has_objects, unseen)):
        reason = "every validation image either has no objects or was used to train one of the two models, so the models cannot be compared"
        return Publication(False, reason)
    with scratch_folder() as scratch:
        records = scratch / "unseen.record"
        with records.open("wb") as file:
            for data in unseen:
                tfrecord.write(file, data)
        overrides = replace(request.overrides, eval_records=(str(records),))
        model = open_model(replace(request, overrides=overrides), scratch, progress)
        with ModelWorker(model.trainer, model.generation, request.memory, progress) as worker:
            ap, previous_ap = (_ap(worker, model, export) for export in (new, old))
    reason = f"the new model has an AP of {ap:.3f} and the published one {previous_ap:.3f}, on the {len(unseen):,} validation images that neither was trained on"
    return Publication(ap >= previous_ap, reason, ap, previous_ap, len(unseen))


def _ap(worker: ModelWorker, model: TrainedModel, export: Path) -> float:
    description = export_folder.description_of(export)
    worker.load(messages.Load(description.form, str(export), interface=description.interface))
    metrics, _ = worker.score(model)
    return metrics.ap if metrics else 0.0


def _replace(folder: Path, export: Path, trained_on: set[str]) -> None:
    """Replace the exports in `folder` with `export`, less its sample photos, which may be private.

    The old export stays until the new one has been copied. The JSON description is removed first
    and moved in last, so even a kill leaves no export that looks complete but is not.
    """
    outputs = Outputs(folder)
    beside = [export.parent / name for name in export_folder.SHIPPED_BESIDE]
    paths = export, export.with_suffix(".md"), *beside, export.with_suffix(".json")
    sources = {path.name: path for path in paths if path.exists()}
    if not outputs.may_write(export_folder.SCRIPT):  # Users are expected to adapt the script.
        sources.pop(export_folder.SCRIPT, None)
    outputs.claim([_TRAINED_ON, *sources])
    with outputs.scratch() as copies:
        (copies / _TRAINED_ON).write_text("".join(f"{key}\n" for key in sorted(trained_on)))
        for name, path in sources.items():
            copy = shutil.copytree if path.is_dir() else shutil.copyfile
            copy(path, copies / name)
        with interrupts.deferred():
            for old in export_folder.exports_in(folder):
                for path in (old.with_suffix(".json"), old.with_suffix(".md"), old):
                    outputs.remove(path.name)
            for name in (_TRAINED_ON, *sources):
                outputs.move_in(copies / name, name)
