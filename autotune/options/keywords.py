"""Declares the `**options` of each function in `autotune.api`. For `tune`, see `table.Options`."""

import os
from collections.abc import Sequence
from typing import TypedDict

PathLike = str | os.PathLike[str]
SHRINK_SCALE = 2.0  # the default `scale` of `shrink`, which leaves room for random crops


class SourceOptions(TypedDict, total=False):
    """Options that replace the files named in a pipeline.config, and choose the Python to use."""

    python: PathLike  # an interpreter that has the Object Detection API
    train_records: PathLike | Sequence[PathLike]
    eval_records: PathLike | Sequence[PathLike]
    label_map: PathLike
    checkpoint: PathLike
    no_checkpoint: bool


class MemoryOptions(TypedDict, total=False):
    """Memory limits, each as text such as "6GiB" or "80%". With `cpu`, no GPU is used."""

    host_memory: str
    gpu_memory: str
    cpu: bool


class EstimateOptions(SourceOptions, total=False):
    """Options of `estimate_memory`. `host_memory` limits its own RAM use, not the estimate."""

    host_memory: str
    cpu: bool


class TrainOptions(SourceOptions, MemoryOptions):
    """Options of `train`. `checkpoint` is the one to fine-tune from, not one to resume."""


class ModelOptions(MemoryOptions, total=False):
    """Options of the commands that load a trained model."""

    python: PathLike
    label_map: PathLike
    pipeline: PathLike  # the config that trained the model, if its folder has none
    checkpoint: PathLike  # a prefix in the model's folder, such as "ckpt-3", or "latest"


class EvaluateOptions(ModelOptions, total=False):
    eval_records: PathLike | Sequence[PathLike]


class ExportOptions(EvaluateOptions, total=False):
    train_records: PathLike | Sequence[PathLike]  # to calibrate int8 quantization on


class NightlyOptions(MemoryOptions, total=False):
    """Options of `nightly`. Each replaces the same key in the project's nightly.toml."""

    budget: str  # the search's time limit, such as "2h". Training and export take extra time
    python: PathLike
