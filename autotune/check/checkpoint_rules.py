"""Checks a fine-tuning checkpoint against the config, using only the checkpoint's index."""

import re
from collections.abc import Iterator
from pathlib import Path

from autotune.check.contradictions import Context
from autotune.core.finding import Finding
from autotune.core.generation import TF1, TF2, Generation
from autotune.core.units import counted
from autotune.data import checkpoint
from autotune.data.checkpoint import Checkpoint
from autotune.data.file_kinds import FileKind, kind_of_file, mistaken_for
from autotune.pipeline import family
from autotune.pipeline.document import Document, Symbol
from autotune.pipeline.paths import CHECKPOINT, Input

VERSION = ("train_config", "fine_tune_checkpoint_version")
TYPE = ("train_config", "fine_tune_checkpoint_type")
_FROM_DETECTOR = ("train_config", "from_detection_checkpoint")

_V2 = 2  # the value of CheckpointVersion.V2 in train.proto
_FAMILIES = {"ssd": "an SSD", "faster_rcnn": "a Faster R-CNN", "center_net": "a CenterNet"}
_CORRUPT_INDEX = "the checkpoint's .index file is cut off or corrupt. Copy or download it again"


def type_of(config: Document) -> str:
    """Return the fine_tune_checkpoint_type that takes effect."""
    return config.get(TYPE) or ("detection" if config.get(_FROM_DETECTOR) else "classification")


def adapted_to(config: Document, saved: Checkpoint) -> Document:
    """Return the config with a fine_tune_checkpoint_version and _type that can load `saved`."""
    if saved.object_based:
        config = config.set(VERSION, Symbol("V2"))
    if saved.type and not _type_loads(config, saved):
        config = config.set(TYPE, saved.type)
    return config


def _type_loads(config: Document, saved: Checkpoint) -> bool:
    """Tell whether fine_tune_checkpoint_type can load the checkpoint, as far as its index shows."""
    if family.family_of(config) not in _FAMILIES:  # A custom model defines its own types.
        return True
    if type_of(config) == "full":
        return not saved.type or (saved.whole_detector and saved.object_based)
    return type_of(config) in ([saved.type] if saved.type else ["classification", "detection"])


def forgotten_checkpoint(config: Document, context: Context) -> Iterator[Finding]:
    """Warn if a small data set would train from scratch, in a config written for fine-tuning."""
    commented_out = re.search(r"#.*fine_tune_checkpoint\s*:", config.text)
    intended = commented_out or any(map(config.has, (CHECKPOINT, TYPE, VERSION, _FROM_DETECTOR)))
    if intended and context.is_small and not config.get(CHECKPOINT):
        message = f"the config was written for fine-tuning, but it names no fine_tune_checkpoint, so training starts from scratch with random weights. A model learns little that way from {counted(context.records or 0, 'image')}. Name a checkpoint, or pass --no-checkpoint to train from scratch"
        yield config.warning(CHECKPOINT, message)


def findings(config: Document, named: Input, generation: Generation) -> Iterator[Finding]:
    """Check that a local path names a complete checkpoint that suits the config."""
    file, prefix = named.files[0], checkpoint.prefix_of(named.written)
    if prefix != named.written:
        message = f'fine_tune_checkpoint names one of a checkpoint\'s files. Give the prefix that they share: "{prefix}"'
        yield config.error(CHECKPOINT, message)
    elif file.name == "checkpoint" and (latest := checkpoint.latest_in(file.parent)):
        message = f'this file only lists checkpoints. Give the prefix of one: "{latest}"'
        yield config.error(CHECKPOINT, message)
    elif not (saved := checkpoint.read_checkpoint(named.resolved)).intact:
        yield config.error(CHECKPOINT, _why_unreadable(file))
    else:
        if problem := _data_problem(saved):
            yield config.error(CHECKPOINT, problem)
        yield from mismatches(config, saved, generation)


def mismatches(config: Document, saved: Checkpoint, generation: Generation) -> Iterator[Finding]:
    """Compare the variables that a checkpoint's index lists with what the config expects."""
    if problem := _why_unusable(saved, generation):
        yield config.error(CHECKPOINT, problem)
        return
    if saved.object_based and config.get(VERSION) != _V2:
        message = "TF2 refuses a checkpoint unless the config gives its version. Set `fine_tune_checkpoint_version: V2`"
        yield config.error(VERSION if config.has(VERSION) else CHECKPOINT, message)
    if not _type_loads(config, saved):
        cause = f'the Object Detection API has no checkpoint type "{type_of(config)}"'
        if saved.type:
            holds = "a whole detector" if saved.whole_detector else "only a classifier"
            cause = f'the checkpoint holds {holds}, but is loaded as type "{type_of(config)}"'
        message = f'{cause}. Set `fine_tune_checkpoint_type: "{saved.type or "detection"}"`'
        yield config.error(TYPE if config.has(TYPE) else CHECKPOINT, message)
    model = family.family_of(config)
    if saved.family and model in _FAMILIES and saved.family != model:
        message = f"the checkpoint is of {_FAMILIES[saved.family]}, and the model is {_FAMILIES[model]}, so no variable matches. Use the checkpoint that came with this config, or pass --no-checkpoint"
        yield config.error(CHECKPOINT, message)


def _why_unusable(saved: Checkpoint, generation: Generation) -> str | None:
    if not saved.intact:
        return _CORRUPT_INDEX
    if saved.object_based != generation.object_checkpoints:
        other = TF2 if saved.object_based else TF1
        return f"this is not a {generation} checkpoint (it may be {other}'s), and the config is for {generation}. Take one from the {generation} model zoo, or pass --no-checkpoint"
    if not saved.has_weights:
        return "the checkpoint holds no weights, as when it was saved before a training's first step. Name a later checkpoint"
    return None


def _why_unreadable(file: Path) -> str:
    fix = 'Give the prefix of a checkpoint\'s .index and .data files, such as "checkpoint/ckpt-0"'
    if kind := kind_of_file(file):
        unpack = "Unpack it. " if kind in (FileKind.GZIP, FileKind.ZIP, FileKind.TAR) else ""
        problem = mistaken_for(kind, "a TensorFlow checkpoint", unpack + fix)
        return f"the checkpoint {file.name}: {problem}"
    if file.suffix == ".index":
        return _CORRUPT_INDEX
    return f"{file.name} is not a TensorFlow checkpoint. {fix}"


def _data_problem(saved: Checkpoint) -> str | None:
    if missing := saved.missing_files:
        return f"the checkpoint has its .index file but no {missing[0].name}. Copy that file too"
    if not saved.short_files:
        return None
    file = saved.short_files[0]
    if (kind := kind_of_file(file)) in (FileKind.LFS, FileKind.WEB_PAGE):
        return f"the checkpoint's {file.name}: {mistaken_for(kind, 'its data', '')}"
    sizes = f"{file.stat().st_size:,} of {saved.data_bytes[file]:,} bytes"
    return f"the checkpoint's {file.name} is cut off, at {sizes}. Copy or download it again"
