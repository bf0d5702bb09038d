"""Checks a data set as a whole. Valid records can still leave a model nothing to learn or score."""

import math
from collections.abc import Iterator
from dataclasses import replace

from autotune.check.evaluation_rules import metrics_of
from autotune.check.inspected import Inspection, Reader
from autotune.core.candidate import Size
from autotune.core.finding import Finding, FindingKind
from autotune.core.units import counted, format_size
from autotune.data import example as ex
from autotune.data.framing import framing_of
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document, FieldPath

# Most problems are reported once they affect _WARNING_SHARE of a data set's boxes or records, and
# make the data set unusable above _UNUSABLE_SHARE.
_WARNING_SHARE = 0.25
_UNUSABLE_SHARE = 0.5
_MIN_REPEATED_IMAGES = 4
_MIN_SIDE_PIXELS = 4  # the finest stride of any model in the Object Detection API
_MAX_NAMED = 5
# A metric whose name contains the key ignores the boxes that are marked with this feature.
_NOT_SCORED = {"coco": ex.IS_CROWD, "pascal": ex.DIFFICULT, "oid_V2": ex.GROUP_OF}


def findings(config: Document, reader: Reader) -> Iterator[Finding]:
    """Check one reader's records as a whole, and note if only some of them were read."""
    scanned, summary = reader.scanned, reader.scanned.summary
    if not scanned.whole:
        message = f"{counted(summary.records, 'record')} were checked, which is {format_size(summary.record_bytes)} of {format_size(summary.total_bytes)} in {counted(summary.files, 'file')}. `autotune check` reads local files to their end"
        yield config.note(reader.path, message)
    if not summary.boxes:
        if summary.records and not scanned.has_bad_records:
            message = f"none of the {summary.records:,} records read has a box. Write boxes as `image/object/bbox/xmin`, `ymin`, `xmax` and `ymax`"
            yield (config.error if scanned.whole else config.warning)(reader.path, message)
        return
    if not summary.boxes_per_class and not config.get((*reader.path, *paths.LABEL_MAP)):
        message = "the records name their classes only by text, and the reader has no label map. Set label_map_path"
        yield config.error(reader.path, message)
    for check in (_useless_boxes, _blank_annotations, _repeated_records):
        yield from check(config, reader)


def _useless_boxes(config: Document, reader: Reader) -> Iterator[Finding]:
    labels, summary = reader.scanned.labels, reader.scanned.summary
    counts = {  # Each key completes the sentence "N of the M boxes ...".
        "have zero size, so there is nothing in them to find. Look for an integer division in the script that wrote them": labels.zero_size_boxes,
        "are tiny, under a pixel wide or high. Were they normalized twice? Divide pixels by the image's size once": labels.subpixel_boxes,
    }
    if reader.for_evaluation:
        for protocol, flag in _NOT_SCORED.items():
            if any(protocol in metric for metric in metrics_of(config)):
                what = f"are marked `{flag}`, which the evaluation does not score. Write 0 there for ordinary objects"
                counts[what] = labels.flagged_boxes[flag]
    else:
        what = f"have an `{ex.WEIGHT}` of 0, and add nothing to the loss. Write 1.0, or leave the feature out"
        counts[what] = labels.zero_weight_boxes
    for what, count in counts.items():
        if count >= summary.boxes * _WARNING_SHARE:
            report = config.error if count > summary.boxes * _UNUSABLE_SHARE else config.warning
            yield report(reader.records_field, f"{count:,} of the {summary.boxes:,} boxes {what}")
    height, width = family.size_of(config)
    if height and width and min(height, width) > 0 and not reader.for_evaluation:
        pixels = framing_of(config, summary).image_pixels(Size(height, width))
        small = summary.tiny_boxes(pixels, _MIN_SIDE_PIXELS)
        if small - labels.zero_size_boxes - labels.subpixel_boxes > summary.boxes * _UNUSABLE_SHARE:
            message = f"{small:,} of the {summary.boxes:,} boxes are tiny at the model's input of {height}x{width}: under {_MIN_SIDE_PIXELS}x{_MIN_SIDE_PIXELS} pixels, which is too small to find. Raise the input size, or cut the images into tiles"
            yield config.warning(reader.records_field, message)


def _blank_annotations(config: Document, reader: Reader) -> Iterator[Finding]:
    labels = reader.scanned.labels
    if labels.blank_mask_records == labels.decoded_mask_records > 0:
        message = f"every mask is blank in the {counted(labels.decoded_mask_records, 'record')} whose masks were decoded. Write a value above 0 where the object is"
        yield config.error(reader.records_field, message)
    if labels.keypoints and not labels.labelled_keypoints:
        message = f"none of the {labels.keypoints:,} keypoints is labelled. Write 1 or 2 in `{ex.KEYPOINT_VISIBILITY}` for each labelled keypoint"
        yield config.error(reader.records_field, message)


def _repeated_records(config: Document, reader: Reader) -> Iterator[Finding]:
    labels, records = reader.scanned.labels, reader.scanned.summary.records
    if reader.for_evaluation and (lost := labels.repeated_id_records):
        report = config.error if lost >= records * _WARNING_SHARE else config.warning
        message = f"records share an `{ex.SOURCE_ID}`, such as '{labels.first_repeated_id}'. The evaluation takes each id once, and so scores {records - lost:,} of the {records:,} images. Give each record its own id, or leave the feature out"
        yield report(reader.records_field, message)
    if labels.relabelled_records >= max(_MIN_REPEATED_IMAGES, records * _WARNING_SHARE):
        message = f"{labels.relabelled_records:,} of the {records:,} records repeat an earlier image with other boxes or classes, so each copy teaches the model that the objects labelled in the other copies are background. Write one record for each image, with all its boxes"
        yield config.warning(reader.records_field, message)


def _first_few(names: list[str], separator: str = ", ") -> str:
    more = len(names) - _MAX_NAMED
    return separator.join(names[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def leaked_images(config: Document, train: Reader, validation: Reader) -> Iterator[Finding]:
    """Warn of validation images that are also trained on. If most are, the set is unusable."""
    trained_on, images = train.scanned.labels.images, validation.scanned.labels.images
    if shared := [key for key in images if key in trained_on]:
        leaked = sum(images[key].records for key in shared)
        records = validation.scanned.summary.records
        pairs = _first_few([f"{images[key]} is {trained_on[key]}" for key in shared], "; ")
        message = f"{leaked:,} of the {records:,} evaluation images {'is' if leaked == 1 else 'are'} also among the training images, byte for byte, so the scores are too high: {pairs}. Keep each image in one set"
        warning = config.warning(validation.records_field, message)
        is_unusable = leaked > records * _UNUSABLE_SHARE
        yield replace(warning, kind=FindingKind.NO_VALIDATION_SET) if is_unusable else warning


def compare_readers(inspection: Inspection) -> Iterator[Finding]:
    """Compare the readers' records and label maps with each other and with the model."""
    config, readers = inspection.config, inspection.readers
    if inspection.train:
        yield from _untrained_classes(config, inspection.train, inspection.evaluation)
    yield from _too_few_detections(config, readers)
    label_maps = [m for reader, m in inspection.label_maps.items() if reader[0] != "model"]
    if any(label_map.ids != label_maps[0].ids for label_map in label_maps):
        message = "training and evaluation have different label maps, so one class may be scored as another. Use the same label map for both"
        yield config.warning((*paths.EVAL_READER, *paths.LABEL_MAP), message)
    field = family.model_field(config, "num_classes")
    if not field or not label_maps:
        return
    classes, highest = config.get(field), label_maps[0].highest_id
    if classes > 0 and classes != highest:  # It is an error if a box has an id above num_classes.
        checked = (r.scanned.summary for r in readers if r.expected.num_classes)
        used = max((n for summary in checked for n in summary.boxes_per_class), default=0)
        message = f"num_classes is {classes}, and the label map's ids go up to {highest}. Set `num_classes: {highest}`"
        yield (config.error if classes < min(used, highest) else config.warning)(field, message)


def _untrained_classes(
    config: Document, train: Reader, validation: Reader | None
) -> Iterator[Finding]:
    label_map, scanned = train.expected.label_map, train.scanned
    # A class may have boxes in a record that was not read, or that has an error.
    complete = scanned.whole and not scanned.file_problems and not scanned.has_bad_records
    remapped = "remap_labels" in family.augmentation_names(config)
    if not label_map or not complete or not scanned.summary.boxes or remapped:
        return
    absent = [n for n in label_map.names if n and not scanned.summary.boxes_per_class[n]]
    scored = [n for n in absent if validation and validation.scanned.summary.boxes_per_class[n]]
    if absent:
        names = _first_few([repr(label_map.names[n]) for n in dict.fromkeys(scored + absent)])
        effect = ", and that class's AP of 0 lowers the mean" if scored else ""
        message = f"there is no training box of {names}. The model cannot detect a class that it was not trained on{effect}. Add examples, or take the class out of the label map"
        yield config.warning(train.records_field, message)


def _too_few_detections(config: Document, readers: list[Reader]) -> Iterator[Finding]:
    most_boxes = max((r.scanned.summary.by_boxes.highest for r in readers), default=0)
    per_class = max((r.scanned.labels.most_of_one_class for r in readers), default=0)
    needed: dict[FieldPath, int] = {}
    for name in ("post_processing", "second_stage_post_processing"):
        block = family.model_field(config, name)
        if block and family.family_of(config) != "center_net":
            needed[*block, "batch_non_max_suppression", "max_total_detections"] = most_boxes
            needed[*block, "batch_non_max_suppression", "max_detections_per_class"] = per_class
    if proposals := family.model_field(config, "first_stage_max_proposals"):
        needed[proposals] = most_boxes
    if centres := family.model_field(config, "object_center_params"):
        needed[*centres, "max_box_predictions"] = most_boxes
    if too_low := [path for path, count in needed.items() if config.get(path) < count]:
        limits = " and ".join(f"{path[-1]} is {config.get(path)}" for path in too_low)
        message = f"an image holds up to {most_boxes} objects, and {limits}, so the rest cannot be found. Raise {'them' if len(too_low) > 1 else 'it'} to {10 * math.ceil(most_boxes / 10)}"
        yield config.warning(too_low[0], message)
