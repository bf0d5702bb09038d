"""The `predict` command: run a model on photos, and write pictures and COCO-style JSON."""

import itertools
import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from autotune.core.errors import InputError, TrainerError
from autotune.core.files import FULL_DISK, scratch_folder
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, TF2, Generation
from autotune.core.model_results import Prediction, SkippedPhoto
from autotune.core.progress import Progress
from autotune.core.units import counted
from autotune.data import photos
from autotune.inference.evaluate import known_threshold
from autotune.inference.model_worker import BLANK_PHOTO, ModelWorker
from autotune.inference.trained_model import ModelRequest, open_model
from autotune.metrics.evaluation import USUAL_THRESHOLD, threshold_or_usual
from autotune.report import pictures
from autotune.runtime.session import OutOfMemoryError
from autotune.runtime.trainer import Trainer, find_trainer
from autotune.store import export_folder
from autotune.store.model_folder import ModelFolder
from autotune.store.outputs import Outputs
from autotune.training.model_reports import is_model_folder
from autotune.worker import messages

_DETECTIONS = "detections.json"
_PICTURE_ENDING = ".detections.jpg"
_MAX_STEM_BYTES = 230  # This leaves room in a 255-byte file name for "-2" and _PICTURE_ENDING.


@dataclass(frozen=True)
class _Model:
    """What `predict` needs to know about a checkpoint or an export."""

    load_job: messages.Load
    trainer: Trainer
    generation: Generation
    names: dict[int, str]  # The class names by their ids in the label map.
    threshold: float | None = None  # The score threshold that is stored with an export.


def predict(
    request: ModelRequest,
    inputs: Sequence[Path],
    out: Path,
    threshold: float | None,
    progress: Progress,
) -> Prediction:
    """Detect objects in photos and folders of photos. A photo that fails is reported and skipped."""
    picture_names = _picture_names(inputs)
    skipped = []
    with scratch_folder() as scratch:
        model = _open(request, scratch, progress)
        outputs = Outputs(out)
        outputs.claim([_DETECTIONS, *picture_names.values()])
        with ModelWorker(model.trainer, model.generation, request.memory, progress) as worker:
            step = worker.load(model.load_job)
            if threshold is None:
                threshold = _default_threshold(request, model, step, progress)
            results = _Results(model.names, threshold, outputs)
            progress.stage(f"Running the model on {counted(len(picture_names), 'photo')}")
            try:
                for done, (path, name) in enumerate(picture_names.items()):
                    progress.advance(done, len(picture_names))
                    try:
                        photo = photos.upright(path)
                        results.add(path, name, photo, _detect(worker, model, photo))
                    except (photos.Unreadable, OSError) as error:
                        if isinstance(error, OSError) and error.errno in FULL_DISK:
                            raise
                        skipped.append(SkippedPhoto(str(path), str(error)))
                        progress.finding(Finding(Severity.WARNING, f"skipped: {error}", str(path)))
            finally:  # Even after an interrupt, detections.json must match the written pictures.
                if results.images:
                    outputs.write(_DETECTIONS, results.coco_json())
    if not results.images:
        raise InputError.of(f"none of the photos can be read: {skipped[0].reason}", skipped[0].path)
    return Prediction(
        model=model.load_job.path,
        path=str(outputs.folder / _DETECTIONS),
        images=len(results.images),
        detections=len(results.annotations),
        threshold=threshold,
        pictures=tuple(results.pictures),
        skipped=tuple(skipped),
    )


def _detect(worker: ModelWorker, model: _Model, photo: Image.Image) -> messages.Found:
    """Run the model on a photo. Raise Unreadable if the model fails on this photo only."""
    try:
        return worker.detect(photo)
    except (InputError, TrainerError) as error:
        worker.load(model.load_job)
        worker.detect(BLANK_PHOTO)  # This raises if the model fails on every photo.
        problem = "ran out of memory" if isinstance(error, OutOfMemoryError) else "failed"
        reason = f"the model {problem} on its {photo.width} x {photo.height} pixels"
        raise photos.Unreadable(reason) from error


def _picture_names(inputs: Sequence[Path]) -> dict[Path, str]:
    """Map each photo to a unique file name for its annotated copy.

    Annotated copies from an earlier run are not taken as photos, unless `inputs` names them.
    """
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for path, relative in photos.find(inputs):
        if not path.name.endswith(_PICTURE_ENDING) or path in inputs:
            short = relative.stem
            while len(os.fsencode(short)) > _MAX_STEM_BYTES:
                short = short[:-1]
            stem = (relative.parent / short).as_posix()
            stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            free = next(candidate for candidate in stems if candidate.casefold() not in taken)
            taken.add(free.casefold())
            names[path] = free + _PICTURE_ENDING
    if not names:
        message = "there is no photo here, such as a .jpg or .png file"
        raise InputError.of(message, next(iter(inputs), None))
    return names


def _open(request: ModelRequest, scratch: Path, progress: Progress) -> _Model:
    """Open a model folder, an export, or the newest export in a folder."""
    path = Path(os.path.abspath(request.path))
    if not path.exists():
        message = "there is no such model. Give a model folder, or an export"
        raise InputError.of(message, request.path)
    is_export = path.is_file() or (path / "saved_model.pb").is_file()
    exports = [path] if is_export else export_folder.exports_in(path)
    if is_model_folder(path) or not exports:
        model = open_model(request, scratch, progress, max_scan_seconds=0.0)
        return _Model(model.load_job, model.trainer, model.generation, model.label_map.names)
    if request.pipeline or request.overrides.checkpoint or request.overrides.label_map:
        message = "--pipeline, --checkpoint and --label-map are for a model folder, and this is an export. Leave them out"
        raise InputError.of(message, request.path)
    export = export_folder.description_of(exports[-1])
    trainer = find_trainer(request.python, progress)
    progress.say(f"Trainer: {trainer}")
    load_job = messages.Load(export.form, str(exports[-1]), interface=export.interface)
    generation = TF1 if export.generation == TF1.name else TF2
    return _Model(load_job, trainer, generation, export.classes, export.threshold)


def _default_threshold(
    request: ModelRequest, model: _Model, step: int | None, progress: Progress
) -> float:
    best = model.threshold
    if model.load_job.form == messages.CHECKPOINT:
        best = known_threshold(ModelFolder(request.path), model.load_job.path, step)
    if best is None:
        message = f"The score threshold is {USUAL_THRESHOLD}, because no measured threshold is stored with this model. Set it with --threshold, or run `autotune evaluate` to find the best threshold."
        progress.say(message)
    return threshold_or_usual(best)


class _Results:
    """Writes an annotated copy of each photo, and collects the detections in COCO's format."""

    def __init__(self, names: dict[int, str], threshold: float, outputs: Outputs) -> None:
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []
        self.pictures: list[str] = []
        self._names, self._threshold, self._outputs = names, threshold, outputs

    def add(self, path: Path, picture_name: str, photo: Image.Image, found: messages.Found) -> None:
        kept = [
            (index + 1, score, [min(max(side, 0.0), 1.0) for side in box])
            for index, score, box in zip(found.classes, found.scores, found.boxes, strict=True)
            if score >= self._threshold and index + 1 in self._names and math.isfinite(sum(box))
        ]
        labelled = [(n, f"{self._names[n]} {score:.2f}", box) for n, score, box in kept]
        picture = pictures.photo_with(photo, labelled)
        self.pictures.append(str(self._outputs.write(picture_name, picture)))
        (width, height), image_id = photo.size, len(self.images) + 1
        self.images.append(
            {"id": image_id, "file_name": str(path), "width": width, "height": height}
        )
        for class_id, score, (top, left, bottom, right) in kept:
            box = [left * width, top * height, (right - left) * width, (bottom - top) * height]
            annotation = {
                "id": len(self.annotations) + 1,
                "image_id": image_id,
                "category_id": class_id,
                "bbox": [round(side, 2) for side in box],
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "score": round(score, 5),
            }
            self.annotations.append(annotation)

    def coco_json(self) -> str:
        document = {
            "info": {"description": f"Detections with a score of {self._threshold:g} or more"},
            "images": self.images,
            "categories": [{"id": number, "name": name} for number, name in self._names.items()],
            "annotations": self.annotations,
        }
        return json.dumps(document, indent=1) + "\n"
