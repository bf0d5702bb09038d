"""Provides `autotune.check_config`, which `autotune check` calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options, read_value
from autotune.options import values
from autotune.options.keywords import SourceOptions
from autotune.options.settings import source_of
from autotune.prepare.check import Checked, check


def check_config(
    pipeline: PathLike,
    *,
    quick: bool = False,
    train_steps: int | None = None,
    log: Log = None,
    before_build: Callable[[Checked], object] | None = None,
    **options: Unpack[SourceOptions],
) -> Checked:
    """Find the problems in a config and its files, without training.

    The result lists the problems in `findings`, and its `ok` is true if none is an error. Only a
    bad option raises InputError. Give `train_steps` if you pass --num_train_steps to the training
    script. The slow step is building the model, which `quick` skips. `before_build` is called just
    before that step, with the result so far.
    """
    source = source_of(path_of(pipeline), read_options(check_config, options, SourceOptions))
    steps = read_value("train_steps", train_steps, values.whole(1))
    source = replace(source, overrides=replace(source.overrides, train_steps=steps))
    return check(source, progress_of(log), not quick, before_build)
