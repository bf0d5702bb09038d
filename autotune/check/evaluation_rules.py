"""Finds settings that make the Object Detection API's scripts fail late, or in the evaluation."""

import re
from collections.abc import Iterator, Sequence

from autotune.check import task_rules
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding
from autotune.core.generation import TF1
from autotune.core.units import counted
from autotune.pipeline import family, schedule
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE, TRAIN_READER
from autotune.pipeline.paths import EVAL_READER, EVAL_READERS

METRICS = ("eval_config", "metrics_set")
_KEYPOINT_METRICS = ("eval_config", "parameterized_metric")
_MASK_HEADS = r"predict_instance_masks: true|mask_head|mask_estimation|densepose_estimation"


def metrics_of(config: Document) -> Sequence[str]:
    """Return the names of the metrics that the evaluation computes."""
    return list(config.get(METRICS)) or ["coco_detection_metrics"]


def findings(inspection: Inspection) -> Iterator[Finding]:
    """Check eval_config and num_epochs. The errors stop model_main*.py, but not autotune."""
    config = inspection.config
    yield from _too_few_epochs(inspection)
    averages = ("eval_config", "use_moving_averages")
    if config.get(averages) and not config.get(schedule.OPTIMIZER).use_moving_average:
        message = "the evaluation asks for moving averages of the weights, and the optimizer keeps none. Set `use_moving_averages: false`, or `use_moving_average: true` in the optimizer"
        yield config.error(averages, message)
    if family.family_of(config) in ("ssd", "faster_rcnn", "center_net"):
        yield from _metrics(inspection)
    if config.get(EVAL_READERS):  # The evaluation computes the losses too, so it needs all labels.
        yield from task_rules.unloaded_labels(config, EVAL_READER)
    batch = ("eval_config", "batch_size")
    summary = inspection.evaluation.scanned.summary if inspection.evaluation else None
    if summary and not summary.is_sample and 0 < summary.total_records < config.get(batch):
        message = f"the evaluation takes whole batches of {config.get(batch)}, and has only {counted(summary.total_records, 'image')}. Set `batch_size: 1` in eval_config"
        yield config.error(batch, message)


def _too_few_epochs(inspection: Inspection) -> Iterator[Finding]:
    """Report a training reader that ends early. TF2's loop repeats its input, so only TF1 stops."""
    config = inspection.config
    reader, steps = config.get(TRAIN_READER), config.get(schedule.NUM_STEPS)
    images = (inspection.context.records or 0) * reader.num_epochs
    last_step = images // max(reader.sample_1_of_n_examples, 1) // max(config.get(BATCH_SIZE), 1)
    if inspection.generation is TF1 and images and last_step < steps:
        message = f"num_epochs is {reader.num_epochs}, so the reader runs out of records after {last_step:,} of the {steps:,} steps, and TF1's training stops there. Remove num_epochs"
        yield config.error((*TRAIN_READER, "num_epochs"), message)


def _metrics(inspection: Inspection) -> Iterator[Finding]:
    config, label_map = inspection.config, inspection.label_maps.get(EVAL_READER)
    for index, name in enumerate(config.get(METRICS)):
        scores_masks = re.search("mask|segmentation|panoptic", name)
        if scores_masks and not re.search(_MASK_HEADS, str(config.message.model)):
            message = f'{name} scores masks, and the model predicts none. Use "coco_detection_metrics" instead'
            yield config.error((*METRICS, index), message)
    has_keypoints = "keypoints" in family.tasks(config)
    for index, metric in enumerate(getattr(config.message.eval_config, _KEYPOINT_METRICS[1], ())):
        path, name = (*_KEYPOINT_METRICS, index), metric.coco_keypoint_metrics.class_label
        if not has_keypoints and family.family_of(config) != "ssd":
            message = "coco_keypoint_metrics scores keypoints, and the model predicts none. Remove this parameterized_metric"
            yield config.error(path, message)
        elif has_keypoints and label_map and name not in (known := label_map.names.values()):
            message = f"class_label {name!r} is not in the label map, so no keypoints are scored. Name a class that has keypoints.{did_you_mean(name, known)}"
            yield config.warning((*path, "coco_keypoint_metrics", "class_label"), message)
