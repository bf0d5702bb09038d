"""Implements `autotune check`: checks a config and its files, and summarises the records."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from autotune.check import build_rules
from autotune.check.inspected import Inspection, Reader
from autotune.check.inspection import inspect
from autotune.core.candidate import Size
from autotune.core.errors import InputError
from autotune.core.files import scratch_folder
from autotune.core.finding import Finding, Severity, errors
from autotune.core.generation import TF1
from autotune.core.progress import Progress
from autotune.data.framing import framing_of
from autotune.pipeline import family
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import Settings, settings_of
from autotune.pipeline.sizes import size_rule
from autotune.prepare import preflight
from autotune.prepare.preflight import Source
from autotune.runtime import building
from autotune.runtime.trainer import Trainer

_SIZE_RATIOS = (0.5, 0.75, 1.5, 2)  # Tiny boxes are also counted with the input size times these.
_DEFAULT_SIDE = 512  # This stands in for the input size if the resizer has none.


@dataclass(frozen=True)
class DataSummary:
    """Summarises one input reader's records. Image sizes are height and width."""

    reader: str
    files: int
    records: int
    records_without_objects: int
    boxes: int
    most_boxes: int  # in one image
    boxes_per_class: dict[str, int]
    smallest_image: tuple[int, int] | None
    largest_image: tuple[int, int] | None
    mean_record_bytes: int
    largest_record_bytes: int
    tiny_boxes: dict[str, int]  # boxes under 16x16 pixels, by input size such as "320x320"


@dataclass(frozen=True)
class Checked:
    """Holds the result of `check`. `settings` is None if the config does not parse."""

    findings: tuple[Finding, ...]
    settings: Settings | None = None
    data: tuple[DataSummary, ...] = ()
    built: bool = False  # True if the model's build was attempted. Its errors are in `findings`.

    @property
    def ok(self) -> bool:
        return not errors(self.findings)


def check(
    source: Source,
    progress: Progress,
    build: bool = False,
    before_build: Callable[[Checked], object] | None = None,
) -> Checked:
    """Check a config. Without `build`, TensorFlow is not started and remote files are not read.

    The build is slow, so `before_build` is called first with the findings so far.
    """
    with scratch_folder() as fetched:
        try:
            trainer = preflight.trainer_for(source, progress)
            library = trainer.library(fetched, progress=progress)
            library = library if build else replace(library, fetch=None)
            inspection = inspect(
                source.pipeline, library, source.overrides, progress, read_moved_files=True
            )
        except InputError as error:
            return Checked(error.findings)
        config = inspection.config
        data = tuple(_summary(r, config) for r in inspection.readers if r.scanned.summary.records)
        unsupported = preflight.unsupported_by(trainer, inspection)
        # A TF1 config, or any config under a TF1 trainer, may still run in another environment.
        if TF1 in (inspection.generation, library.generation):
            unsupported = [finding.as_warning() for finding in unsupported]
        checked = Checked((*inspection.findings, *unsupported), settings_of(config), data)
        if before_build:
            before_build(checked)
        if not build or unsupported or any(finding.stops_training for finding in checked.findings):
            return checked
        findings, built = _build(inspection, trainer, progress)
        return replace(checked, findings=(*checked.findings, *findings), built=built)


def _build(
    inspection: Inspection, trainer: Trainer, progress: Progress
) -> tuple[list[Finding], bool]:
    """Have the trainer build the model. Return the findings, and whether the build was tried."""
    config = inspection.config

    def not_built(severity: Severity, why: str) -> Finding:
        return config.finding(severity, ("model",), f"the model was not built, since {why}")

    if (plan := build_rules.plan_of(inspection)) is None:
        return [not_built(Severity.NOTE, "there is no training image to test it with")], False
    try:
        launch = trainer.launch_for(inspection.generation)
        refusals = building.refusals(plan, trainer, launch, progress)
    except OSError as error:
        why = f"the trainer failed: {error}. Free some memory, or choose another trainer with --python"
        return [not_built(Severity.WARNING, why)], False
    findings = [build_rules.finding(config, refusal) for refusal in refusals]
    if not plan.with_model:
        findings.append(not_built(Severity.NOTE, "CenterNet's MobileNets download weights"))
    return findings, plan.with_model and not any(refusal.is_trainers_fault for refusal in refusals)


def _summary(reader: Reader, config: Document) -> DataSummary:
    summary, label_map = reader.scanned.summary, reader.expected.label_map
    names = {-1: "(not in the label map)", **(label_map.names if label_map else {})}
    per_class: dict[str, int] = {}
    for class_id in sorted({*summary.boxes_per_class, *(key for key in names if key > 0)}):
        name = names.get(class_id) or str(class_id)
        per_class[name] = per_class.get(name, 0) + summary.boxes_per_class[class_id]
    rule = size_rule(config)
    size = [max(side or _DEFAULT_SIDE, 1) for side in family.size_of(config)]
    sizes = sorted([size, *([rule.nearest(side * k) for side in size] for k in _SIZE_RATIOS)])
    pixels = framing_of(config, summary).image_pixels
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
        tiny_boxes={str(size): summary.tiny_boxes(pixels(size)) for size in map(Size._make, sizes)},
    )
