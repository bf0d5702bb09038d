"""What is wrong with a fine-tuning checkpoint, as far as its index tells."""

from collections.abc import Iterator
from pathlib import Path

from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, TF2, Generation
from autotune.data import checkpoint
from autotune.data.checkpoint import Checkpoint
from autotune.data.file_kinds import FileKind, kind_of_file, mistaken_for
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath, Symbol
from autotune.pipeline.paths import CHECKPOINT, Input

VERSION = ("train_config", "fine_tune_checkpoint_version")
TYPE = ("train_config", "fine_tune_checkpoint_type")

_V2 = 2
_FAMILIES = {"ssd": "an SSD", "faster_rcnn": "a Faster R-CNN", "center_net": "a CenterNet"}
_CORRUPT_INDEX = "the checkpoint's .index file is cut off or corrupt. Fetch it again"
_ARCHIVES = (FileKind.GZIP, FileKind.ZIP, FileKind.TAR)


def type_of(config: Document) -> str:
    detector = config.message.train_config.from_detection_checkpoint
    return config.get(TYPE) or ("detection" if detector else "classification")


def fitted_to(config: Document, saved: Checkpoint) -> Document:
    """With the version and the type that read this checkpoint."""
    if saved.object_based:
        config = config.set(VERSION, Symbol("V2"))
    if saved.type and not _reads(config, saved):
        config = config.set(TYPE, saved.type)
    return config


def _reads(config: Document, saved: Checkpoint) -> bool:
    """A family of the user's own has types of its own."""
    if family.family_of(config) not in _FAMILIES:
        return True
    whole = saved.whole_detector and saved.object_based
    if saved.type:
        return type_of(config) in (saved.type, *["full"] * whole)
    return type_of(config) in ("classification", "detection", "full")


def findings(config: Document, found: Input, generation: Generation) -> Iterator[Finding]:
    prefix = checkpoint.prefix_of(found.written)
    if prefix != found.written:
        message = f'fine_tune_checkpoint names one of a checkpoint\'s files. Give the prefix that they share: "{prefix}"'
        yield _error(config, message)
        return
    file = found.files[0]
    if file.name == "checkpoint" and (latest := checkpoint.latest_in(file.parent)):
        message = f'this file only lists checkpoints. Give the prefix of one: "{latest}"'
        yield _error(config, message)
        return
    saved = checkpoint.read_checkpoint(found.resolved)
    if not saved.intact:
        yield _error(config, _unreadable(file))
        return
    if problem := _data_problem(saved):
        yield _error(config, problem)
    yield from of_contents(config, saved, generation)


def of_contents(config: Document, saved: Checkpoint, generation: Generation) -> Iterator[Finding]:
    own = family.family_of(config)
    if not saved.intact:
        yield _error(config, _CORRUPT_INDEX)
        return
    if saved.object_based != generation.object_checkpoints:
        other = TF2 if saved.object_based else TF1
        message = f"this is not a {generation} checkpoint (it may be {other}'s), and the config is for {generation}. Take one from the {generation} model zoo, or pass --no-checkpoint"
        yield _error(config, message)
        return
    if not saved.has_weights:
        message = "the checkpoint holds no weights, as when it was saved before a training's first step. Name a later one"
        yield _error(config, message)
        return
    if saved.object_based and config.get(VERSION) != _V2:
        message = "the TF2 trainer refuses a checkpoint unless told its version. Set `fine_tune_checkpoint_version: V2`"
        yield _error(config, message, VERSION)
    if not _reads(config, saved):
        holds = {"detection": "a whole detector", "classification": "a classifier alone"}
        cause = (
            f'the checkpoint holds {holds[saved.type]}, and is read as "{type_of(config)}"'
            if saved.type
            else f'the library has no checkpoint type "{type_of(config)}"'
        )
        cure = f'Set `fine_tune_checkpoint_type: "{saved.type or "detection"}"`'
        yield _error(config, f"{cause}. {cure}", TYPE)
    if saved.family and own in _FAMILIES and saved.family != own:
        message = f"the checkpoint is of {_FAMILIES[saved.family]}, and the model is {_FAMILIES[own]}, so no variable matches. Take the checkpoint that came with this config, or pass --no-checkpoint"
        yield _error(config, message)


def _error(config: Document, message: str, at: FieldPath = CHECKPOINT) -> Finding:
    return config.finding(Severity.ERROR, at if config.has(at) else CHECKPOINT, message)


def _unreadable(file: Path) -> str:
    kind = kind_of_file(file)
    cure = 'Give the prefix of a checkpoint\'s .index and .data files, such as "checkpoint/ckpt-0"'
    if kind in _ARCHIVES:
        cure = f"Unpack it. {cure}"
    if kind:
        return f"the checkpoint {file.name}: {mistaken_for(kind, 'a TensorFlow checkpoint', cure)}"
    if file.suffix == ".index":
        return _CORRUPT_INDEX
    return f"{file.name} is not a TensorFlow checkpoint. {cure}"


def _data_problem(saved: Checkpoint) -> str | None:
    if missing := saved.missing_files:
        return f"the checkpoint has its .index file and no {missing[0].name}. Copy that too"
    for file in saved.short_files:
        if (kind := kind_of_file(file)) in (FileKind.LFS, FileKind.WEB_PAGE):
            return f"the checkpoint's {file.name}: {mistaken_for(kind, 'its data', '')}"
        sizes = f"{file.stat().st_size:,} of {saved.data_bytes[file]:,} bytes"
        return f"the checkpoint's {file.name} is cut off, at {sizes}. Copy or download it again"
    return None
