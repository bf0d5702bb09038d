"""The text that `export-model` and `predict` print, and the Markdown file beside an export."""

from collections.abc import Iterator

from autotune.core.model_results import Export, Prediction
from autotune.core.units import counted, format_size
from autotune.report import pages
from autotune.store.export_folder import Description

_MEANINGS = {
    "detection_boxes": "ymin, xmin, ymax, xmax, as fractions of the image. Clip them to between 0 and 1",
    "detection_classes": "The class of each detection",
    "detection_scores": "The confidence of each detection, from 0 to 1, highest first",
    "num_detections": "How many rows of the other outputs are detections. The rest are padding",
    "detection_masks": "For each detection, a grid of mask probabilities that covers its box",
    "detection_keypoints": "y and x, as fractions of the image",
    "detection_keypoint_scores": "The confidence of each keypoint, from 0 to 1",
}


def export_lines(export: Export) -> Iterator[str]:
    yield f"Exported {export.checkpoint} to {export.path} ({format_size(export.bytes)})."
    if export.frozen_graph:
        yield f"The frozen graph is {export.frozen_graph}"
    speed = f"{export.seconds_per_image:.2g} s per image on this machine"
    if export.ap is None or export.checkpoint_ap is None:
        yield f"The export loads, and takes {speed}. There is no validation set to score it on."
    else:
        yield f"The export has a validation AP of {export.ap:.3f} (the checkpoint has {export.checkpoint_ap:.3f}), and takes {speed}."
    yield f"Its input and outputs are described in {export.description}"
    yield f"Next:\n  {export.next_command}"


def prediction_lines(prediction: Prediction) -> Iterator[str]:
    yield f"Found {counted(prediction.detections, 'object')} in {counted(prediction.images, 'photo')}, at a score of {prediction.threshold:g} or more."
    if prediction.skipped:
        yield f"Skipped: {', '.join(photo.path for photo in prediction.skipped)}"
    yield f"The detections are in {prediction.path}, and the photos with boxes drawn on them are in the same folder."


def description_text(name: str, description: Description) -> str:
    """Return the Markdown page that tells a programmer how to run an export."""
    return pages.render("export.md", name=name, export=description, meanings=_MEANINGS)
