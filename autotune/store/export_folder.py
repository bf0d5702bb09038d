"""The files of an export folder, and the JSON description from which `predict` runs an export."""

import contextlib
import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.store import formats

FORMAT = 1
SAVED_MODEL, FROZEN_GRAPH = "saved_model", "frozen_inference_graph.pb"
LABELS, LABEL_MAP = "labels.txt", "label_map.pbtxt"
SAMPLES, SCRIPT = "samples", "detect.py"
SHIPPED_BESIDE = (FROZEN_GRAPH, LABELS, LABEL_MAP, SCRIPT)  # published with a model, if present
TFLITE_NAMES = {  # by quantization
    None: "model.tflite",
    "float16": "model-float16.tflite",
    "int8": "model-int8.tflite",
}


@dataclass(frozen=True)
class Description:
    """Says how to run an exported model, and how well it scored."""

    form: str  # the file format
    generation: str  # TF1 or TF2
    interface: dict[str, Any]  # the model's input and outputs
    first_class: int  # the class number that the model outputs for the label map's id 1
    classes: dict[int, str]
    threshold: float | None  # the score threshold with the best F1
    ap: float | None  # on the validation set
    checkpoint_ap: float | None  # of the checkpoint that was exported, on the same images
    step: int | None
    trainer: str  # the version of TensorFlow that made the export

    def json(self) -> str:
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n"


def exports_in(folder: Path) -> list[Path]:
    """Return the exports in a folder that have a description, the newest last."""
    found = [folder / name for name in (SAVED_MODEL, *TFLITE_NAMES.values())]
    described = [path for path in found if path.exists() and path.with_suffix(".json").is_file()]
    return sorted(described, key=lambda path: path.with_suffix(".json").stat().st_mtime_ns)


def description_of(export: Path) -> Description:
    """Read the JSON file beside an export. Raise InputError if it is missing or damaged."""
    path = export.with_suffix(".json")
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return formats.converter().structure(formats.read_json(path, FORMAT), Description)
    message = f"its description, {path.name}, is missing or damaged. Keep that file beside the model, or run `autotune export-model` again"
    raise InputError.of(message, export)
