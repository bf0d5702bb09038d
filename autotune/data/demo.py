"""Generates the demo: pictures of discs, squares and triangles, and a small SSD to find them."""

import io
import random
from pathlib import Path

from PIL import Image, ImageDraw

from autotune.core.files import replacing, write_text
from autotune.data import example as ex
from autotune.data import tfrecord

CLASSES = ("disc", "square", "triangle")

_SIDE = 256
_HUES = ((210, 70, 60), (70, 170, 90), (70, 110, 220))


def write_demo(folder: Path, train_images: int = 400, validation_images: int = 60) -> Path:
    """Write the demo's records, label map and config, and return the config's path."""
    generator = random.Random(0)
    for name, count in (("train", train_images), ("val", validation_images)):
        with replacing(folder / f"demo_{name}.record") as file:
            for index in range(count):
                tfrecord.write(file, _picture(generator, f"{name}_{index}.jpg"))
    items = (f"item {{ id: {id_} name: '{name}' }}\n" for id_, name in enumerate(CLASSES, start=1))
    write_text(folder / "demo_label_map.pbtxt", "".join(items))
    write_text(folder / "pipeline.config", Path(__file__).with_suffix(".config").read_text("utf-8"))
    return folder / "pipeline.config"


def _picture(generator: random.Random, name: str) -> bytes:
    texture = Image.frombytes("L", (8, 8), bytes(generator.randint(150, 230) for _ in range(64)))
    image = texture.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC).convert("RGB")
    draw = ImageDraw.Draw(image)
    boxes: list[tuple[int, int, int, int]] = []
    classes = []
    for _ in range(generator.randint(2, 6)):
        side = generator.randint(48, 110)
        top, left = generator.randrange(_SIDE - side), generator.randrange(_SIDE - side)
        bottom, right = top + side, left + side
        if any(top < y1 and y0 < bottom and left < x1 and x0 < right for y0, x0, y1, x1 in boxes):
            continue  # It would overlap an earlier shape.
        kind = generator.randrange(len(CLASSES))
        colour = tuple(channel + generator.randint(-35, 35) for channel in _HUES[kind])
        if CLASSES[kind] == "triangle":
            draw.polygon([(left, bottom), (right, bottom), ((left + right) // 2, top)], colour)
        else:
            draw_shape = draw.ellipse if CLASSES[kind] == "disc" else draw.rectangle
            draw_shape((left, top, right, bottom), colour)
        boxes.append((top, left, bottom, right))
        classes.append(kind)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=90)
    return ex.serialize(
        {
            ex.IMAGE: [encoded.getvalue()],
            ex.FORMAT: [b"jpeg"],
            ex.FILENAME: [name.encode()],
            ex.SOURCE_ID: [name.encode()],
            ex.HEIGHT: [_SIDE],
            ex.WIDTH: [_SIDE],
            ex.CLASS_TEXT: [CLASSES[kind].encode() for kind in classes],
            ex.CLASS_ID: [kind + 1 for kind in classes],
            **{key: [box[i] / _SIDE for box in boxes] for i, key in enumerate(ex.BOX_SIDES)},
        }
    )
