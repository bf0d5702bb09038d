"""Provides `autotune.export_model`, which `autotune export-model` calls."""

from typing import Literal, Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options, read_value
from autotune.core.model_results import Export
from autotune.inference import export_model as job
from autotune.inference.export_format import FORMS, INPUT_TYPES, QUANTIZATIONS, ExportFormat
from autotune.inference.trained_model import model_request
from autotune.options import values
from autotune.options.keywords import ExportOptions


def export_model(
    model_dir: PathLike,
    out: PathLike,
    *,
    format: Literal["saved-model", "tflite"] | None = None,
    quantize: Literal["float16", "int8"] | None = None,
    input_type: Literal["float32", "uint8"] | None = None,
    log: Log = None,
    **options: Unpack[ExportOptions],
) -> Export:
    """Write a SavedModel or a TFLite file into `out`. Return its path and its validation AP."""
    request = model_request(path_of(model_dir), read_options(export_model, options, ExportOptions))
    kind = read_format(format, quantize, input_type)
    return job.export_model(request, path_of(out), kind, progress_of(log))


def read_format(format: object, quantize: object, input_type: object) -> ExportFormat:
    return ExportFormat.of(
        read_value("format", format, values.one_of(*FORMS)),
        read_value("quantize", quantize, values.one_of(*QUANTIZATIONS)),
        read_value("input_type", input_type, values.one_of(*INPUT_TYPES)),
    )
