"""The results of `evaluate`, `export-model` and `predict`. A value that was not measured is None."""

from dataclasses import dataclass, field

from autotune.core.finding import Finding


@dataclass(frozen=True)
class ClassScore:
    """The metrics of one class. Precision and recall are at the evaluation's score threshold."""

    id: int
    name: str
    objects: int
    ap: float | None
    ap50: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class SizeScore:
    """The AP of COCO's small, medium or large objects, by box area before any resizing."""

    name: str
    objects: int
    ap: float | None


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """How well a model's detections match the validation set.

    `threshold` is the score threshold with the best F1 at IoU 0.5, or None if nothing was correct.
    `confusion` has a row for each true class and a column for each detected class, in the order of
    `classes`. An object counts once, under its highest-scoring detection. The last column counts
    missed objects, and the last row counts detections that match no object.
    """

    images: int
    ap: float
    ap50: float
    ap75: float = field(repr=False)
    mask_or_keypoint_ap: float | None = field(repr=False)
    threshold: float | None
    f1: float = field(repr=False)
    precision: float | None = field(repr=False)
    recall: float = field(repr=False)
    classes: tuple[ClassScore, ...] = field(repr=False)
    sizes: tuple[SizeScore, ...] = field(repr=False)
    confusion: tuple[tuple[int, ...], ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Evaluation(Metrics):
    """The metrics of a checkpoint, and the paths of the report and its pictures."""

    checkpoint: str
    step: int | None
    pictures: tuple[str, ...] = field(repr=False)
    report: str
    findings: tuple[Finding, ...] = field(repr=False)
    next_command: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Export:
    """An exported model. `ap` is measured on the exported file itself, in a new process."""

    path: str
    format: str
    quantize: str | None
    input_type: str = field(repr=False)
    bytes: int  # the model's size on disk
    ap: float | None
    ap50: float | None = field(repr=False)
    checkpoint: str = field(repr=False)
    checkpoint_ap: float | None  # the AP before the export, for comparison
    seconds_per_image: float
    threshold: float | None = field(repr=False)
    frozen_graph: str | None = field(repr=False)
    labels: str = field(repr=False)  # the path of the file of class names
    description: str = field(repr=False)  # the path of a Markdown page about the model
    findings: tuple[Finding, ...] = field(repr=False)
    next_command: str = field(repr=False)


@dataclass(frozen=True)
class SkippedPhoto:
    """A photo that `predict` left out, and why."""

    path: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What `predict` found. `path` is the COCO-style JSON file of the detections."""

    model: str
    path: str
    images: int
    detections: int
    threshold: float
    pictures: tuple[str, ...] = field(repr=False)
    skipped: tuple[SkippedPhoto, ...]
