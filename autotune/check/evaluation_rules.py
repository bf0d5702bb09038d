"""Settings that fail late: when the reader runs dry, or once the trained model is evaluated."""

import re
from collections.abc import Iterator, Sequence

from autotune.check.inspected import Inspection
from autotune.core.finding import Finding, Severity
from autotune.core.units import counted
from autotune.pipeline import family, schedule
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER
from autotune.pipeline.paths import EVAL_READERS

METRICS = ("eval_config", "metrics_set")


def metrics_of(config: Document) -> Sequence[str]:
    return list(config.get(METRICS)) or ["coco_detection_metrics"]


def findings(inspection: Inspection) -> Iterator[Finding]:
    """The errors among them do not stop autotune's own training."""
    config = inspection.config
    yield from _dry_reader(inspection)
    averages = ("eval_config", "use_moving_averages")
    if config.get(averages) and not config.get(schedule.OPTIMIZER).use_moving_average:
        message = "the evaluation asks for moving averages of the weights, and the optimizer keeps none. Set `use_moving_averages: false`, or `use_moving_average: true` in the optimizer"
        yield config.finding(Severity.ERROR, averages, message)
    if family.family_of(config) in ("ssd", "faster_rcnn", "center_net"):
        yield from _metrics(config)
    if config.get(EVAL_READERS):
        yield from _reader(inspection)


def _dry_reader(inspection: Inspection) -> Iterator[Finding]:
    config, train = inspection.config, inspection.train
    settings, steps = config.get(TRAIN_READER), config.get(schedule.NUM_STEPS)
    if train and settings.num_epochs and not train.scanned.summary.is_sample:
        images = train.scanned.summary.total_records * settings.num_epochs
        lasts = images // max(settings.sample_1_of_n_examples, 1) // max(config.get(BATCH_SIZE), 1)
        if images and lasts < steps:
            message = f"num_epochs is {settings.num_epochs}, so the reader runs dry after {lasts:,} of the {steps:,} steps, and a script that does not start it again stops there. Remove num_epochs"
            yield config.finding(Severity.ERROR, (*TRAIN_READER, "num_epochs"), message)


def _metrics(config: Document) -> Iterator[Finding]:
    tasks = family.tasks(config)
    for index, metric in enumerate(config.get(METRICS)):
        of_masks = any(word in metric for word in ("mask", "segmentation", "panoptic"))
        if of_masks and not _predicts_masks(config):
            message = (
                f'{metric} scores masks, and the model predicts none. Use "coco_detection_metrics"'
            )
            yield config.finding(Severity.ERROR, (*METRICS, index), message)
    if "parameterized_metric" in config.get(METRICS[:1]).DESCRIPTOR.fields_by_name:
        path = ("eval_config", "parameterized_metric")
        if config.get(path) and "keypoints" not in tasks and family.family_of(config) != "ssd":
            message = "coco_keypoint_metrics scores keypoints, and the model predicts none. Remove this parameterized_metric"
            yield config.finding(Severity.ERROR, (*path, 0), message)


def _predicts_masks(config: Document) -> bool:
    heads = r"predict_instance_masks: true|mask_head|mask_estimation|densepose_estimation"
    return bool(re.search(heads, str(config.message.model)))


def _reader(inspection: Inspection) -> Iterator[Finding]:
    """The evaluation computes the training's losses too, and so needs the same labels."""
    config, path = inspection.config, (*EVAL_READERS, 0)
    reader, tasks = config.get(path), family.tasks(config)
    if "masks" in tasks and not reader.load_instance_masks:
        message = "the model predicts masks, and eval_input_reader loads none. Add `load_instance_masks: true` and `mask_type: PNG_MASKS`"
        yield config.finding(Severity.ERROR, path, message)
    trained = config.get(TRAIN_READER).num_keypoints
    if "keypoints" in tasks and trained and reader.num_keypoints != trained:
        message = f"the model is trained on {counted(trained, 'keypoint')}, and eval_input_reader loads {reader.num_keypoints}. Set `num_keypoints: {trained}` there"
        yield config.finding(Severity.ERROR, (*path, "num_keypoints"), message)
    label_map = inspection.label_maps.get(path)
    if label_map and "keypoints" in tasks:
        for index, metric in enumerate(config.message.eval_config.parameterized_metric):
            name, known = metric.coco_keypoint_metrics.class_label, label_map.names.values()
            if name not in known:
                message = f"class_label {name!r} is not in the label map, so no keypoints are scored. Name a class that has them.{did_you_mean(name, known)}"
                at = ("eval_config", "parameterized_metric", index, "coco_keypoint_metrics")
                yield config.finding(Severity.WARNING, (*at, "class_label"), message)
    batch = ("eval_config", "batch_size")
    summary = inspection.evaluation.scanned.summary if inspection.evaluation else None
    if summary and not summary.is_sample and 0 < summary.total_records < config.get(batch):
        message = f"the evaluation takes whole batches of {config.get(batch)}, and has only {counted(summary.total_records, 'image')}. Set `batch_size: 1` in eval_config"
        yield config.finding(Severity.ERROR, batch, message)
