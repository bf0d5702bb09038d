"""Check that each model family exports, with the built-in trainer and with older TensorFlows.

python -m studies.benchmarks.exports BCCD_FOLDER ZOO_FOLDER OUT_FOLDER [PART ...]

Each part trains a zoo config for two steps at a small size, and exports it in each format that suits
the model. That shows that the export is written, loads and runs, but says nothing about accuracy.
"""

import argparse
import functools
import itertools
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from studies.benchmarks import parts
from studies.benchmarks.environments import TF_1_15, TF_2_10, Environment
from studies.benchmarks.memory_cases import write_records
from studies.benchmarks.model_matrix import with_masks

_RECORDS = 4
_SMALL = {
    r"\b(height|width|min_dimension|max_dimension|output_size): \d{3,}": r"\1: 128",
    r"(train_config:? {[^}]*?batch_size): \d+": r"\1: 1",
    r"(second_stage_batch_size|max_total_detections|max_detections_per_class): \d+": r"\1: 4",
    r"(first_stage_max_proposals): \d+": r"\1: 4 second_stage_batch_size: 4",
    # Random weights under frozen batch norm diverge at any useful learning rate.
    r"(learning_rate_base|warmup_learning_rate): [\d.e-]+": r"\1: 1e-12",
}


@dataclass(frozen=True)
class Row:
    """One model to export. `config` is a glob in the zoo, and `edits` are regex replacements."""

    config: str
    formats: tuple[str, ...] = ("saved-model",)
    edits: tuple[tuple[str, str], ...] = ()
    environment: Environment | None = None


_BOTH = ("saved-model", "tflite")
_FIXED_SHAPE = (
    r"keep_aspect_ratio_resizer {[^}]*}",
    "fixed_shape_resizer { height: 128 width: 128 }",
)
ROWS = {
    "efficientdet": Row(
        "tf2/ssd_efficientdet_d0_*", edits=((r"(dimension|output_size): 128", r"\1: 256"),)
    ),
    "faster-rcnn": Row("tf2/faster_rcnn_resnet50_v1_640*"),
    "mask-rcnn": Row(
        "tf2/mask_rcnn_inception_resnet_v2*",
        edits=(("faster_rcnn_inception_resnet_v2_keras", "faster_rcnn_resnet50_keras"),),
    ),
    "centernet": Row(
        "tf2/centernet_hourglass104_512x512_coco17*",
        _BOTH,
        (("hourglass_104", "hourglass_10"), _FIXED_SHAPE),
    ),
    "tensorflow-2.10": Row("tf2/ssd_mobilenet_v2_320*", _BOTH, environment=TF_2_10),
    "tensorflow-1.15": Row("tf1/ssd_mobilenet_v1_pets.*", environment=TF_1_15),
}


def _autotune(log: Path, *arguments: object) -> Any:
    command = [sys.executable, "-m", "autotune", *map(str, arguments), "--json"]
    with log.open("w") as stderr:
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr).stdout)


def _run(row: Row, bccd: Path, zoo: Path, folder: Path) -> parts.Figures:
    text = next(zoo.glob(row.config)).read_text()
    for pattern, replacement in (*_SMALL.items(), *row.edits):
        text = re.sub(pattern, replacement, text)
    (config := folder / "pipeline.config").write_text(text)
    few = itertools.islice(with_masks(bccd / "val.record"), _RECORDS)
    records = write_records(folder / "few.record", few)
    python = ("--python", row.environment.build(folder.parent)) if row.environment else ()
    # `train` does not score on the training records, but the export does, with a warning.
    trained = _autotune(
        folder / "train.log",
        *("train", config, "--model-dir", folder / "model", "--steps", 2, "--no-checkpoint"),
        *("--label-map", bccd / "label_map.pbtxt", *python),
        *("--train-records", records, "--eval-records", records),
    )
    if trained.get("outcome") != "ok":
        return {"failed": trained.get("reason") or trained["error"]}
    figures = {}
    for form in row.formats:
        export = _autotune(
            folder / f"{form}.log",
            *("export-model", folder / "model", "--out", folder / "export", "--format", form),
            *python,
        )
        keys = ("error", "bytes", "ap", "checkpoint_ap", "seconds_per_image")
        figures[form] = {key: export[key] for key in keys if key in export}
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
