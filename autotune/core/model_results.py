"""What `evaluate`, `export-model` and `predict` come to. What was not measured is None."""

from dataclasses import dataclass, field

from autotune.core.finding import Finding


@dataclass(frozen=True)
class ClassScore:
    """Precision and recall are at the evaluation's threshold."""

    id: int
    name: str
    objects: int
    ap: float | None
    ap50: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class SizeScore:
    """COCO's small, medium or large objects, by their box's area in the stored image."""

    name: str
    objects: int
    ap: float | None


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """`threshold` is the score with the best F1 at IoU 0.5, and None if nothing was found rightly.

    `confusion` has a row for each true class and a column for each found one, in the order of
    `classes`. An object counts once, as the surest detection on it. The last column counts missed
    objects, and the last row the detections that are left over.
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
    checkpoint: str
    step: int | None
    pictures: tuple[str, ...] = field(repr=False)
    report: str
    findings: tuple[Finding, ...] = field(repr=False)
    next_command: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Export:
    """`ap` is that of the file itself, loaded in a new process."""

    path: str
    format: str
    quantize: str | None
    bytes: int
    ap: float | None
    ap50: float | None = field(repr=False)
    checkpoint: str = field(repr=False)
    checkpoint_ap: float | None
    seconds_per_image: float
    threshold: float | None = field(repr=False)
    frozen_graph: str | None = field(repr=False)
    labels: str = field(repr=False)
    description: str = field(repr=False)
    findings: tuple[Finding, ...] = field(repr=False)
    next_command: str = field(repr=False)


@dataclass(frozen=True)
class SkippedPhoto:
    path: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """`path` is that of the COCO-style JSON file."""

    model: str
    path: str
    images: int
    detections: int
    threshold: float
    pictures: tuple[str, ...] = field(repr=False)
    skipped: tuple[SkippedPhoto, ...]
