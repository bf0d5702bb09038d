"""Provides `autotune.shrink`, which `autotune shrink` calls."""

from typing import Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options, read_value
from autotune.options import values
from autotune.options.keywords import SHRINK_SCALE, SourceOptions
from autotune.options.settings import source_of
from autotune.prepare.shrink import ShrinkRequest, Shrunk, shrink_records


def shrink(
    pipeline: PathLike,
    out: PathLike,
    *,
    scale: float = SHRINK_SCALE,
    drop_bad: bool = False,
    log: Log = None,
    **options: Unpack[SourceOptions],
) -> Shrunk:
    """Copy a config's records into the new folder `out` with smaller images, and write a config.

    Images shrink to `scale` times the model's input size. Bad input raises InputError.
    """
    source = source_of(path_of(pipeline), read_options(shrink, options, SourceOptions))
    scale = read_value("scale", scale, values.number(1, 1000)) or SHRINK_SCALE
    return shrink_records(ShrinkRequest(source, path_of(out), scale, drop_bad), progress_of(log))
