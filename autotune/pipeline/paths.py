"""The files that a config names, and where they really are."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from autotune.core.errors import InputError
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER

EVAL_READERS: FieldPath = ("eval_input_reader",)
CHECKPOINT: FieldPath = ("train_config", "fine_tune_checkpoint")
INPUT_PATH: FieldPath = ("tf_record_input_reader", "input_path")
LABEL_MAP: FieldPath = ("label_map_path",)


class Role(Enum):
    RECORDS = auto()
    LABEL_MAP = auto()
    CHECKPOINT = auto()


@dataclass(frozen=True)
class Input:
    """`resolved` is what the trainer should be given. `files` is empty if nothing is there."""

    field: FieldPath
    role: Role
    written: str
    resolved: str
    files: tuple[Path, ...]

    @property
    def remote(self) -> bool:
        return is_remote(self.written)

    @property
    def for_evaluation(self) -> bool:
        return self.field[:1] == EVAL_READERS


def is_remote(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", path))


def storable(path: str) -> str:
    """Raises InputError for a path that no config can hold. Python keeps its bytes as surrogates."""
    if name := re.search(r"[^/]*[\udc80-\udcff][^/]*", path):
        shown = os.fsencode(name[0]).decode(errors="backslashreplace")
        raise InputError.of(
            f"the name `{shown}` is not UTF-8, so no config can hold its path. Rename it"
        )
    return path


def expanded(path: str) -> str:
    """The library itself expands neither `~` nor variables."""
    return os.path.expanduser(os.path.expandvars(path))


def reader_paths(config: Document) -> list[FieldPath]:
    evaluation = range(len(config.get(EVAL_READERS)))
    return [TRAIN_READER, *((*EVAL_READERS, index) for index in evaluation)]


def keypoint_label_map(config: Document) -> FieldPath | None:
    """CenterNet reads a label map of its own, if it has keypoints."""
    path = family.model_field(config, "keypoint_label_map_path")
    return path if path and config.get(path[:-1]).keypoint_estimation_task else None


def inputs_of(config: Document, folders: tuple[Path, ...]) -> list[Input]:
    """A relative path is looked for in each of `folders` in turn."""
    named = [(CHECKPOINT, Role.CHECKPOINT)] if config.get(CHECKPOINT) else []
    if keypoints := keypoint_label_map(config):
        named.append((keypoints, Role.LABEL_MAP))
    for reader in reader_paths(config):
        if config.get((*reader, *LABEL_MAP)):
            named.append(((*reader, *LABEL_MAP), Role.LABEL_MAP))
        records = range(len(config.get((*reader, *INPUT_PATH))))
        named += [((*reader, *INPUT_PATH, index), Role.RECORDS) for index in records]
    return [
        Input(field, role, config.get(field), *resolve(config.get(field), role, folders))
        for field, role in named
    ]


def with_resolved_paths(config: Document, inputs: list[Input]) -> Document:
    return config.replace(
        {found.field: storable(found.resolved) for found in inputs if found.files}
    )


def resolve(written: str, role: Role, folders: tuple[Path, ...]) -> tuple[str, tuple[Path, ...]]:
    if is_remote(written) or not written or "\0" in written:
        return written, ()
    attempts = [
        attempt
        for folder in folders
        for attempt in _ATTEMPTS[role](expanded(written), folder.absolute())
    ]
    return next((attempt for attempt in attempts if attempt[1]), attempts[0])


_Attempts = list[tuple[str, tuple[Path, ...]]]


def _joined(folder: object, path: str) -> str:
    """Without `..`, unless a symbolic link makes the tidy form another place."""
    joined = os.path.join(str(folder), path)
    tidy = os.path.normpath(joined)
    return tidy if os.path.realpath(tidy) == os.path.realpath(joined) else joined


def _existing(*paths: str) -> tuple[Path, ...]:
    return tuple(Path(path) for path in paths if os.path.isfile(path))


def _records(path: str, folder: Path) -> _Attempts:
    """The library takes every records path as a pattern, so brackets in a name need escaping."""
    sharded = re.sub(r"@(\d{1,5})$", lambda count: f"-?????-of-{int(count[1]):05d}", path)
    patterns = [
        _joined(glob.escape(str(folder)), form) for form in (path, glob.escape(path), sharded)
    ]
    return [(pattern, _existing(*sorted(glob.glob(pattern)))) for pattern in patterns]


_ATTEMPTS: dict[Role, Callable[[str, Path], _Attempts]] = {
    Role.RECORDS: _records,
    Role.LABEL_MAP: lambda path, folder: [(at := _joined(folder, path), _existing(at))],
    Role.CHECKPOINT: lambda path, folder: [
        (at := _joined(folder, path), _existing(at + ".index", at))
    ],
}
