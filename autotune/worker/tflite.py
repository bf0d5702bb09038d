"""Convert the library's intermediate SavedModel to TFLite, find what it takes and gives, and run it."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf

from . import saved, tflite_outputs
from .detections import Arrays

CALIBRATION_IMAGES = 200
_RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area")  # in the order of the config's enum
_TRIAL_IMAGES = 4


def input_of(model_config: Any, model: Any) -> dict[str, Any]:
    """The input is `(pixel - mean) / std`. SSD's figures are found by running its preprocessing."""
    resizer = getattr(model_config, model_config.WhichOneof("model")).image_resizer
    fixed = resizer.fixed_shape_resizer
    channels = 1 if fixed.convert_to_grayscale else 3
    mean, std = np.zeros(channels), np.ones(channels)
    if model_config.HasField("ssd"):  # CenterNet's file has the normalisation inside
        black, white = (
            model.preprocess(tf.fill([1, 8, 8, 3], level))[0].numpy()[0, 0, 0].astype(float)
            for level in (0.0, 255.0)
        )
        std = 255 / (white - black)
        mean = -black * std
    return {
        "dtype": "float32",
        "shape": [1, fixed.height, fixed.width, channels],
        "resize": _RESIZE_METHODS[fixed.resize_method],
        "mean": (mean.round(3) + 0.0).tolist(),
        "std": std.round(3).tolist(),
    }


def _prepared(pixels: Any, wanted: dict[str, Any]) -> Any:
    """By the description alone, so that a score of the file also tests the description."""
    _, height, width, channels = wanted["shape"]
    method = _RESIZE_METHODS.index(wanted["resize"])
    image = tf.compat.v1.image.resize(pixels[None].astype(np.float32), (height, width), method)
    if channels == 1:
        image = tf.image.rgb_to_grayscale(image)
    return ((image.numpy() - wanted["mean"]) / wanted["std"]).astype(np.float32)


def convert(
    saved_model: str,
    path: str,
    wanted: dict[str, Any],
    quantize: str | None,
    training_images: Callable[[], Iterator[Any]],
) -> dict[str, Any]:
    """Returns the file's interface. Its input and outputs are float32 however it is quantized."""
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    elif quantize == "int8":
        converter.representative_dataset = lambda: (
            [_prepared(image, wanted)]
            for image in itertools.islice(training_images(), CALIBRATION_IMAGES)
        )
    with open(path, "wb") as file:
        file.write(converter.convert())

    model = TFLite(path, {"input": wanted, "outputs": []})
    noise = np.random.RandomState(0).randint(0, 256, (_TRIAL_IMAGES, 16, 16, 3))
    runs = [model.run(image) for image in noise]
    outputs = [
        {"name": name, "dtype": value.dtype.name, "shape": list(value.shape)}
        for name, value in zip(tflite_outputs.names_of(runs), runs[0])
    ]
    return {"input": {"name": model.input["name"], **wanted}, "outputs": outputs}


class TFLite:
    def __init__(self, path: str, interface: dict[str, Any]) -> None:
        self._interface = interface
        try:
            self._interpreter = tf.lite.Interpreter(path)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            said = " ".join(str(error).split())[:200]
            raise saved.Refusal(f"this trainer's TFLite cannot load {path}: {said}") from error
        (self.input,) = self._interpreter.get_input_details()

    def run(self, pixels: Any) -> list[Any]:
        interpreter = self._interpreter
        interpreter.set_tensor(self.input["index"], _prepared(pixels, self._interface["input"]))
        interpreter.invoke()
        return [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]

    def detect(self, pixels: Any) -> Arrays:
        names = [output["name"] for output in self._interface["outputs"]]
        found = dict(zip(names, self.run(pixels)))
        return {**found, "detection_boxes": np.clip(found["detection_boxes"], 0, 1)}
