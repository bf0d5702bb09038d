"""Write small record files out of the user's: a held-out split, and the worst cases."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from autotune.core.files import replacing
from autotune.core.units import GIB
from autotune.data import tfrecord
from autotune.data.tfrecord import Frame

_HELD_OUT_EVERY = 5
_MAX_HELD_OUT = 500
_MAX_COPIED_BYTES = 1 * GIB  # probes see a few thousand images, so a part of a large set will do


def hold_out(files: Sequence[Path], train_path: Path, held_out_path: Path) -> tuple[int, int]:
    """Split the records, drawing on every file. Returns how many went to each side."""
    total_bytes = sum(path.stat().st_size for path in files)
    trained = held = 0
    with replacing(train_path) as train, replacing(held_out_path) as held_out:
        for path in files:
            allowance = _MAX_COPIED_BYTES * path.stat().st_size / max(total_bytes, 1)
            held_allowance = held + _MAX_HELD_OUT / len(files)
            for record in tfrecord.records(path):
                if (trained + held) % _HELD_OUT_EVERY == 1 and held < held_allowance:
                    tfrecord.write(held_out, record)
                    held += 1
                else:
                    tfrecord.write(train, record)
                    trained += 1
                allowance -= len(record)
                if allowance < 0:
                    break
    return trained, held


def copy_frames(frames: Iterable[Frame], path: Path) -> None:
    with replacing(path) as copy:
        for source, group in itertools.groupby(frames, key=lambda frame: frame.file):
            with source.open("rb") as file:
                for record in filter(None, (tfrecord.read(file, frame) for frame in group)):
                    tfrecord.write(copy, record)
