"""The inputs of the memory benchmark: four configs that run out of memory or diverge."""

import io
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from autotune.core.files import replacing
from autotune.data import example as ex
from autotune.data import tfrecord

_PHOTO_SIZE = (4032, 3024)


@dataclass(frozen=True)
class Case:
    """`edits` are made to the text of BCCD's config. `records` replace its training records."""

    title: str
    limit_gib: float | None
    edits: dict[str, str]
    records: Callable[[Path], Iterable[bytes]] | None = None
    evaluates: bool = True

    def write(self, bccd: Path, folder: Path) -> Path:
        text = (bccd / "pipeline.config").read_text()
        files = {name: bccd / name for name in ("train.record", "val.record", "label_map.pbtxt")}
        if self.records:
            files["train.record"] = write_records(folder / "train.record", self.records(bccd))
        if not self.evaluates:
            files["val.record"] = files["train.record"]
        for old, new in (
            self.edits | {name: str(path.absolute()) for name, path in files.items()}
        ).items():
            if old not in text:
                raise SystemExit(f"{bccd} does not hold the BCCD config: it lacks {old!r}")
            text = text.replace(old, new)
        (folder / "pipeline.config").write_text(text)
        return folder / "pipeline.config"


def write_records(path: Path, records: Iterable[bytes]) -> Path:
    with replacing(path) as file:
        for record in records:
            tfrecord.write(file, record)
    return path


def _photo(seed: int, boxes: int) -> bytes:
    """Return a record with a JPEG of about 3 MB, made of smooth colours and sensor-like noise."""
    generator = np.random.default_rng(seed)
    colour = Image.fromarray(generator.integers(40, 215, (12, 16, 3), np.uint8)).resize(_PHOTO_SIZE)
    grain = generator.integers(0, 14, (*_PHOTO_SIZE[::-1], 1), np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(np.asarray(colour) + grain).save(encoded, "JPEG", quality=92)
    corners = random.Random(seed)
    tops, lefts = ([corners.uniform(0, 0.75) for _ in range(boxes)] for _ in range(2))
    sides = tops, lefts, [top + 0.2 for top in tops], [left + 0.2 for left in lefts]
    return ex.serialize(
        {
            ex.IMAGE: [encoded.getvalue()],
            ex.CLASS_TEXT: [b"RBC"] * boxes,
            **dict(zip(ex.BOX_SIDES, sides, strict=True)),
        }
    )


def twelve_photos(_bccd: Path) -> Iterable[bytes]:
    return (_photo(seed, boxes=3) for seed in range(12))


def _large_ones_last(bccd: Path) -> Iterable[bytes]:
    yield from list(tfrecord.records(bccd / "train.record")) * 3
    yield from (_photo(seed, boxes=95) for seed in range(4))


CASES = {
    "a": Case(
        "Twelve photos of 4032x3024, 160 px, batch 4",
        3,
        {": 128": ": 160", "batch_size: 8": "batch_size: 4"},
        twelve_photos,
        evaluates=False,
    ),
    "b": Case(
        "BCCD at 300 px, batch 1000, rate 0.04",
        2.5,
        {": 128": ": 300", "batch_size: 8": "batch_size: 1000", "rate: 0.004": "rate: 0.04"},
    ),
    "c": Case(
        "BCCD, epsilon 1e-6, rate 0.4, decay 0",
        None,
        {"epsilon: 1.0": "epsilon: 1e-6", "rate: 0.004": "rate: 0.4", "decay: 0.9\n": "decay: 0\n"},
    ),
    "d": Case("615 small images, then 4 large crowded ones", 3, {}, _large_ones_last),
}
