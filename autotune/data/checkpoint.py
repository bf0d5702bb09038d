"""What a checkpoint's index says of it. Its variable names are stored there uncompressed."""

import contextlib
import glob
import re
from dataclasses import dataclass
from pathlib import Path

from autotune.core.units import MIB

_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_MAX_INDEX_BYTES = 64 * MIB


@dataclass(frozen=True)
class Checkpoint:
    intact: bool
    has_data: bool
    object_based: bool  # written by TF2
    whole_detector: bool


def read_checkpoint(prefix: str) -> Checkpoint:
    index_path = Path(prefix + ".index")
    if not index_path.is_file():  # the oldest format is a single file
        return Checkpoint(intact=True, has_data=True, object_based=False, whole_detector=False)
    with index_path.open("rb") as file:
        index = file.read(_MAX_INDEX_BYTES)
    return Checkpoint(
        intact=index.endswith(_TABLE_MAGIC),
        has_data=bool(glob.glob(glob.escape(prefix) + ".data-*")),
        object_based=b"CHECKPOINTABLE_OBJECT_GRAPH" in index,
        whole_detector=b"model/_feature_extractor" in index or b"FeatureExtractor/" in index,
    )


def prefix_of(path: str) -> str:
    """`ckpt-0`, given one of that checkpoint's files."""
    return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path)


def latest_in(folder: Path) -> str | None:
    """The prefix of a folder's newest checkpoint.

    TensorFlow lists one in the file `checkpoint` only once it is whole, so that comes first.
    """
    prefixes = [prefix_of(str(index)) for index in folder.glob("*.index")]
    listed = None
    with contextlib.suppress(OSError):
        listed = re.search(
            rb'^model_checkpoint_path: "(?:.*/)?(.*)"', (folder / "checkpoint").read_bytes()
        )
    if listed and (prefix := str(folder / listed[1].decode(errors="replace"))) in prefixes:
        return prefix
    return max(prefixes, key=lambda prefix: (len(prefix), prefix), default=None)
