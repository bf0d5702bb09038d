"""Hold CenterNet's keypoint tasks against their label map and the reader."""

from collections.abc import Iterator

from autotune.core.finding import Finding, Severity
from autotune.data.label_map import LabelMap
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import TRAIN_READER

_TASKS = ("model", "center_net", "keypoint_estimation_task")


def findings(config: Document, label_map: LabelMap) -> Iterator[Finding]:
    loaded = config.get(TRAIN_READER).num_keypoints
    having = [name for name, ids in label_map.keypoints.items() if ids]
    for index, task in enumerate(config.get(_TASKS)):
        name, path = task.keypoint_class_name, (*_TASKS, index, "keypoint_class_name")
        ids = label_map.keypoints.get(name)
        if not ids:
            cause = "is not in" if ids is None else "has no keypoints in"
            cure = (
                f"Name a class that has them, such as {having[0]!r}.{did_you_mean(name, having)}"
                if having
                else "Give its item a `keypoints { id: 0 label: 'nose' }` for each"
            )
            message = f"keypoint_class_name {name!r} {cause} {label_map.path.name}. {cure}"
            yield config.finding(Severity.ERROR, path, message)
        elif 0 < loaded <= max(ids):
            message = f"the keypoints of {name!r} have ids up to {max(ids)} in {label_map.path.name}, and num_keypoints is {loaded}. Number them from 0, and set num_keypoints to how many there are"
            yield config.finding(Severity.ERROR, (*TRAIN_READER, "num_keypoints"), message)
