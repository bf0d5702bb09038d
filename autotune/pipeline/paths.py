"""Lists the files that a config names, and finds them on this machine."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from autotune.core.errors import InputError
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER

EVAL_READERS: FieldPath = ("eval_input_reader",)
EVAL_READER: FieldPath = (*EVAL_READERS, 0)
CHECKPOINT: FieldPath = ("train_config", "fine_tune_checkpoint")
# These are fields of a reader.
INPUT_PATH: FieldPath = ("tf_record_input_reader", "input_path")
LABEL_MAP: FieldPath = ("label_map_path",)
WEIGHTS = "sample_from_datasets_weights"


class Role(Enum):
    """Says what a path is for. Messages use the values."""

    RECORDS = "records"
    LABEL_MAP = "label map"
    CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Input:
    """One path in a config, with the local files that it leads to."""

    field: FieldPath
    role: Role
    written: str  # the path as the config gives it
    portable: str  # `written` as a glob pattern: brackets escaped, or `name@10` (shards) expanded
    resolved: str  # an absolute path or pattern that the Object Detection API understands
    files: tuple[Path, ...]

    @property
    def remote(self) -> bool:
        return is_remote(self.written)

    @property
    def for_evaluation(self) -> bool:
        return self.field[:1] == EVAL_READERS

    @property
    def reader(self) -> FieldPath:
        """The reader, or other block, that the path belongs to."""
        return self.field[: -len(INPUT_PATH) - 1] if self.role is Role.RECORDS else self.field[:-1]


def is_remote(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", path))


def storable(path: str) -> str:
    """Return the path, or raise InputError if it is not UTF-8 and so cannot go into a config."""
    if name := re.search(r"[^/]*[\udc80-\udcff][^/]*", path):  # Python's escapes for such bytes
        shown = os.fsencode(name[0]).decode(errors="backslashreplace")
        message = f"the name `{shown}` is not UTF-8, so no config can hold its path. Rename it"
        raise InputError.of(message)
    return path


def expanded(path: str) -> str:
    """Expand `~` and environment variables, which the Object Detection API itself does not."""
    return os.path.expanduser(os.path.expandvars(path))


def reader_paths(config: Document) -> list[FieldPath]:
    """Return the training reader, and then each evaluation reader."""
    return [TRAIN_READER, *((*EVAL_READERS, i) for i in range(len(config.get(EVAL_READERS))))]


def keypoint_label_map(config: Document) -> FieldPath | None:
    """Return the field of the separate label map that a CenterNet with keypoints reads."""
    path = family.model_field(config, "keypoint_label_map_path")
    return path if path and config.get(path[:-1]).keypoint_estimation_task else None


def inputs_of(config: Document, folders: tuple[Path, ...]) -> list[Input]:
    """List every path in a config. A relative one is looked for in each of `folders` in turn."""
    named = [(CHECKPOINT, Role.CHECKPOINT)] if config.get(CHECKPOINT) else []
    if keypoints := keypoint_label_map(config):
        named.append((keypoints, Role.LABEL_MAP))
    for reader in reader_paths(config):
        if config.get((*reader, *LABEL_MAP)):
            named.append(((*reader, *LABEL_MAP), Role.LABEL_MAP))
        # The Object Detection API never opens records whose sampling weight is 0.
        skipped = {i for i, w in enumerate(getattr(config.get(reader), WEIGHTS, ())) if not w}
        records = (i for i in range(len(config.get((*reader, *INPUT_PATH)))) if i not in skipped)
        named += [((*reader, *INPUT_PATH, index), Role.RECORDS) for index in records]
    inputs = []
    for field, role in named:
        portable = _portable(written := config.get(field), role, folders)
        inputs.append(Input(field, role, written, portable, *_locate(portable, role, folders)))
    return inputs


def with_resolved_paths(config: Document, inputs: list[Input]) -> Document:
    """Make the paths absolute. Patterns are not expanded, as each has one sampling weight."""
    resolved = {named.field: storable(named.resolved) for named in inputs if named.files}
    return config.replace(resolved)


def with_records(config: Document, reader: FieldPath, patterns: Sequence[str]) -> Document:
    """Replace a reader's records. Its sampling weights are kept only if there is one per pattern."""
    config = config.set_all((*reader, *INPUT_PATH), patterns)
    weights = getattr(config.get(reader), WEIGHTS, ())
    return config.set_all((*reader, WEIGHTS), ()) if 0 < len(weights) != len(patterns) else config


def resolve(written: str, role: Role, folders: tuple[Path, ...]) -> tuple[str, tuple[Path, ...]]:
    """Return the absolute form of a path, and the files that are there."""
    return _locate(_portable(written, role, folders), role, folders)


def _portable(written: str, role: Role, folders: tuple[Path, ...]) -> str:
    """Return a glob for records, trying `written` as a pattern, a literal name, then `name@10`."""
    if role is not Role.RECORDS:
        return written
    shards = re.sub(r"@(\d{1,5})$", lambda count: f"-?????-of-{int(count[1]):05d}", written)
    patterns = (written, glob.escape(expanded(written)), shards)
    default = shards if is_remote(written) else written
    return next((pattern for pattern in patterns if _locate(pattern, role, folders)[1]), default)


def _locate(path: str, role: Role, folders: tuple[Path, ...]) -> tuple[str, tuple[Path, ...]]:
    """Resolve `path` against the first folder in which it finds files, or else `folders[0]`."""
    if is_remote(path) or not path or "\0" in path:
        return path, ()
    attempts = []
    for folder in (str(folder.absolute()) for folder in folders):
        if role is Role.RECORDS:
            names = matches(place := _joined(glob.escape(folder), expanded(path)))
        else:
            place = _joined(folder, expanded(path))
            names = [place + ".index", place] if role is Role.CHECKPOINT else [place]
        attempts.append((place, tuple(Path(name) for name in names if os.path.isfile(name))))
    return next((attempt for attempt in attempts if attempt[1]), attempts[0])


def matches(pattern: str) -> list[str]:
    """Return the paths that tf.io.gfile.glob would, which include hidden files and folders.

    TensorFlow uses C's fnmatch, which differs from Python's in reading `[^a]` and backslashes.
    """
    as_python = re.sub(r"\\(.)|\[\^", lambda m: glob.escape(m[1]) if m[1] else "[!", pattern)
    return sorted(glob.glob(as_python, include_hidden=True))


def _joined(folder: str, path: str) -> str:
    """Join two paths and remove any `..`, unless a symbolic link would make that another place."""
    joined = os.path.join(folder, path)
    tidy = os.path.normpath(joined)
    return tidy if os.path.realpath(tidy) == os.path.realpath(joined) else joined
