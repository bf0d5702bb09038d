"""Decides whether a config may resume from the checkpoints in a model folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.result import same_digest
from autotune.data import checkpoint
from autotune.data.digest import digest_files, digest_records
from autotune.data.label_map import read_label_map
from autotune.pipeline import encoding, family, paths
from autotune.pipeline.differences import Difference, differences
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.schedule import NUM_STEPS, OPTIMIZER
from autotune.pipeline.schema import Schema
from autotune.store.model_folder import CONFIG, ModelFolder

_MAX_LISTED = 8
# These fields of `model` do not change what the weights mean.
_POST_PROCESSING = ("post_processing", "second_stage_post_processing")
_OUTSIDE_NETWORK = {*_POST_PROCESSING, "keypoint_label_map_path"}
# A checkpoint holds the state of the optimizer that trained it.
_OPTIMIZER_STATE = ((*OPTIMIZER, "optimizer"), (*OPTIMIZER, "use_moving_average"))
_RECORDS_REPLACED = "the training records have changed"


@dataclass(frozen=True)
class Start:
    """Names the checkpoint that a run resumes, and what has changed since it was saved."""

    train_digest: str | None  # of this run's training records
    checkpoint: str | None = None  # None if the run starts from step 0
    findings: tuple[Finding, ...] = ()
    training_changes: tuple[object, ...] = ()  # the differences that affect the weights
    # `scoring_digest` of the earlier config, or None if neither the config nor the records changed
    scoring_digest: str | None = None

    def require_something_to_train(self, step: int | None, steps: int, folder: ModelFolder) -> None:
        """Raise InputError if no step is left to train, but this run's settings or data differ."""
        if step and step >= steps and self.training_changes:
            message = f"the checkpoint here is at step {step:,}, so this run would train nothing, and its changes would have no effect ({_listed(self.training_changes)}). Name a new --model-dir, or raise --steps to continue from the checkpoint"
            raise InputError.of(message, folder.path)


def start_in(
    folder: ModelFolder, config: Document, inspection: Inspection, schema: Schema
) -> Start:
    """Return where the run starts. Raise InputError if this config cannot resume the checkpoint.

    The paths in `config` must be resolved.
    """
    digest, latest = train_digest(inspection), _checkpoint_to_resume(folder, config)
    if latest is None:
        return Start(digest)
    recorded = folder.as_trained if folder.as_trained.exists() else folder.path / CONFIG
    earlier = read_config(recorded, schema) if recorded.exists() else None
    if earlier is None or not earlier.has(("model",)):
        message = "the folder does not say which config trained its checkpoint, so this config is assumed to be the same"
        return Start(digest, latest, (Finding(Severity.WARNING, message, str(folder.path)),))

    resolved = paths.inputs_of(earlier, (Path.cwd(), recorded.parent))
    changes = differences(paths.with_resolved_paths(earlier, resolved), config)
    model_changes = [*filter(_changes_model, changes), *_class_changes(folder, inspection, schema)]
    if model_changes:
        message = f"the checkpoint here was trained with other model or optimizer settings, those of {recorded} ({_listed(model_changes)}). Name a new --model-dir"
        raise InputError.of(message, folder.path)

    training = folder.training()
    earlier_digest = training.train_digest if training else None
    has_digests = bool(digest and earlier_digest)
    data_changes = [] if same_digest(digest or "", earlier_digest or "") else [_RECORDS_REPLACED]
    if not changes and not data_changes:
        return Start(digest, latest)
    message = f"this run differs from the one that trained the checkpoint, and the changes apply only to the steps from there on: {_listed([*data_changes, *changes])}"
    if any(change.path == paths.CHECKPOINT for change in changes):
        message += ". A resumed training takes no weights from fine_tune_checkpoint"
    warning = Finding(Severity.WARNING, message, config.file)
    settings = [change for change in changes if _changes_training(change, has_digests)]
    return Start(digest, latest, (warning,), (*data_changes, *settings), scoring_digest(earlier))


def train_digest(inspection: Inspection) -> str | None:
    """Digest the training record files in order of size, so that renaming them changes nothing."""
    if not (reader := inspection.train):
        return None
    files = sorted(reader.files, key=lambda path: path.stat().st_size)
    return digest_records(files, [reader.scanned])


def scoring_digest(config: Document) -> str:
    """Digest the settings that affect AP. The digest is stored, so its format must not change."""
    fields = filter(None, (family.model_field(config, name) for name in _POST_PROCESSING))
    blocks = b"".join(config.get(field).SerializeToString(deterministic=True) for field in fields)
    return digest_files([], b"%d:" % config.message.eval_config.use_moving_averages + blocks)


def read_config(path: Path, schema: Schema) -> Document:
    text = encoding.read_text(path, encoding.MAX_CONFIG_BYTES).text
    return Document(text, schema.pipeline, str(path))


def require_intact(prefix: str) -> None:
    """Raise InputError if one of a checkpoint's files is missing, cut off or damaged."""
    saved = checkpoint.read_checkpoint(prefix)
    if not saved.has_data:
        broken = [*saved.missing_files, *saved.short_files, Path(prefix + ".index")][0]
        message = f"this file is missing, cut off or damaged. Copy it again, or delete {Path(prefix).name}.* to use the checkpoint before it"
        raise InputError.of(message, broken)


def _checkpoint_to_resume(folder: ModelFolder, config: Document) -> str | None:
    tuned_from = config.get(paths.CHECKPOINT)
    if tuned_from and Path(tuned_from).parent.resolve() == folder.path.resolve():
        message = "--model-dir is the folder of fine_tune_checkpoint, which the Object Detection API refuses. Name another --model-dir"
        raise InputError.of(message, folder.path)
    if latest := folder.latest():
        require_intact(latest)
    elif best := checkpoint.latest_in(folder.best):
        message = f"the folder has no checkpoint to resume, but holds an earlier training's best, {best}. Name another --model-dir, or delete best/"
        raise InputError.of(message, folder.path)
    return latest


def _class_changes(folder: ModelFolder, inspection: Inspection, schema: Schema) -> list[str]:
    label_map = inspection.label_maps.get(TRAIN_READER)
    if not label_map or not folder.labels_as_trained.exists():
        return []
    return [
        f"class {number}: {name!r} -> {label_map.names.get(number)!r}"
        for number, name in read_label_map(folder.labels_as_trained, schema).names.items()
        if label_map.names.get(number) != name
    ]


def _listed(changes: Sequence[object]) -> str:
    more = len(changes) - _MAX_LISTED
    return "; ".join(map(str, changes[:_MAX_LISTED])) + (f"; and {more} more" if more > 0 else "")


def _changes_model(change: Difference) -> bool:
    in_network = change.path[0] == "model" and not _OUTSIDE_NETWORK.intersection(change.path)
    return in_network or change.path in _OPTIMIZER_STATE


def _changes_training(change: Difference, has_digests: bool) -> bool:
    """Return whether a change affects the weights. Record digests, if known, replace input_path."""
    if change.path[:1] not in (("train_config",), TRAIN_READER) or change.path == NUM_STEPS:
        return False
    if has_digests and change.path[-1] == paths.INPUT_PATH[-1]:
        return False
    # Paths change whenever a project is moved, so only the files' names are compared.
    is_file = change.path[-1] in (paths.CHECKPOINT[-1], paths.INPUT_PATH[-1], paths.LABEL_MAP[-1])
    return not is_file or Path(change.old).name != Path(change.new).name
