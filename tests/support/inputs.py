"""Builds configs, records and checkpoints that tests can modify."""

import io
import struct
from pathlib import Path

from google.protobuf.internal.encoder import _VarintBytes
from PIL import Image

from autotune.data import checkpoint, table, tfrecord
from autotune.data import example as ex
from autotune.data.demo import write_demo

DEMO_TEXT = (Path(__file__).parents[2] / "autotune/data/demo.config").read_text()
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


# With `record()`, it gives each of the demo's classes a box.
OTHER_CLASSES = record(
    {ex.CLASS_TEXT: [b"square", b"triangle"], ex.CLASS_ID: [2, 3]},
    boxes=[(0.1, 0.2, 0.5, 0.6)] * 2,
    image=image_bytes(size=(50, 64)),
)


def write_records(path, records):
    with path.open("wb") as file:
        for data in records:
            tfrecord.write(file, data)
    return path


OBJECT_GRAPH = b"_CHECKPOINTABLE_OBJECT_GRAPH"


def _varints(*numbers):
    return b"".join(map(_VarintBytes, numbers))


def table_bytes(items, compress=None):
    """Encode a LevelDB table with one data block and no shared key prefixes."""
    written = bytearray()

    def block(entries):
        body = b"".join(_varints(0, len(k), len(v)) + k + v for k, v in entries)
        body += struct.pack("<II", 0, 1)
        stored = bytes(compress(body)) + b"\1" if compress else body + b"\0"
        handle = _varints(len(written), len(stored) - 1)
        written.extend(stored + struct.pack("<I", tfrecord.masked_crc(stored)))
        return handle

    data = block(sorted(items))
    footer = block([]) + block([(b"\xff", data)])
    return bytes(written) + footer.ljust(40, b"\0") + table.MAGIC


def write_checkpoint(prefix, names=(OBJECT_GRAPH, b"feature_extractor/kernel"), compress=None):
    """Write a valid index, and a data file of zeros. Each variable is 2 by 3."""
    items = [(b"", checkpoint.Header(num_shards=1).SerializeToString())]
    for number, name in enumerate(names):
        dims = [] if name == OBJECT_GRAPH else [{"size": 2}, {"size": 3}]
        entry = checkpoint.Entry(shape={"dim": dims}, offset=24 * number, size=24)
        items.append((name, entry.SerializeToString()))
    Path(f"{prefix}.index").write_bytes(table_bytes(items, compress))
    Path(f"{prefix}.data-00000-of-00001").write_bytes(bytes(24 * len(names)))


class Project:
    """Holds a small copy of the demo, with `decay` fixed so that it has no findings."""

    def __init__(self, folder, train_images=12, validation_images=12):
        self.folder = folder
        self.config = write_demo(folder, train_images, validation_images)
        self.train = folder / "demo_train.record"
        self.val = folder / "demo_val.record"
        self.label_map = folder / "demo_label_map.pbtxt"
        self.edit("decay: 0.9\n", "decay: 0\n")

    def edit(self, old, new):
        text = self.config.read_text()
        assert old in text
        self.config.write_text(text.replace(old, new))

    def with_model(self, model):
        """Replace the model block. `...` in it stands for num_classes and the resizer."""
        text = self.config.read_text()
        common = "num_classes: 3 image_resizer { fixed_shape_resizer { height: 128 width: 128 } }"
        self.config.write_text(
            f"model {{ {model.replace('...', common)} }}\n{text[text.index('train_config {') :]}"
        )

    def line_of(self, words):
        return next(
            n for n, line in enumerate(self.config.read_text().splitlines(), 1) if words in line
        )
