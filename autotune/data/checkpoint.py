"""Reads a checkpoint's index, which lists its variables' names and shapes and its data files."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages

from autotune.core.units import MIB
from autotune.data import table

_MAX_INDEX_BYTES = 64 * MIB
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_DETECTOR = re.compile(r"model/_feature_extractor|(FirstStage)?FeatureExtractor/")
# A variable name that starts like this (a TF2 attribute or a TF1 scope) shows the model's family.
_FAMILIES = {
    "faster_rcnn": re.compile(r"model/_feature_extractor_for_|FirstStageFeatureExtractor/"),
    "center_net": re.compile(r"model/_prediction_head_dict/"),
    "ssd": re.compile(r"model/_box_predictor/|FeatureExtractor/"),
}

# These are the fields of TensorFlow's tensor_bundle.proto that are read here.
_SCHEMA = """
name: "bundle.proto" syntax: "proto3"
message_type { name: "Header" field { name: "num_shards" number: 1 type: TYPE_INT64 } }
message_type { name: "Entry"
  field { name: "shape" number: 2 type_name: "Shape" }
  field { name: "shard_id" number: 3 type: TYPE_INT64 }
  field { name: "offset" number: 4 type: TYPE_INT64 }
  field { name: "size" number: 5 type: TYPE_INT64 } }
message_type { name: "Shape" field { name: "dim" number: 2 type_name: "Dim" label: LABEL_REPEATED } }
message_type { name: "Dim" field { name: "size" number: 1 type: TYPE_INT64 } }
"""
_MESSAGES = GetMessages([text_format.Parse(_SCHEMA, FileDescriptorProto())])
Header, Entry = _MESSAGES["Header"], _MESSAGES["Entry"]


@dataclass(frozen=True)
class Checkpoint:
    """Describes a checkpoint, without loading its weights."""

    intact: bool  # whether the index can be read
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by variable name
    data_bytes: Mapping[Path, int] = field(default_factory=dict)  # each data file's full size
    object_based: bool = False  # written by TF2
    single_file: bool = False  # in TF1's V1 format, which is not parsed, so `shapes` is empty

    @property
    def missing_files(self) -> list[Path]:
        return [path for path in self.data_bytes if not os.path.isfile(path)]

    @property
    def short_files(self) -> list[Path]:
        sizes = self.data_bytes.items()
        return [path for path, size in sizes if os.path.isfile(path) and path.stat().st_size < size]

    @property
    def has_data(self) -> bool:
        """Whether every data file is present and complete."""
        return self.intact and not self.missing_files and not self.short_files

    @property
    def has_weights(self) -> bool:
        """Whether any weights are saved. TF2 saves at step 0, before a new model has any."""
        weights = (name for name, shape in self.shapes.items() if shape)
        return self.single_file or any(not name.startswith("optimizer/") for name in weights)

    @property
    def whole_detector(self) -> bool:
        return any(map(_DETECTOR.match, self.shapes))

    @property
    def family(self) -> str | None:
        """The model family, if the checkpoint holds a whole detector."""
        found = (name for name, regex in _FAMILIES.items() if any(map(regex.match, self.shapes)))
        return next(found, None)

    @property
    def type(self) -> str | None:
        """The `fine_tune_checkpoint_type` that loads it, if the variables' names show that."""
        if self.whole_detector:
            return "detection"
        if self.object_based:
            backbone = any(name.startswith("feature_extractor/") for name in self.shapes)
            return "classification" if backbone else None
        return "classification" if self.has_weights else None


def read_checkpoint(prefix: str) -> Checkpoint:
    """Describe the checkpoint at a prefix. If there is none, `intact` is false."""
    index = Path(prefix + ".index")
    if os.path.isfile(index):
        return read_index(index, prefix)
    if os.path.isfile(prefix):  # In the oldest format, the whole checkpoint is one table.
        with contextlib.suppress(OSError), open(prefix, "rb") as file:
            file.seek(-len(table.MAGIC), os.SEEK_END)
            if file.read() == table.MAGIC:
                return Checkpoint(intact=True, single_file=True)
    return Checkpoint(intact=False)


def read_index(index: Path, prefix: str) -> Checkpoint:
    """Describe a checkpoint from its index file. `prefix` says where its data files are."""
    try:
        with index.open("rb") as file:
            rows = dict(table.items(file.read(_MAX_INDEX_BYTES)))
        shards = Header.FromString(rows.pop(b"")).num_shards
        entries = {key: Entry.FromString(value) for key, value in rows.items()}
    except (OSError, table.Corrupt, DecodeError, KeyError):
        return Checkpoint(intact=False)
    ends: dict[int, int] = {}  # where the last variable of each shard ends
    for entry in entries.values():
        ends[entry.shard_id] = max(ends.get(entry.shard_id, 0), entry.offset + entry.size)
    shapes = {
        key.decode(errors="replace").removesuffix(_VALUE): tuple(d.size for d in entry.shape.dim)
        for key, entry in entries.items()
        if not key.startswith(b"\0")  # Such a key is a slice of a variable that is listed too.
    }
    data_bytes = {Path(f"{prefix}.data-{n:05d}-of-{shards:05d}"): ends[n] for n in sorted(ends)}
    return Checkpoint(True, shapes, data_bytes, object_based=_OBJECT_GRAPH in shapes)


def prefix_of(path: str) -> str:
    """Return the checkpoint prefix, such as `ckpt-0`, of one of a checkpoint's files."""
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path)


def latest_in(folder: Path) -> str | None:
    """Return the prefix of a folder's newest checkpoint, or None if it has none.

    TensorFlow lists a checkpoint in the text file called `checkpoint` only once it is completely
    written, so the prefix given there is preferred.
    """
    prefixes = [prefix_of(str(index)) for index in folder.glob("[!.]*.index")]  # not macOS's ._*
    with contextlib.suppress(OSError):
        state = (folder / "checkpoint").read_text("utf-8", errors="replace")
        listed = re.match(r'model_checkpoint_path: "(?:.*/)?(.*)"', state)
        if listed and (prefix := str(folder / listed[1])) in prefixes:
            return prefix
    return max(prefixes, key=lambda prefix: (len(prefix), prefix), default=None)


def latest_under(folder: Path) -> str | None:
    """Like `latest_in`, but also look in `checkpoint/`, as in a zoo archive or an export."""
    return latest_in(folder) or latest_in(folder / "checkpoint")
