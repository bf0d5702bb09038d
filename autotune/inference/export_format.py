"""The kinds of file that a model can be exported as, and which models each kind supports."""

from dataclasses import dataclass
from typing import Self

from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, Generation
from autotune.core.spelling import option_name
from autotune.inference import tflite_file
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.worker import messages

FORMS = (messages.SAVED_MODEL, messages.TFLITE)
QUANTIZATIONS = ("float16", "int8")
INPUT_TYPES = ("float32", "uint8")


@dataclass(frozen=True)
class ExportFormat:
    """The options --format (as `form`), --quantize and --input-type."""

    form: str
    quantize: str | None
    input_type: str

    @classmethod
    def of(cls, form: str | None, quantize: str | None, input_type: str | None) -> Self:
        """Check the options and fill in defaults: a SavedModel, unless a TFLite option is given."""
        if (quantize or input_type) and form == messages.SAVED_MODEL:
            option = option_name("quantize" if quantize else "input_type")
            message = f"{option} is for TFLite. Choose the format tflite, or leave {option} out"
            raise InputError.of(message)
        form = form or (messages.TFLITE if quantize or input_type else messages.SAVED_MODEL)
        return cls(form, quantize, input_type or "float32")

    @property
    def is_tflite(self) -> bool:
        return self.form == messages.TFLITE

    def check(self, config: Document, generation: Generation) -> list[Finding]:
        """Return warnings about what the format leaves out. Raise InputError if it cannot be used."""
        if not self.is_tflite:
            return []
        _require_tflite_support(config, generation)
        warnings = []
        for task in sorted(family.tasks(config)):
            message = f"the TFLite file gives boxes but no {task}. A SavedModel gives both"
            warnings.append(Finding(Severity.WARNING, message))
        if config.get(soft_nms := (*tflite_file.SSD_NMS, "soft_nms_sigma")):
            message = "TFLite has no soft NMS, so the file drops overlapping boxes instead of lowering their scores. A SavedModel keeps soft NMS"
            warnings.append(config.finding(Severity.WARNING, soft_nms, message))
        return warnings


def _require_tflite_support(config: Document, generation: Generation) -> None:
    resizer = family.resizer_path(config)
    kind, instead = family.family_of(config), "Use --format saved-model"
    refusal = None
    if generation is TF1:
        refusal = f"TFLite export is for TF2 models, and this is a TF1 one. {instead}, which also writes the frozen graph"
    elif kind not in ("ssd", "center_net"):
        refusal = f"the Object Detection API exports only SSD and CenterNet to TFLite, and this is {kind}. {instead}, or train an SSD such as MobileNetV2 FPNLite"
    elif not resizer or resizer[-1] != "fixed_shape_resizer":
        refusal = f"TFLite needs a fixed_shape_resizer, and this model has {resizer[-1] if resizer else 'none'}. {instead}, or train the model with a fixed_shape_resizer"
    elif kind == "ssd" and not config.has(("model", "ssd", "box_coder", "faster_rcnn_box_coder")):
        refusal = f"TFLite decodes only the boxes of faster_rcnn_box_coder. {instead}"
    if refusal:
        raise InputError([config.error(resizer or ("model",), refusal)])
