"""Run a TFLite detector, using only the description that was exported with it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .. import saved
from ..detections import Arrays

RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area")  # In the order of the config's enum.


def prepare_input(pixels: Any, spec: dict[str, Any]) -> Any:
    """Resize and normalise an RGB image to match `spec`, which describes the input tensor."""
    _, height, width, channels = spec["shape"]
    method = RESIZE_METHODS.index(spec["resize"])
    image = tf.compat.v1.image.resize(pixels[None].astype(np.float32), (height, width), method)
    if channels == 1:
        image = tf.image.rgb_to_grayscale(image)
    values = (image.numpy() - spec["mean"]) / spec["std"]
    if spec["dtype"] == "uint8":
        values = values.round().clip(0, 255)
    return values.astype(spec["dtype"])


class TFLite:
    """A loaded TFLite file. `interface` describes its input and outputs, as the export reported."""

    def __init__(self, path: str, interface: dict[str, Any]) -> None:
        self._interface = interface
        try:
            self._interpreter = tf.lite.Interpreter(path)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise saved.Refusal(f"this trainer's TFLite cannot load {path}: {reason}") from error

    def detect(self, pixels: Any) -> Arrays:
        interpreter, interface = self._interpreter, self._interface
        (image,) = interpreter.get_input_details()
        interpreter.set_tensor(image["index"], prepare_input(pixels, interface["input"]))
        interpreter.invoke()
        found = {
            described["name"]: interpreter.get_tensor(tensor["index"])
            for described, tensor in zip(interface["outputs"], interpreter.get_output_details())
        }
        return {**found, "detection_boxes": np.clip(found["detection_boxes"], 0, 1)}
