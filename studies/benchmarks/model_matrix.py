"""Check that a search succeeds for each model family, for TF1 and TF2, and on older TensorFlows.

python -m studies.benchmarks.model_matrix BCCD_FOLDER ZOO_FOLDER OUT_FOLDER [PART ...]

ZOO_FOLDER holds the Object Detection API's configs, in tf1/ and tf2/. Each part's figures are saved
in OUT_FOLDER when it ends, so running the command again resumes.
"""

import argparse
import functools
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from autotune.core.units import GIB
from autotune.data import example as ex
from autotune.data import tfrecord
from studies.benchmarks import metering, parts
from studies.benchmarks.environments import TF_1_15, TF_2_10, Environment
from studies.benchmarks.memory_cases import twelve_photos, write_records

_TRAINING_SECONDS = 600
_MASKED_SIZE = (160, 120)
_FULL_SIZE = "--host-memory 6GiB --budget 20m"


def with_masks(records: Path) -> Iterable[bytes]:
    """Yield the records with smaller images, and with an elliptical mask inside each box."""
    for data in tfrecord.records(records):
        example = ex.Example.FromString(data)
        image = Image.open(io.BytesIO(ex.values(example, ex.IMAGE, ex.BYTES)[0]))
        width, height = _MASKED_SIZE
        masks = []
        sides = (ex.values(example, side, ex.FLOATS) for side in ex.BOX_SIDES)
        for top, left, bottom, right in zip(*sides, strict=True):
            mask = Image.new("L", _MASKED_SIZE)
            corners = left * width, top * height, right * width, bottom * height
            ImageDraw.Draw(mask).ellipse(corners, fill=1)
            masks.append(_encoded(mask, "PNG"))
        ex.put(example, ex.IMAGE, [_encoded(image.resize(_MASKED_SIZE), "JPEG")])
        ex.put(example, ex.MASK, masks, ex.BYTES)
        ex.put(example, ex.HEIGHT, [height])
        ex.put(example, ex.WIDTH, [width])
        yield example.SerializeToString()


def _encoded(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


@dataclass(frozen=True)
class Row:
    """One search. `config` is a glob in the zoo, or None for BCCD's. `records` rewrites BCCD's data."""

    config: str | None
    options: str
    records: Callable[[Path], Iterable[bytes]] | None = None
    then_trains: bool = False
    fine_tunes: bool = False
    environment: Environment | None = None


def _small(height: int, batch: int, budget: str, more: str = "") -> str:
    return f"--resolution {height} --batch-size {batch} --budget {budget} {more}"


ROWS = {
    "ssd-inception": Row("tf1/ssd_inception_v2_pets.*", _FULL_SIZE, then_trains=True),
    "faster-rcnn-resnet101": Row("tf1/faster_rcnn_resnet101_pets.*", _FULL_SIZE, then_trains=True),
    "efficientdet-d2": Row("tf2/ssd_efficientdet_d2_*", _FULL_SIZE, then_trains=True),
    "fpnlite": Row("tf2/ssd_mobilenet_v2_fpnlite_320*", _small(128, 4, "5m")),
    "faster-rcnn": Row("tf2/faster_rcnn_resnet50_v1_640*", _small(128, 2, "12m")),
    "inception-resnet": Row("tf1/*inception_resnet_v2_atrous_pets.*", _small(128, 1, "12m")),
    "centernet": Row("tf2/centernet_resnet101_v1_fpn_512*", _small(128, 2, "8m")),
    "mask-rcnn": Row("tf2/mask_rcnn_inception_resnet_v2*", _small(128, 1, "20m"), with_masks),
    "fine-tuning": Row(None, "--budget 6m", fine_tunes=True),
    "photos": Row(
        "tf1/faster_rcnn_resnet50_pets.*",
        _small(192, 1, "10m", "--host-memory 4GiB"),
        twelve_photos,
    ),
    "tensorflow-2.10": Row(None, "--budget 6m", environment=TF_2_10),
    "tensorflow-1.15": Row(
        "tf1/ssd_mobilenet_v1_pets.*", _small(128, 4, "5m"), environment=TF_1_15
    ),
}


def _source(row: Row, bccd: Path, zoo: Path, folder: Path) -> list[object]:
    config = next(zoo.glob(row.config)) if row.config else bccd / "pipeline.config"
    source: list[object] = [config, "--label-map", bccd / "label_map.pbtxt"]
    for option, name in (("--train-records", "train.record"), ("--eval-records", "val.record")):
        records = write_records(folder / name, row.records(bccd / name)) if row.records else None
        source += option, records or bccd / name
    if not row.fine_tunes:
        return [*source, "--no-checkpoint"]
    cured = folder / "first.config"
    text = config.read_text().replace("decay: 0.9\n", "decay: 0\n")
    cured.write_text(text.replace("rate: 0.004", "rate: 0.04"))
    first = metering.autotune(
        folder / "first.log",
        *("train", cured, *source[1:], "--model-dir", folder / "first", "--steps", 300),
    )
    return [*source, "--checkpoint", first.document["checkpoint"]]


def _run(row: Row, bccd: Path, zoo: Path, folder: Path) -> parts.Figures:
    python = row.environment and row.environment.build(folder.parent)
    search = metering.autotune(
        folder / "search.log",
        *("search", *_source(row, bccd, zoo, folder), *row.options.split()),
        *("--out", folder / "run", *(("--python", python) if python else ())),
    )
    result, emitted = search.document, folder / "run/pipeline.config"
    if search.exit_code:
        return {"failed": result.get("verdict") or result["error"]}
    winner = result["winner"]
    figures = {
        "status": result["status"],
        "search_seconds": round(search.seconds),
        "winner": {key: winner[key] for key in ("batch_size", "height", "width", "ap")},
        "peak_gib": round((winner["peak_host_bytes"] or 0) / GIB, 2),
        "restored_variables": winner["restored_variables"],
    }
    if row.then_trains:
        training = metering.autotune(
            folder / "train.log",
            *("train", emitted, "--model-dir", folder / "model", "--watch-every", 2),
            *("--eval-every", 0),
            stop=lambda run: run.seconds > _TRAINING_SECONDS,
        )
        figures |= {
            "trained_steps": training.document.get("steps"),
            "failure_in_training": training.document.get("reason", training.document.get("error")),
            "metered_gib": round(max(training.worker_peak_bytes.values()) / GIB, 2),
        }
    if row.environment and python:
        figures["steps_by_own_script"] = row.environment.steps_by_own_script(
            python, emitted, folder
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bccd", "zoo", "out"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("parts", nargs="*", help=", ".join(ROWS))
    given = parser.parse_args()
    runs = {name: functools.partial(_run, row, given.bccd, given.zoo) for name, row in ROWS.items()}
    parts.run(runs, given.parts, given.out)


if __name__ == "__main__":
    main()
