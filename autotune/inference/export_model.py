"""The `export-model` command: export a checkpoint, then load the export again and score it."""

import timeit
from importlib import resources
from pathlib import Path

from autotune.check.inspected import Reader
from autotune.core.errors import InputError
from autotune.core.files import scratch_folder
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1
from autotune.core.model_results import Export, Metrics
from autotune.core.progress import Progress
from autotune.data import excerpts
from autotune.inference import tflite_file
from autotune.inference.export_format import ExportFormat
from autotune.inference.model_worker import BLANK_PHOTO, ModelWorker
from autotune.inference.trained_model import ModelRequest, TrainedModel, open_model
from autotune.pipeline import family
from autotune.pipeline.knobs import TRAIN_READER
from autotune.report import export as report
from autotune.report import pictures
from autotune.store import export_folder as files
from autotune.store.outputs import Outputs
from autotune.training import next_commands
from autotune.worker import messages

_CALIBRATION_IMAGES = 200
_TOLERATED_AP_DROP = 0.02
_SAMPLES = [f"{files.SAMPLES}/held-out-{number}.jpg" for number in (1, 2, 3)]
_SHARED_FILES = [files.LABELS, files.LABEL_MAP, *_SAMPLES]  # Every export in a folder writes these.


def export_model(
    request: ModelRequest, out: Path, kind: ExportFormat, progress: Progress
) -> Export:
    """Export a model into `out`, with its description, its labels and some sample photos."""
    name = files.TFLITE_NAMES[kind.quantize] if kind.is_tflite else files.SAVED_MODEL
    json_name, markdown_name = (str(Path(name).with_suffix(suffix)) for suffix in (".json", ".md"))

    with scratch_folder() as scratch:
        model = open_model(request, scratch, progress)
        findings = kind.check(model.config, model.generation)
        calibration = None
        if kind.quantize == "int8":
            reader = model.reader(TRAIN_READER, "--train-records, which int8 is calibrated on")
            calibration = str(_sample(reader, _CALIBRATION_IMAGES, scratch / "int8.record"))
        validation, warnings = _optional_validation_set(request, model)
        findings += warnings
        for finding in findings:
            progress.finding(finding)
        model_files = [name, files.FROZEN_GRAPH] if model.generation is TF1 else [name]
        outputs = Outputs(out)
        outputs.claim([*model_files, json_name, markdown_name, *_SHARED_FILES])
        _require_same_classes(outputs.folder, name, model)

        with outputs.scratch() as staging, outputs.scratch() as intermediate:
            job = messages.Export(
                model.config_path,
                str(staging / name),
                str(intermediate),
                kind.form,
                kind.quantize,
                kind.input_type,
                calibration,
            )
            description, metrics, seconds = _export_and_score(
                request, model, job, validation, progress
            )
            outputs.remove(json_name)  # A crash must not leave the old JSON with a new model.
            paths = [outputs.move_in(staging / file, file) for file in model_files]
        samples = _write_samples(outputs, validation, scratch)

    outputs.write(files.LABEL_MAP, model.label_map.source.text)
    outputs.write(json_name, description.json())
    if kind.is_tflite and outputs.may_write(files.SCRIPT):  # Users may have adapted the script.
        script = resources.files("autotune.inference") / files.SCRIPT
        outputs.write(files.SCRIPT, script.read_bytes())
    if warning := _ap_drop_warning(description, kind.quantize):
        findings.append(Finding(Severity.WARNING, warning, str(paths[0])))
        progress.finding(findings[-1])
    words: list[str | Path] = ["predict", paths[0], samples, "--out", out / "predictions"]
    return Export(
        path=str(paths[0]),
        format=kind.form,
        quantize=kind.quantize,
        input_type=description.interface["input"]["dtype"],
        bytes=sum(f.stat().st_size for f in (paths[0], *paths[0].rglob("*")) if f.is_file()),
        ap=description.ap,
        ap50=metrics.ap50 if metrics else None,
        checkpoint=model.checkpoint,
        checkpoint_ap=description.checkpoint_ap,
        seconds_per_image=seconds,
        threshold=description.threshold,
        frozen_graph=str(paths[1]) if model.generation is TF1 else None,
        labels=str(outputs.write(files.LABELS, _labels_text(model))),
        description=str(outputs.write(markdown_name, report.description_text(name, description))),
        findings=tuple(findings),
        next_command=next_commands.command(words, request.python, request.memory),
    )


def _export_and_score(
    request: ModelRequest,
    model: TrainedModel,
    job: messages.Export,
    validation: Reader | None,
    progress: Progress,
) -> tuple[files.Description, Metrics | None, float]:
    """Run the export. Return its description, its metrics and its seconds per image."""
    with ModelWorker(model.trainer, model.generation, request.memory, progress) as worker:
        step = worker.load(model.load_job)
        checkpoint_metrics = worker.score(model)[0] if validation else None
        progress.stage("Exporting")
        interface = worker.run(job, "the export").events_of(messages.Exported)[0].interface
        if job.form == messages.TFLITE:
            path, labels = Path(job.path), _labels_text(model)
            path.write_bytes(tflite_file.finish(path.read_bytes(), interface, model.config, labels))
        worker.load(messages.Load(job.form, job.path, interface=interface), "the export")
        if validation:
            metrics, seconds = worker.score(model)
        else:  # The first run is slow, so the second is the one that counts.
            times = timeit.repeat(lambda: worker.detect(BLANK_PHOTO), repeat=2, number=1)
            metrics, seconds = None, times[1]
    description = files.Description(
        form=job.form,
        generation=model.generation.name,
        interface=interface,
        first_class=0 if job.form == messages.TFLITE else 1,
        classes=model.label_map.names,
        threshold=metrics.threshold if metrics else None,
        ap=metrics.ap if metrics else None,
        checkpoint_ap=checkpoint_metrics.ap if checkpoint_metrics else None,
        step=step,
        trainer=f"TensorFlow {model.trainer.description.tensorflow_version}",
    )
    return description, metrics, seconds


def _optional_validation_set(
    request: ModelRequest, model: TrainedModel
) -> tuple[Reader | None, list[Finding]]:
    """Return the validation set, or None, and warnings. Unusable --eval-records are an error."""
    try:
        return model.validation_set()
    except InputError as error:
        if request.overrides.eval_records:
            raise
        message = f"the export will not be scored: {error.findings[0].message}"
        return None, [Finding(Severity.WARNING, message, error.findings[0].file)]


def _require_same_classes(folder: Path, name: str, model: TrainedModel) -> None:
    for other in files.exports_in(folder):
        if other.name != name and files.description_of(other).classes != model.label_map.names:
            message = "this earlier export has different classes, and the new export would overwrite its label files. Name another --out"
            raise InputError.of(message, other)


def _labels_text(model: TrainedModel) -> str:
    """Return one line for each class id from 1. TFLite's tools write an unused id as `???`."""
    field, names = family.model_field(model.config, "num_classes"), model.label_map.names
    ids = range(1, max(model.config.get(field) if field else 0, *names) + 1)
    return "".join(" ".join(names.get(class_id, "???").split()) + "\n" for class_id in ids)


def _ap_drop_warning(export: files.Description, quantize: str | None) -> str | None:
    before, after = export.checkpoint_ap, export.ap
    if before is None or after is None or before - after <= _TOLERATED_AP_DROP:
        return None
    fix = "Try --quantize float16" if quantize == "int8" else "Check it before you ship it"
    return f"the export lowers AP from {before:.3f} to {after:.3f}. {fix}"


def _sample(reader: Reader, count: int, path: Path) -> Path:
    """Write `count` records, drawn from the whole data set and all its classes, to `path`."""
    excerpts.copy_frames(excerpts.sample(reader.files, at_least=count)[:count], path)
    return path


def _write_samples(outputs: Outputs, validation: Reader | None, scratch: Path) -> Path | str:
    """Write a few validation photos to try the export on, as a user may have only TFRecord files.

    Return the photos' folder for the suggested `predict` command, or a placeholder without photos.
    """
    for name in _SAMPLES:
        outputs.remove(name)
    if validation is None:
        return "PHOTOS"
    records = _sample(validation, len(_SAMPLES), scratch / "samples.record")
    for index, _, image in pictures.stored_images([records], range(len(_SAMPLES))):
        outputs.write(_SAMPLES[index], pictures.jpeg_of(image))
    return outputs.folder / files.SAMPLES
