"""An export in words: what the command prints, and the description that goes beside the file."""

from collections.abc import Iterator, Mapping

from autotune.core.model_results import Export, Prediction
from autotune.core.units import counted, format_size
from autotune.report import pages
from autotune.store.export_folder import Description

_MEANINGS = {
    "detection_boxes": "ymin, xmin, ymax, xmax, as fractions of the image. Clip them to 0 to 1",
    "detection_classes": "The class",
    "detection_scores": "From 0 to 1, highest first",
    "num_detections": "How many of the rows are detections",
    "detection_masks": "For each detection, probabilities over its box",
    "detection_keypoints": "y and x, as fractions of the image",
    "detection_keypoint_scores": "From 0 to 1",
}


def export_lines(export: Export) -> Iterator[str]:
    yield f"Exported {export.checkpoint} to {export.path} ({format_size(export.bytes)})."
    if export.frozen_graph:
        yield f"The frozen graph is {export.frozen_graph}"
    speed = f"{export.seconds_per_image:.2g} s an image here"
    if export.ap is None or export.checkpoint_ap is None:
        yield f"It loads and runs, in {speed}. There is no held-out set to score it on."
    else:
        yield f"Loaded again, it has held-out AP {export.ap:.3f}, and the checkpoint {export.checkpoint_ap:.3f}. It takes {speed}."
    yield f"Its input and outputs are described in {export.description}"
    yield f"Next:\n  {export.next_command}"


def prediction_lines(prediction: Prediction) -> Iterator[str]:
    yield f"Found {counted(prediction.detections, 'object')} in {counted(prediction.images, 'photo')}, at a score of {prediction.threshold:g} or more."
    if prediction.skipped:
        yield f"Skipped as unreadable: {', '.join(photo.path for photo in prediction.skipped)}"
    yield f"The detections are in {prediction.path}, with the pictures beside it."


def labels_text(names: Mapping[int, str], classes: int) -> str:
    """A line for each class that the model can give, from id 1. TFLite's tools write a gap as ???."""
    ids = range(1, max(classes, *names) + 1)
    return "".join(" ".join(names.get(number, "???").split()) + "\n" for number in ids)


def description_text(name: str, description: Description) -> str:
    def shape(tensor: Mapping[str, list[int | None]]) -> str:
        return " x ".join("any" if side is None else str(side) for side in tensor["shape"])

    pixels = description.interface["input"]
    outputs = [
        (place, output["name"], shape(output), _MEANINGS[output["name"]])
        for place, output in enumerate(description.interface["outputs"])
        if output["name"] in _MEANINGS
    ]
    return pages.render(
        "export.md",
        name=name,
        export=description,
        input=pixels,
        input_shape=shape(pixels),
        outputs=outputs,
    )
