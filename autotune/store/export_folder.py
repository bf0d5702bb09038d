"""A folder of exports. Each has a description in JSON, from which `predict` runs it."""

import contextlib
import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cattrs

from autotune.core.errors import InputError
from autotune.store.formats import refuse_if_newer

FORMAT = 1
SAVED_MODEL, FROZEN_GRAPH = "saved_model", "frozen_inference_graph.pb"
LABELS, LABEL_MAP, SAMPLES = "labels.txt", "label_map.pbtxt", "samples"

_TFLITE_FILES = {
    None: "model.tflite",
    "float16": "model-float16.tflite",
    "int8": "model-int8.tflite",
}


@dataclass(frozen=True)
class Description:
    """`first_class` is the output's number for the label map's id 1."""

    form: str
    generation: str
    interface: dict[str, Any]
    first_class: int
    classes: dict[int, str]
    threshold: float | None
    ap: float | None
    checkpoint_ap: float | None
    step: int | None
    trainer: str

    def json(self) -> str:
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n"


def tflite_name(quantize: str | None) -> str:
    return _TFLITE_FILES[quantize]


def beside(name: str, suffix: str) -> str:
    return Path(name).with_suffix(suffix).name


def exports_in(folder: Path) -> list[Path]:
    """The latest comes last."""
    found = [folder / name for name in (SAVED_MODEL, *_TFLITE_FILES.values())]
    described = [path for path in found if path.exists() and path.with_suffix(".json").is_file()]
    return sorted(described, key=lambda path: path.with_suffix(".json").stat().st_mtime_ns)


def description_of(export: Path) -> Description:
    path = export.with_suffix(".json")
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        document = json.loads(path.read_bytes())
        refuse_if_newer(document["format"], FORMAT, path)
        return cattrs.Converter(detailed_validation=False).structure(document, Description)
    message = f"its description, {path.name}, is missing or damaged. Keep the two together, or run `autotune export-model` again"
    raise InputError.of(message, export)
