"""The `evaluate` command: score a checkpoint on the validation set, and show its mistakes."""

import contextlib
import dataclasses
import json
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.files import scratch_folder
from autotune.core.model_results import Evaluation
from autotune.core.progress import Progress
from autotune.inference.model_worker import ModelWorker
from autotune.inference.trained_model import ModelRequest, open_model
from autotune.report import evaluation as report
from autotune.report import pictures
from autotune.store.model_folder import ModelFolder
from autotune.store.outputs import Outputs, file_digest

FORMAT = 1

_RECORD, _PAGE = "evaluation.json", "evaluation.html"
_PICTURE_NAMES = {
    kind: [f"{kind}-{number}.jpg" for number in range(1, pictures.IMAGES_PER_KIND + 1)]
    for kind in (pictures.WORST, pictures.TYPICAL)
}


def evaluate(request: ModelRequest, out: Path | None, progress: Progress) -> Evaluation:
    """Score a model folder, and write the report to `out` or else to the folder's `evaluation/`."""
    with scratch_folder() as scratch:
        model = open_model(request, scratch, progress)
        reader, findings = model.validation_set()
        for finding in findings:
            progress.finding(finding)
        outputs = Outputs(out or model.folder.evaluation)
        picture_names = [name for names in _PICTURE_NAMES.values() for name in names]
        outputs.claim([_RECORD, _PAGE, *report.PLOTS, *picture_names])
        with ModelWorker(model.trainer, model.generation, request.memory, progress) as worker:
            step = worker.load(model.load_job)
            # The .index file holds each variable's checksum, so its digest identifies the weights.
            checkpoint_digest = file_digest(Path(f"{model.checkpoint}.index"))
            metrics, _ = worker.score(model)
            if metrics is None:
                message = "the validation records hold no object of the label map's classes. Check them with `autotune check`"
                raise InputError.of(message, reader.files[0])
            progress.stage("Drawing the detections")
            names = model.label_map.names
            drawn = pictures.truth_beside_detections(worker.detections_path, reader.files, names)

    for name in picture_names:
        outputs.remove(name)
    free_names = {kind: iter(names) for kind, names in _PICTURE_NAMES.items()}
    paths = [outputs.write(next(free_names[picture.kind]), picture.jpeg) for picture in drawn]
    export_folder = (model.folder.path if out is None else outputs.folder) / "export"
    evaluation = Evaluation(
        **vars(metrics),
        checkpoint=model.checkpoint,
        step=step,
        pictures=tuple(map(str, paths)),
        report=str(outputs.folder / _PAGE),
        findings=tuple(findings),
        next_command=request.command("export-model", "--out", export_folder),
    )
    document = evaluation_json(evaluation) | {"checkpoint_digest": checkpoint_digest}
    outputs.write(_RECORD, json.dumps(document, indent=1) + "\n")
    plots = report.plots(evaluation)
    for name, plot in plots.items():
        outputs.write(name, plot)
    outputs.write(_PAGE, report.page(evaluation, plots, drawn))
    return evaluation


def evaluation_json(evaluation: Evaluation) -> dict[str, object]:
    return {"format": FORMAT, **dataclasses.asdict(evaluation)}


def known_threshold(folder: ModelFolder, prefix: str, step: int | None) -> float | None:
    """Return the score threshold that `evaluate` stored for this checkpoint, or None."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        document = json.loads((folder.evaluation / _RECORD).read_bytes())
        digest = document.get("checkpoint_digest")  # Earlier releases of autotune stored none.
        if document["step"] == step and digest in (file_digest(Path(f"{prefix}.index")), None):
            return float(document["threshold"])
    return None
