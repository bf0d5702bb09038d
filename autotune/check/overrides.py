"""Point a config at other files, so that one from the zoo or another machine runs unedited."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from autotune.check import checkpoint_rules
from autotune.check.inspected import Fetch
from autotune.core.errors import InputError
from autotune.data import checkpoint
from autotune.data.label_map import read_label_map
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document, Symbol
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.paths import CHECKPOINT, EVAL_READERS, INPUT_PATH, LABEL_MAP, Role
from autotune.pipeline.schema import Schema

_WHAT_RECORDS_HOLD = ("mask_type", "num_keypoints", "num_additional_channels", "use_display_name")


@dataclass(frozen=True)
class Overrides:
    """None or empty leaves the config's own. An empty `checkpoint` drops the checkpoint."""

    train_records: tuple[str, ...] = ()
    eval_records: tuple[str, ...] = ()
    label_map: str | None = None
    checkpoint: str | None = None


def apply(
    config: Document,
    overrides: Overrides,
    schema: Schema,
    folders: tuple[Path, ...],
    fetch: Fetch | None = None,
) -> Document:
    given = (*overrides.train_records, *overrides.eval_records, overrides.label_map)
    for path in filter(None, given):
        paths.storable(path)
    if overrides.train_records:
        config = config.set_all((*TRAIN_READER, *INPUT_PATH), overrides.train_records)
    if overrides.eval_records:
        config = with_eval_records(config, overrides.eval_records)
    if overrides.label_map:
        for reader in paths.reader_paths(config):
            config = config.set((*reader, *LABEL_MAP), overrides.label_map)
        if keypoints := paths.keypoint_label_map(config):
            config = config.set(keypoints, overrides.label_map)
        classes = family.model_field(config, "num_classes")
        _, files = paths.resolve(overrides.label_map, Role.LABEL_MAP, folders)
        if classes and files:
            with contextlib.suppress(InputError):  # the checks report it, with all else
                config = config.set(classes, read_label_map(files[0], schema).highest_id)
    if overrides.checkpoint is not None:
        config = _with_checkpoint(config, overrides.checkpoint, folders, fetch)
    return config


def with_eval_records(config: Document, records: tuple[str, ...]) -> Document:
    """A config with no evaluation reader gets one, which reads what the training reader does."""
    reader = (*EVAL_READERS, 0)
    if not config.get(EVAL_READERS):
        config = config.set((*reader, "shuffle"), False).set((*reader, "num_epochs"), 1)
        for field, _ in config.get(TRAIN_READER).ListFields():
            if field.name.startswith("load_") or field.name in _WHAT_RECORDS_HOLD:
                value = config.get((*TRAIN_READER, field.name))
                if field.enum_type:
                    value = Symbol(field.enum_type.values_by_number[value].name)
                config = config.set((*reader, field.name), value)
    if not config.get((*reader, *LABEL_MAP)) and config.get((*TRAIN_READER, *LABEL_MAP)):
        config = config.set((*reader, *LABEL_MAP), config.get((*TRAIN_READER, *LABEL_MAP)))
    return config.set_all((*reader, *INPUT_PATH), records)


def _with_checkpoint(
    config: Document, written: str, folders: tuple[Path, ...], fetch: Fetch | None
) -> Document:
    """The version and type follow what it holds. One of its files, or its folder, will do."""
    written = checkpoint.prefix_of(written)
    if paths.is_remote(written) and fetch:
        with contextlib.suppress(OSError):  # the checks report it
            for index in fetch(written + ".index"):
                config = checkpoint_rules.fitted_to(
                    config, checkpoint.read_index(index.local, written)
                )
    prefix, files = paths.resolve(written, Role.CHECKPOINT, folders)
    if written and not files:
        places = (folder.absolute() / paths.expanded(written) for folder in folders)
        latest = (checkpoint.latest_under(place) for place in places if os.path.isdir(place))
        written = prefix = next(filter(None, latest), written)
    config = config.set(CHECKPOINT, paths.storable(written))
    return checkpoint_rules.fitted_to(config, checkpoint.read_checkpoint(prefix))
