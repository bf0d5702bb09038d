"""Provides `autotune.predict`, which `autotune predict` calls."""

import os
from collections.abc import Sequence
from typing import Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options, read_value
from autotune.core.model_results import Prediction
from autotune.inference import predict as job
from autotune.inference.trained_model import model_request
from autotune.options import values
from autotune.options.keywords import ModelOptions


def predict(
    model: PathLike,
    images: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    threshold: float | None = None,
    log: Log = None,
    **options: Unpack[ModelOptions],
) -> Prediction:
    """Run a model folder or an export on photos or folders, and write the detections into `out`."""
    inputs = [images] if isinstance(images, str | os.PathLike) else images
    return job.predict(
        model_request(path_of(model), read_options(predict, options, ModelOptions)),
        [path_of(path) for path in inputs],
        path_of(out),
        read_value("threshold", threshold, values.number(0, 1)),
        progress_of(log),
    )
