"""Turn a pretrained model's own config into one that fine-tunes it on the user's photos."""

import math
import re
from pathlib import Path

from autotune.check import contradictions, model_rules, overrides
from autotune.check.inspected import Library
from autotune.core.errors import InputError
from autotune.importer.records import Sample
from autotune.pipeline import encoding, family, paths, schedule
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import BATCH_SIZE

# These are starting values for the search, in line with what tutorials use for a few hundred photos.
_BATCH_SIZE = 4
_EPOCHS = 50
_MIN_STEPS = 2000


def read_config(path: Path, library: Library) -> Document:
    """Parse a config. Raise InputError if the model needs labels other than boxes."""
    text = encoding.read_text(path, encoding.MAX_CONFIG_BYTES).text
    # This looks at the text, because the config in the zoo's Mask R-CNN archive does not parse.
    if re.search(r"^\s*(load_instance_masks: *true|keypoint_estimation_task)", text, re.MULTILINE):
        message = "this model trains on masks or keypoints, and init imports only boxes. Choose another model"
        raise InputError.of(message, path)
    return Document(text, library.schema.pipeline, str(path))


def for_fine_tuning(
    config: Document,
    files: overrides.Overrides,
    train: list[Sample],
    validation: list[Sample],
    library: Library,
) -> Document:
    """Point the config at `files`, and fit its batch size, schedule and limits to the data."""
    config = overrides.apply(config, files, library.schema, (Path.cwd(),))
    batch_size = min(_BATCH_SIZE, config.get(BATCH_SIZE))
    steps = schedule.at_a_checkpoint(max(_MIN_STEPS, _EPOCHS * len(train) / _BATCH_SIZE))
    config = config.set(BATCH_SIZE, batch_size).set(schedule.NUM_STEPS, steps)
    most_boxes = max(len(sample.boxes) for sample in train + validation)
    for path in _box_limits(config):
        if config.get(path) < most_boxes:
            config = config.set(path, 100 * math.ceil(most_boxes / 100))
    if not schedule.schedule_of(config):
        return config
    generation = model_rules.generation_of(config, library.extractors)
    context = contradictions.Context(generation, len(train))
    return contradictions.fixed(config, context, contradictions.RULES)[0]


def _box_limits(config: Document) -> list[FieldPath]:
    """List the fields that limit how many boxes of one image are read or detected."""
    limits = [
        (*block, "max_number_of_boxes")
        for block in (("train_config",), *paths.reader_paths(config))
    ]
    for block, *rest in (
        ("post_processing", "batch_non_max_suppression", "max_total_detections"),
        ("post_processing", "batch_non_max_suppression", "max_detections_per_class"),
        ("second_stage_post_processing", "batch_non_max_suppression", "max_total_detections"),
        ("second_stage_post_processing", "batch_non_max_suppression", "max_detections_per_class"),
        ("first_stage_max_proposals",),
        ("object_center_params", "max_box_predictions"),
    ):
        if (path := family.model_field(config, block)) and config.has(path):
            limits.append((*path, *rest))
    return limits
