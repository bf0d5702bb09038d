"""Records that are each sound, and together teach or score nothing."""

import math
from collections.abc import Iterator

from autotune.check.evaluation_rules import metrics_of
from autotune.check.inspected import Reader
from autotune.core.finding import Finding, Severity
from autotune.core.units import counted, format_size
from autotune.data import example as ex
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document, FieldPath

_SHARE_WORTH_A_WARNING = 0.25
_SHARE_THAT_SPOILS = 0.5
_FEWEST_REPEATS = 4
_LEAST_SIDE_PIXELS = 4  # the finest stride of any of the library's models
_CLASSES_NAMED = 5
# By the start of a metric's name, the flag of the boxes that it leaves out.
_NOT_SCORED = {
    "coco": ex.IS_CROWD,
    "pascal": ex.DIFFICULT,
    "weighted_pascal": ex.DIFFICULT,
    "oid_V2": ex.GROUP_OF,
}


def findings(config: Document, reader: Reader) -> Iterator[Finding]:
    summary = reader.scanned.summary
    if not reader.scanned.whole:
        message = f"{counted(summary.records, 'record')} were checked, {format_size(summary.record_bytes)} of the {format_size(summary.total_bytes)} at hand in {counted(summary.files, 'file')}. `autotune check` reads local files to their end"
        yield config.finding(Severity.NOTE, reader.path, message)
    if not summary.boxes:
        if summary.records and not any(kind.refused for kind, _ in reader.scanned.groups):
            severity = Severity.ERROR if reader.scanned.whole else Severity.WARNING
            message = f"none of the {summary.records:,} records read has a box. Write them as `image/object/bbox/xmin`, `ymin`, `xmax` and `ymax`"
            yield config.finding(severity, reader.path, message)
        return
    if not summary.boxes_per_class and not config.get((*reader.path, *paths.LABEL_MAP)):
        message = "the records name their classes by text alone, and the reader has no label map. Set label_map_path"
        yield config.finding(Severity.ERROR, reader.path, message)
    for check in (_useless_boxes, _blank_annotations, _repeats):
        for severity, message in check(config, reader):
            yield config.finding(severity, _records_of(reader), message)


def _records_of(reader: Reader) -> FieldPath:
    return (*reader.path, *paths.INPUT_PATH)


_Said = Iterator[tuple[Severity, str]]


def _useless_boxes(config: Document, reader: Reader) -> _Said:
    labels, summary = reader.scanned.labels, reader.scanned.summary
    kinds = {
        "have zero size, so there is nothing in them to find. Look for an integer division in the script that wrote them": labels.zero_size,
        "are tiny, under a pixel wide or high. Were they normalized twice? Divide pixels by the image's size once": labels.under_a_pixel,
    }
    if reader.for_evaluation:
        for start, flag in _NOT_SCORED.items():
            if any(metric.startswith(start) for metric in metrics_of(config)):
                what = f"are marked `{flag}`, which the evaluation does not score. Write 0 there for ordinary objects"
                kinds[what] = labels.flagged[flag]
    else:
        what = f"have an `{ex.WEIGHT}` of 0, and add nothing to the loss. Write 1.0, or leave the feature out"
        kinds[what] = labels.weightless
    for what, count in kinds.items():
        if count >= summary.boxes * _SHARE_WORTH_A_WARNING:
            spoilt = count > summary.boxes * _SHARE_THAT_SPOILS
            severity = Severity.ERROR if spoilt else Severity.WARNING
            yield severity, f"{count:,} of the {summary.boxes:,} boxes {what}"
    height, width = family.size_of(config)
    if height and width and min(height, width) > 0 and not reader.for_evaluation:
        small = summary.tiny_boxes(height * width, _LEAST_SIDE_PIXELS)
        if small - labels.zero_size - labels.under_a_pixel > summary.boxes * _SHARE_THAT_SPOILS:
            message = f"{small:,} of the {summary.boxes:,} boxes are tiny at the model's input of {height}x{width}: under {_LEAST_SIDE_PIXELS}x{_LEAST_SIDE_PIXELS} pixels, which is too small to find. Raise the input size, or cut the images into tiles"
            yield Severity.WARNING, message


def _blank_annotations(config: Document, reader: Reader) -> _Said:
    labels = reader.scanned.labels
    if labels.blank_mask_records == labels.decoded_mask_records > 0:
        message = f"every mask is blank in the {counted(labels.decoded_mask_records, 'record')} whose masks were decoded. Write a value above 0 where the object is"
        yield Severity.ERROR, message
    if labels.keypoints and not labels.visible_keypoints:
        message = f"none of the {labels.keypoints:,} keypoints is labelled. Write 1 or 2 in `{ex.KEYPOINT_VISIBILITY}` for those that are"
        yield Severity.ERROR, message


def _repeats(config: Document, reader: Reader) -> _Said:
    labels, records = reader.scanned.labels, reader.scanned.summary.records
    if reader.for_evaluation and (lost := labels.repeated_id_records):
        severity = Severity.ERROR if lost >= records * _SHARE_WORTH_A_WARNING else Severity.WARNING
        message = f"records share an `{ex.SOURCE_ID}`, such as '{labels.first_repeated_id}'. The evaluation takes each id once, and so scores {records - lost:,} of the {records:,} images. Give each its own, or leave the feature out"
        yield severity, message
    if labels.relabelled_records >= max(_FEWEST_REPEATS, records * _SHARE_WORTH_A_WARNING):
        message = f"{labels.relabelled_records:,} of the {records:,} records repeat an earlier image with other boxes, and each takes the other's objects for background. Write one record for an image, with all its boxes"
        yield Severity.WARNING, message


def leaked_images(
    config: Document, train: Reader, evaluation: Reader
) -> tuple[Finding, bool] | None:
    """Also whether so many leak that the evaluation is of no use."""
    leaked = evaluation.scanned.labels.records_with_an_image_of(train.scanned.labels)
    records = evaluation.scanned.summary.records
    if not leaked:
        return None
    message = f"{leaked:,} of the {records:,} evaluation images {'is' if leaked == 1 else 'are'} also among the training images, byte for byte, so the scores flatter the model. Keep each image on one side"
    finding = config.finding(Severity.WARNING, _records_of(evaluation), message)
    return finding, leaked > records * _SHARE_THAT_SPOILS


def untrained_classes(
    config: Document, train: Reader, evaluation: Reader | None
) -> Iterator[Finding]:
    """A record that was refused or not read may hold the class, so it takes a clean, whole scan."""
    label_map, scanned = train.expected.label_map, train.scanned
    faulty = scanned.file_faults or any(kind.refused for kind, _ in scanned.groups)
    remapped = "remap_labels" in family.augmentation_names(config)
    if not label_map or not scanned.whole or not scanned.summary.boxes or faulty or remapped:
        return
    absent = [n for n in label_map.names if n and not scanned.summary.boxes_per_class[n]]
    scored = [n for n in absent if evaluation and evaluation.scanned.summary.boxes_per_class[n]]
    if absent:
        names = [repr(label_map.names[n]) for n in dict.fromkeys(scored + absent)]
        listed = ", ".join(names[:_CLASSES_NAMED])
        if more := names[_CLASSES_NAMED:]:
            listed += f" and {len(more):,} more"
        effect = ", and an AP of 0 lowers the mean" if scored else ""
        message = f"there is no training box of {listed}. What is not trained is never found{effect}. Add examples, or take the class out of the label map"
        yield config.finding(Severity.WARNING, _records_of(train), message)


def capped_detections(config: Document, readers: list[Reader]) -> Iterator[Finding]:
    most = max((r.scanned.summary.by_boxes.highest for r in readers), default=0)
    of_one_class = max((r.scanned.labels.most_of_one_class for r in readers), default=0)
    needs: dict[FieldPath, int] = {}
    for name in ("post_processing", "second_stage_post_processing"):
        block = family.model_field(config, name)
        if block and family.family_of(config) != "center_net":
            nms = (*block, "batch_non_max_suppression")
            needs[*nms, "max_total_detections"] = most
            needs[*nms, "max_detections_per_class"] = of_one_class
    if proposals := family.model_field(config, "first_stage_max_proposals"):
        needs[proposals] = most
    if centres := family.model_field(config, "object_center_params"):
        needs[*centres, "max_box_predictions"] = most
    if short := [path for path, need in needs.items() if config.get(path) < need]:
        caps = " and ".join(f"{path[-1]} is {config.get(path)}" for path in short)
        enough = 10 * math.ceil(most / 10)
        message = f"an image holds up to {most} objects, and {caps}, so the rest cannot be found. Raise {'them' if short[1:] else 'it'} to {enough}"
        yield config.finding(Severity.WARNING, short[0], message)
