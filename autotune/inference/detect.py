"""Run an exported TFLite detector on photos, and print its detections and its speed.

    pip install ai-edge-litert numpy pillow
    python detect.py PHOTO... [--model model.tflite] [--threshold 0.5]

`autotune export-model` copies this script beside the model. It does not need autotune or
TensorFlow, only the .tflite file and the .json file of the same name.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

DEFAULT_THRESHOLD = 0.3


def read_photo(path: Path) -> Image.Image:
    """Read a photo as 8-bit RGB, rotated as its EXIF data says."""
    with Image.open(path) as stored:
        photo = ImageOps.exif_transpose(stored)
        if photo.mode.startswith("I;16") or (photo.mode, stored.format) == ("I", "PPM"):
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        elif photo.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits. Save the photo with 8 or 16 bits")
        return photo.convert("RGB")


def prepare_input(photo: Image.Image, spec: dict[str, Any]) -> Any:
    """Resize and normalise a photo as training did. Pillow's bilinear resize would antialias."""
    _, height, width, channels = spec["shape"]
    smooth = {"bicubic": Image.Resampling.BICUBIC, "area": Image.Resampling.BOX}
    if spec["resize"] in smooth:  # For these two methods, Pillow's result is close to TensorFlow's.
        photo = photo.resize((width, height), smooth[spec["resize"]])
    pixels = np.asarray(photo)
    for size in (height, width):  # Each pass resizes the first axis, then swaps it with the second.
        positions = np.arange(size) * len(pixels) / size
        before = positions.astype(int)
        after = np.minimum(before + 1, len(pixels) - 1)
        weight = (positions - before)[:, None, None] * (spec["resize"] == "bilinear")
        pixels = (pixels[before] * (1 - weight) + pixels[after] * weight).swapaxes(0, 1)
    if channels == 1:
        pixels = pixels @ [[0.2989], [0.587], [0.114]]
    pixels = (pixels - spec["mean"]) / spec["std"]
    return (pixels.round() if spec["dtype"] == "uint8" else pixels)[None].astype(spec["dtype"])


def detect(interpreter: Any, description: dict[str, Any], photo: Image.Image) -> list[Any]:
    """Return each detection's class name, score and box. A box is left, top, right and bottom."""
    image = prepare_input(photo, description["interface"]["input"])
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    names = [output["name"] for output in description["interface"]["outputs"]]
    values = [interpreter.get_tensor(out["index"])[0] for out in interpreter.get_output_details()]
    found = {name: values[place] for place, name in enumerate(names)}
    boxes = found["detection_boxes"][:, [1, 0, 3, 2]].clip(0, 1) * (photo.size + photo.size)
    # The model counts classes from 0, and the label map from 1.
    labels = [description["classes"].get(f"{n + 1:.0f}") for n in found["detection_classes"]]
    rows = range(int(found["num_detections"]))
    return [(labels[n], found["detection_scores"][n], boxes[n]) for n in rows if labels[n]]


def main() -> None:
    exports = Path(__file__).parent.glob("[!.]*.tflite")  # macOS adds hidden ._ files.
    newest = max(exports, key=lambda path: path.stat().st_mtime, default=None)
    parser = argparse.ArgumentParser(description="Detect objects in photos with a TFLite model.")
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO")
    parser.add_argument("--model", type=Path, default=newest, help="default: the newest export")
    parser.add_argument("--threshold", type=float, help="default: the score with the best F1")
    parser.add_argument("--threads", type=int, default=1, help="CPU threads (default: 1)")
    options = parser.parse_args()
    if not options.model or not options.model.with_suffix(".json").is_file():
        parser.error("--model must name a .tflite file that has its .json file beside it")
    description = json.loads(options.model.with_suffix(".json").read_bytes())
    thresholds = (options.threshold, description["threshold"], DEFAULT_THRESHOLD)
    threshold = next(value for value in thresholds if value is not None)
    interpreter = Interpreter(str(options.model), num_threads=options.threads)
    interpreter.allocate_tensors()
    interpreter.invoke()  # The first run is slow, so it is left out of the timing.

    seconds = []
    for path in options.photos:
        try:
            photo = read_photo(path)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            print(f"{path}: skipped: {error}", file=sys.stderr)
            continue
        started = time.perf_counter()
        detections = detect(interpreter, description, photo)
        seconds.append(time.perf_counter() - started)
        print(path)
        for label, score, (left, top, right, bottom) in detections:
            if score >= threshold:
                print(f"  {label} {score:.2f} ({left:.0f}, {top:.0f}, {right:.0f}, {bottom:.0f})")
    if not seconds:
        sys.exit("None of the photos can be read.")
    print(f"{options.model.name}: {len(seconds) / sum(seconds):.1f} frames per second")


if __name__ == "__main__":
    main()
