"""Applies the options that replace a config's files, so that a zoo config runs without editing."""

import contextlib
import os
import re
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
from autotune.pipeline.paths import CHECKPOINT, EVAL_READER, EVAL_READERS, LABEL_MAP, Role
from autotune.pipeline.schedule import NUM_STEPS
from autotune.pipeline.schema import Schema

# These input reader fields say how to decode a record, so a new evaluation reader copies them.
_DECODING_FIELDS = r"(load|use|expand)_\w+|(input|mask)_type|num_(keypoints|additional_channels)"


@dataclass(frozen=True)
class Overrides:
    """Holds the values that replace the config's own. The defaults replace nothing."""

    train_records: tuple[str, ...] = ()
    eval_records: tuple[str, ...] = ()
    label_map: str | None = None
    checkpoint: str | None = None  # An empty string removes fine_tune_checkpoint.
    train_steps: int | None = None  # Like --num_train_steps, it leaves the schedule unchanged.

    @property
    def paths(self) -> list[str]:
        given = (*self.train_records, *self.eval_records, self.label_map, self.checkpoint)
        return list(filter(None, given))


def apply(
    config: Document,
    overrides: Overrides,
    schema: Schema,
    folders: tuple[Path, ...],
    fetch: Fetch | None = None,
) -> Document:
    """Return the config with the overrides. Relative paths are looked for in each of `folders`."""
    for path in overrides.paths:
        paths.storable(path)  # This raises InputError if the path is not UTF-8.
    if overrides.train_steps:
        config = config.set(NUM_STEPS, overrides.train_steps)
    if overrides.train_records:
        config = paths.with_records(config, TRAIN_READER, overrides.train_records)
    if overrides.eval_records:
        config = with_eval_records(config, overrides.eval_records)
    if overrides.label_map:
        for reader in paths.reader_paths(config):
            config = config.set((*reader, *LABEL_MAP), overrides.label_map)
        if keypoints := paths.keypoint_label_map(config):
            config = config.set(keypoints, overrides.label_map)
        classes = family.model_field(config, "num_classes")
        _, files = paths.resolve(overrides.label_map, Role.LABEL_MAP, folders)
        with contextlib.suppress(InputError, OSError):  # file_checks.py reports a faulty label map.
            if fetch and paths.is_remote(overrides.label_map):
                files = tuple(copy.local for copy in fetch(overrides.label_map))
            if classes and files:
                config = config.set(classes, read_label_map(files[0], schema).highest_id)
    if overrides.checkpoint is not None:
        config = _with_checkpoint(config, overrides.checkpoint, folders, fetch)
    return config


def with_eval_records(config: Document, records: tuple[str, ...]) -> Document:
    """Set the validation records. A missing evaluation reader is modelled on the training reader."""
    train_reader = config.get(TRAIN_READER)
    if not config.get(EVAL_READERS):
        config = config.set((*EVAL_READER, "shuffle"), False).set((*EVAL_READER, "num_epochs"), 1)
        for field, value in train_reader.ListFields():
            # A higher limit on boxes is copied so that the ground truth is not cut off.
            is_higher_limit = field.name == "max_number_of_boxes" and value > field.default_value
            if is_higher_limit or re.fullmatch(_DECODING_FIELDS, field.name):
                if field.enum_type:
                    value = Symbol(field.enum_type.values_by_number[value].name)
                config = config.set((*EVAL_READER, field.name), value)
    if not config.get((*EVAL_READER, *LABEL_MAP)):
        config = config.set((*EVAL_READER, *LABEL_MAP), train_reader.label_map_path)
    return paths.with_records(config, EVAL_READER, records)


def _with_checkpoint(
    config: Document, given: str, folders: tuple[Path, ...], fetch: Fetch | None
) -> Document:
    """Set the checkpoint, its version and its type. The user gives a prefix, file or folder."""
    prefix = checkpoint.prefix_of(given)
    if paths.is_remote(prefix) and fetch:
        with contextlib.suppress(OSError):  # file_checks.py reports an unreadable checkpoint.
            for index in fetch(prefix + ".index"):
                saved = checkpoint.read_index(index.local, prefix)
                config = checkpoint_rules.adapted_to(config, saved)
    absolute_prefix, files = paths.resolve(prefix, Role.CHECKPOINT, folders)
    if prefix and not files:  # If it is a folder, take the newest checkpoint in it.
        places = (folder.absolute() / paths.expanded(prefix) for folder in folders)
        latest = (checkpoint.latest_under(place) for place in places if os.path.isdir(place))
        prefix = absolute_prefix = next(filter(None, latest), prefix)
    config = config.set(CHECKPOINT, paths.storable(prefix))
    return checkpoint_rules.adapted_to(config, checkpoint.read_checkpoint(absolute_prefix))
