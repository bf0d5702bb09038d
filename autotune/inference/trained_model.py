"""Find the config, label map and checkpoint of a model folder, whichever program trained it."""

from dataclasses import dataclass, replace
from pathlib import Path

from autotune.check.inspected import Inspection, Reader
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.files import write_text
from autotune.core.finding import Finding, FindingKind, Severity, errors
from autotune.core.generation import Generation
from autotune.core.progress import Progress
from autotune.data import checkpoint
from autotune.data.label_map import LabelMap
from autotune.options import settings
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.paths import EVAL_READER
from autotune.prepare import preflight
from autotune.prepare.preflight import Source
from autotune.runtime import limits
from autotune.runtime.trainer import Trainer
from autotune.store.model_folder import CONFIG, ModelFolder
from autotune.training import next_commands, resuming
from autotune.worker import messages

LATEST = "latest"


@dataclass(frozen=True)
class ModelRequest:
    """The options that `evaluate`, `export-model` and `predict` share."""

    path: Path  # A model folder. For `predict`, it may also be an export.
    pipeline: Path | None
    python: str | None
    overrides: Overrides  # Here `checkpoint` names the weights to load: a prefix, or "latest".
    memory: limits.Request

    def command(self, name: str, *more: str | Path) -> str:
        """Return the command line that runs another command on the same model and files."""
        given: list[tuple[str, str | Path | None]] = [
            ("--pipeline", self.pipeline),
            ("--checkpoint", self.overrides.checkpoint),
            ("--label-map", self.overrides.label_map),
            *(("--eval-records", path) for path in self.overrides.eval_records),
        ]
        options = [word for flag, value in given if value for word in (flag, value)]
        return next_commands.command([name, self.path, *more, *options], self.python, self.memory)


def model_request(path: Path, given: settings.Settings) -> ModelRequest:
    source = settings.source_of(path, given)
    pipeline = Path(given.pipeline) if given.pipeline else None
    return ModelRequest(path, pipeline, source.python, source.overrides, settings.memory_of(given))


@dataclass(frozen=True)
class TrainedModel:
    """An opened model folder. `config` has absolute paths, and is saved at `config_path`."""

    folder: ModelFolder
    checkpoint: str
    config: Document
    config_path: str
    label_map: LabelMap
    inspection: Inspection
    trainer: Trainer
    generation: Generation

    @property
    def load_job(self) -> messages.Load:
        return messages.Load(messages.CHECKPOINT, self.checkpoint, self.config_path)

    def reader(self, path: FieldPath, option: str) -> Reader:
        """Return the input reader at config field `path`. If it is empty, the error suggests `option`."""
        reader = next((reader for reader in self.inspection.readers if reader.path == path), None)
        inputs = [item for item in self.inspection.inputs if item.reader == path]
        records = [item for item in inputs if item.role is paths.Role.RECORDS]
        missing = [item for item in records if not item.files and not item.remote]
        if reader is None or missing or not reader.scanned.summary.records:
            kind = "training" if path == TRAIN_READER else "validation"
            at = f" at {', '.join(item.written for item in missing or records)}" if records else ""
            message = f"there are no {kind} records{at}. Name the records with {option}"
            raise InputError.of(message, self.config.file)
        files = set(map(str, reader.files))
        if problems := [error for error in errors(self.inspection.findings) if error.file in files]:
            raise InputError(problems)
        return reader

    def validation_set(self) -> tuple[Reader, list[Finding]]:
        """Return the validation reader, and the warnings about its records and its settings."""
        reader = self.reader(EVAL_READER, "--eval-records")
        files, kind = set(map(str, reader.files)), FindingKind.NO_VALIDATION_SET
        relevant = (f for f in self.inspection.findings if f.file in files or f.kind is kind)
        return reader, [f.as_warning() for f in relevant if f.severity is not Severity.NOTE]


def open_model(
    request: ModelRequest, scratch: Path, progress: Progress, max_scan_seconds: float = 20.0
) -> TrainedModel:
    """Check a model folder and return its model. The worker's config is written into `scratch`."""
    if not request.path.is_dir():
        message = "there is no such folder. Give the --model-dir of a training"
        raise InputError.of(message, request.path)
    folder = ModelFolder(request.path)
    prefix = _checkpoint(folder, request.overrides.checkpoint)
    pipeline = request.pipeline or _config_in(folder)
    labels = request.overrides.label_map
    if not labels and not request.pipeline and folder.labels_as_trained.is_file():
        labels = str(folder.labels_as_trained)
    overrides = replace(request.overrides, label_map=labels, checkpoint="")
    source = Source(pipeline, request.python, overrides)
    trainer = preflight.trainer_for(source, progress)
    inspection = preflight.inspect_source(source, trainer, scratch, progress, max_scan_seconds)
    if problems := errors(preflight.unsupported_by(trainer, inspection)):
        raise InputError(problems)

    config = preflight.runnable(inspection, scratch)
    if num_classes_path := family.model_field(config, "num_classes"):
        # --label-map also sets num_classes, but the weights need the value that they were trained with.
        original = resuming.read_config(pipeline, trainer.library(scratch).schema)
        config = config.set(num_classes_path, original.get(num_classes_path))
    label_map = inspection.label_maps.get(EVAL_READER) or inspection.label_maps.get(TRAIN_READER)
    if label_map is None:
        named = {item.written for item in inspection.inputs if item.role is paths.Role.LABEL_MAP}
        at = f" at {', '.join(sorted(named))}" if named else ""
        message = f"there is no usable label map{at}. Use --label-map to name the one that the model was trained with"
        raise InputError.of(message, pipeline)
    if config.get(paths.EVAL_READERS) and EVAL_READER not in inspection.label_maps:
        trained_with = config.get((*TRAIN_READER, *paths.LABEL_MAP))
        config = config.set((*EVAL_READER, *paths.LABEL_MAP), trained_with)
    write_text(scratch / CONFIG, config.text)
    path, generation = str(scratch / CONFIG), inspection.generation
    return TrainedModel(folder, prefix, config, path, label_map, inspection, trainer, generation)


def _checkpoint(folder: ModelFolder, name: str | None) -> str:
    """Return the prefix of the named checkpoint, or else of the best, or else of the latest."""
    if name and name != LATEST:
        # A name such as ckpt-3 may exist in the current folder too. The model folder is searched
        # first, unless the name is written as ./ckpt-3.
        bases = (Path.cwd(), folder.path) if name.startswith(".") else (folder.path, Path.cwd())
        places = (base / checkpoint.prefix_of(paths.expanded(name)) for base in bases)
        prefix = next((str(place) for place in places if Path(f"{place}.index").is_file()), None)
        if prefix is None:
            message = f"--checkpoint {name} is not a checkpoint. Give a prefix such as ckpt-3, or `latest`"
            raise InputError.of(message, folder.path)
    else:
        training = None if name else folder.training()
        best = training.best_checkpoint if training else None
        is_kept = best and Path(f"{best}.index").exists()
        prefix = best if is_kept else checkpoint.latest_under(folder.path)
    if prefix is None:
        message = "this folder holds no checkpoint. Give a training's --model-dir"
        raise InputError.of(message, folder.path)
    resuming.require_intact(prefix)
    if not checkpoint.read_checkpoint(prefix).has_weights:
        message = "this checkpoint was saved before the first step, and has no weights. Train until there is a later one"
        raise InputError.of(message, prefix)
    return prefix


def _config_in(folder: ModelFolder) -> Path:
    """Return the path of the config that trained the folder's checkpoints.

    `autotune train` saves that config as logs/as-trained.config, and as pipeline.config if that name
    is free. The second copy is preferred, because users update its paths after moving their data.
    """
    if folder.as_trained.is_file() and not folder.outputs.wrote(CONFIG):
        return folder.as_trained
    found = list(folder.path.glob(CONFIG)) or list(folder.path.glob("[!.]*.config"))
    if len(found) == 1:
        return found[0]
    message = "the folder does not say which config trained it. Name the config with --pipeline"
    raise InputError.of(message, folder.path)
