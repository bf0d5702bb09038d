"""Check a config and all its files, and sum the records up."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

from autotune.check.inspected import Reader
from autotune.core.errors import InputError
from autotune.core.finding import Finding
from autotune.core.progress import Progress
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import Settings, settings_of
from autotune.pipeline.sizes import size_rule
from autotune.study import preflight
from autotune.study.preflight import Source

_SIZE_RATIOS = (0.5, 0.75, 1, 1.5, 2)
_SIZE_WITHOUT_ONE = 512


@dataclass(frozen=True)
class DataSummary:
    """Image sizes are height and width. `tiny_boxes` is by resolution."""

    reader: str
    files: int
    records: int
    records_without_objects: int
    boxes: int
    most_boxes: int
    boxes_per_class: dict[str, int]
    smallest_image: tuple[int, int] | None
    largest_image: tuple[int, int] | None
    mean_record_bytes: int
    largest_record_bytes: int
    tiny_boxes: dict[str, int]


@dataclass(frozen=True)
class Checked:
    findings: tuple[Finding, ...]
    settings: Settings | None = None
    data: tuple[DataSummary, ...] = ()


def check(source: Source, progress: Progress) -> Checked:
    try:
        trainer = preflight.trainer_for(source, progress)
        with tempfile.TemporaryDirectory(prefix="autotune-") as fetched:
            inspection = preflight.inspect_source(source, trainer, Path(fetched), progress)
    except InputError as error:
        return Checked(error.findings)
    summaries = (
        _summary(reader, inspection.config)
        for reader in inspection.readers
        if reader.scanned.summary.records
    )
    return Checked(tuple(inspection.findings), settings_of(inspection.config), tuple(summaries))


def _summary(reader: Reader, config: Document) -> DataSummary:
    summary, label_map = reader.scanned.summary, reader.expected.label_map
    names = {-1: "(not in the label map)", **(label_map.names if label_map else {})}
    per_class: dict[str, int] = {}
    for class_id in sorted({*summary.boxes_per_class, *(key for key in names if key > 0)}):
        name = names.get(class_id) or str(class_id)
        per_class[name] = per_class.get(name, 0) + summary.boxes_per_class[class_id]
    rule, own = (
        size_rule(config),
        [max(side or _SIZE_WITHOUT_ONE, 1) for side in family.size_of(config)],
    )
    sizes = [
        own if ratio == 1 else [rule.nearest(side * ratio) for side in own]
        for ratio in _SIZE_RATIOS
    ]
    return DataSummary(
        reader=str(reader.path[0]),
        files=summary.files,
        records=summary.records,
        records_without_objects=summary.without_objects,
        boxes=summary.boxes,
        most_boxes=summary.by_boxes.highest,
        boxes_per_class=per_class,
        smallest_image=summary.smallest_image,
        largest_image=summary.largest_image,
        mean_record_bytes=round(summary.mean_record_bytes),
        largest_record_bytes=summary.by_bytes.highest,
        tiny_boxes={
            "{}x{}".format(*size): summary.tiny_boxes(math.prod(size)) for size in sorted(sizes)
        },
    )
