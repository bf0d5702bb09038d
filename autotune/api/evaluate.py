"""Provides `autotune.evaluate`, which `autotune evaluate` calls."""

from typing import Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options
from autotune.core.model_results import Evaluation
from autotune.inference import evaluate as job
from autotune.inference.trained_model import model_request
from autotune.options.keywords import EvaluateOptions


def evaluate(
    model_dir: PathLike,
    *,
    out: PathLike | None = None,
    log: Log = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Score a checkpoint on the validation set, and write a report. The default is the best one."""
    request = model_request(path_of(model_dir), read_options(evaluate, options, EvaluateOptions))
    return job.evaluate(request, path_of(out) if out else None, progress_of(log))
