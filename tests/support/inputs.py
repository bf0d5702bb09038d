"""Configs and records for tests to bend."""

import io
from pathlib import Path

from PIL import Image

from autotune.data import example as ex
from autotune.data import tfrecord
from autotune.data.demo import write_demo

DEMO_TEXT = (Path(__file__).parents[2] / "configs" / "demo.config").read_text()
YMIN, XMIN, YMAX, XMAX = ex.BOX_SIDES


def image_bytes(kind="JPEG", size=(48, 64), mode="RGB", **options):
    buffer = io.BytesIO()
    Image.radial_gradient("L").resize(size[::-1]).convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def record(changes=(), boxes=((0.1, 0.2, 0.5, 0.6),), image=None):
    features = {
        ex.IMAGE: [image_bytes() if image is None else image],
        ex.FILENAME: [b"photo.jpg"],
        ex.CLASS_TEXT: [b"disc"] * len(boxes),
        ex.CLASS_ID: [1] * len(boxes),
        **{key: [float(box[i]) for box in boxes] for i, key in enumerate(ex.BOX_SIDES)},
    }
    return ex.serialize(features | dict(changes))


def write_records(path, records):
    with path.open("wb") as file:
        for data in records:
            tfrecord.write(file, data)
    return path


def write_checkpoint(prefix, names=(b"_CHECKPOINTABLE_OBJECT_GRAPH",)):
    """Only what can be told of one without TensorFlow. tests/trainer has real ones."""
    Path(f"{prefix}.index").write_bytes(b"\0".join(names) + bytes.fromhex("57fb808b247547db"))
    Path(f"{prefix}.data-00000-of-00001").write_bytes(b"\0")


class Project:
    """A small copy of the demo, with `decay` cured so that it has no finding."""

    def __init__(self, folder, train_images=12, held_out_images=12):
        self.folder = folder
        self.config = write_demo(folder, train_images, held_out_images)
        self.train = folder / "demo_train.record"
        self.val = folder / "demo_val.record"
        self.label_map = folder / "demo_label_map.pbtxt"
        self.edit("decay: 0.9\n", "decay: 0\n")

    def edit(self, old, new):
        text = self.config.read_text()
        assert old in text
        self.config.write_text(text.replace(old, new))

    def line_of(self, words):
        return next(
            n for n, line in enumerate(self.config.read_text().splitlines(), 1) if words in line
        )
