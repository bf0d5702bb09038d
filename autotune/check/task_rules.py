"""Checks that a model with masks or keypoints has readers and a label map that supply them."""

from collections.abc import Iterator, Mapping

from autotune.core.finding import Finding
from autotune.data.label_map import LabelMap
from autotune.pipeline import family, paths
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER

_KEYPOINT_TASKS = ("model", "center_net", "keypoint_estimation_task")


def findings(config: Document, label_maps: Mapping[FieldPath, LabelMap]) -> Iterator[Finding]:
    """Check the training reader, the flips and CenterNet's keypoint label map."""
    yield from unloaded_labels(config, TRAIN_READER)
    keypoints = config.get(TRAIN_READER).num_keypoints
    for index, name in enumerate(family.augmentation_names(config)):
        path = (*family.AUGMENTATIONS, index, name)
        order = getattr(config.get(path), "keypoint_flip_permutation", None) if name else None
        if keypoints and order is not None and len(order) != keypoints:
            message = f"{name} needs the mirror image of each keypoint, such as the right eye for the left. List all {keypoints} in keypoint_flip_permutation"
            yield config.error(path, message)
    if (field := paths.keypoint_label_map(config)) and (label_map := label_maps.get(field[:-1])):
        yield from _keypoint_classes(config, label_map, keypoints)


def unloaded_labels(config: Document, reader: FieldPath) -> Iterator[Finding]:
    """Report masks or keypoints that the model's loss needs and a reader does not load."""
    settings, tasks = config.get(reader), family.tasks(config)
    if "masks" in tasks and not settings.load_instance_masks:
        message = f"the model predicts masks, and {reader[0]} loads none. Add `load_instance_masks: true` and `mask_type: PNG_MASKS`"
        yield config.error(reader, message)
    loaded, trained = settings.num_keypoints, config.get(TRAIN_READER).num_keypoints
    # If the training reader loads no keypoints, the evaluation reader is not reported as well.
    is_wrong = loaded != trained if trained else reader == TRAIN_READER
    if "keypoints" in tasks and is_wrong:
        message = f"the model predicts keypoints, and {reader[0]} loads {loaded} for each box. Set num_keypoints there to {trained or 'the number of keypoints in each box'}"
        yield config.error((*reader, "num_keypoints"), message)


def _keypoint_classes(config: Document, label_map: LabelMap, loaded: int) -> Iterator[Finding]:
    with_keypoints = [name for name, ids in label_map.keypoints.items() if ids]
    for index, task in enumerate(config.get(_KEYPOINT_TASKS)):
        name, file = task.keypoint_class_name, label_map.path.name
        if not (ids := label_map.keypoints.get(name)):
            cause = "is not in" if ids is None else "has no keypoints in"
            fix = "Give its item a block such as `keypoints { id: 0 label: 'nose' }` for each keypoint"
            if with_keypoints:
                fix = f"Name a class that has keypoints, such as {with_keypoints[0]!r}.{did_you_mean(name, with_keypoints)}"
            message = f"keypoint_class_name {name!r} {cause} {file}. {fix}"
            yield config.error((*_KEYPOINT_TASKS, index, "keypoint_class_name"), message)
        elif 0 < loaded <= max(ids):
            message = f"the keypoints of {name!r} have ids up to {max(ids)} in {file}, and num_keypoints is {loaded}. Number them from 0, and set num_keypoints to how many there are"
            yield config.error((*TRAIN_READER, "num_keypoints"), message)
