"""Turn a pretrained model's own config into one that fine-tunes it on the user's photos."""

import math
import re
from pathlib import Path

from autotune.check import contradictions, model_rules, overrides
from autotune.check.inspected import Library
from autotune.core.errors import InputError
from autotune.importer.records import Sample
from autotune.pipeline import encoding, schedule
from autotune.pipeline.document import Document, blocks_in
from autotune.pipeline.knobs import BATCH_SIZE

NOT_A_BOX_MODEL = "init imports only boxes, so choose a model without masks or keypoints"
# These are starting values for the search, in line with what tutorials use for a few hundred photos.
_BATCH_SIZE = 4
_EPOCHS = 50
_MIN_STEPS = 2000
# These fields limit how many boxes of one image are read or detected.
_BOX_LIMITS = {
    "max_number_of_boxes",
    "max_total_detections",
    "max_detections_per_class",
    "first_stage_max_proposals",
    "max_box_predictions",
}


def read_config(path: Path, library: Library) -> Document:
    """Parse a config. Raise InputError if the model needs labels other than boxes."""
    text = encoding.read_text(path, encoding.MAX_CONFIG_BYTES).text
    # This looks at the text, because the config in the zoo's Mask R-CNN archive does not parse.
    if re.search(r"^\s*(load_instance_masks: *true|keypoint_estimation_task)", text, re.MULTILINE):
        raise InputError.of(NOT_A_BOX_MODEL, path)
    return Document(text, library.schema.pipeline, str(path))


def for_fine_tuning(
    config: Document,
    files: overrides.Overrides,
    train: list[Sample],
    validation: list[Sample],
    library: Library,
) -> Document:
    """Point the config at `files`, and suit its batch size, schedule and box limits to the data."""
    config = overrides.apply(config, files, library.schema, (Path.cwd(),))
    batch_size = min(_BATCH_SIZE, config.get(BATCH_SIZE))
    steps = schedule.at_a_checkpoint(max(_MIN_STEPS, _EPOCHS * len(train) / batch_size))
    config = config.set(BATCH_SIZE, batch_size).set(schedule.NUM_STEPS, steps)
    most_boxes = max(len(sample.boxes) for sample in train + validation)
    for path, block in blocks_in(config.message, ()):
        for name in sorted(_BOX_LIMITS.intersection(block.DESCRIPTOR.fields_by_name)):
            if getattr(block, name) < most_boxes:
                config = config.set((*path, name), 100 * math.ceil(most_boxes / 100))
    if not schedule.schedule_of(config):
        return config
    generation = model_rules.generation_of(config, library.extractors)
    context = contradictions.Context(generation, len(train))
    return contradictions.fixed(config, context, contradictions.RULES)[0]
