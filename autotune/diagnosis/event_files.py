"""Reads a training's losses, learning rate, speed and AP from its TensorBoard event files."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from autotune.core.errors import InputError
from autotune.data import tfrecord

# These patterns match the tags that model_main_tf2.py, model_main.py and legacy/train.py write.
# A value that logs also print has the same key here as in log_figures.FIGURES.
TAGS = {
    "steps_per_second": r"steps_per_sec|global_step/sec",
    "regularization_loss": r"(Loss|Losses)/regularization_loss(_\d)?",
    "loss": r"Loss/total_loss|loss(_\d)?|Losses/TotalLoss",
    "box_loss": r"(Losses/)?(clone_0/)?Loss/((RPNLoss/)?localization_loss|box/scale).*",
    "second_stage_box_loss": r"(Losses/)?(clone_0/)?Loss/BoxClassifierLoss/localization_loss.*",
    "learning_rate": r"(LearningRate/)*learning_rate(_\d)?",
    "ap": r"DetectionBoxes_Precision/mAP",
    "pascal_ap": r"\w*Boxes_Precision/mAP@0\.5IOU",
    "ap50": r"DetectionBoxes_Precision/mAP@\.50IOU",
}
_TAG = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in TAGS.items()))
_SCORES = ("ap", "pascal_ap", "ap50")


class Scalar(NamedTuple):
    """Holds one value from an event file. `name` is a key of TAGS."""

    wall_time: float
    step: int
    name: str
    tag: str
    value: float


Report = dict[str, Scalar]  # the values of one step, by name


@dataclass
class History:
    """Holds what the event files say about the weights that are now in the model folder."""

    steps: dict[int, Report] = field(default_factory=dict)  # the training's values, by step
    evaluations: dict[int, Report] = field(default_factory=dict)  # the APs, by step
    runs: int = 0  # how many times the training was started
    cut_off: list[Path] = field(default_factory=list)  # the files that are truncated or damaged


def is_event_file(path: Path) -> bool:
    """Return whether this is a regular file that begins as every event file does."""
    if not path.is_file():  # Reading from a pipe would use up its first bytes.
        return False
    with path.open("rb") as file:
        head = file.read(64)
    return b"\0" in head and b"brain.Event" in head


def files_in(folder: Path) -> list[Path]:
    """Return a model folder's event files: the training's, and those of its first validation set."""

    def files_of(directory: Path) -> list[Path]:  # This skips the hidden ._ files that macOS adds.
        return sorted(filter(Path.is_file, directory.glob("[!.]*tfevents*")))

    candidates = [*sorted(folder.glob("eval*")), *sorted(folder.glob("eval/*"))]
    evaluations = (files_of(path) for path in candidates if "on_train" not in path.name)
    return [*files_of(folder), *files_of(folder / "train"), *next(filter(None, evaluations), [])]


def read_history(files: Sequence[Path], folder: Path) -> History:
    """Read a model folder's event files in the order in which they were written.

    Each start of a script writes a new file. A training that starts again from an earlier step
    replaces what was recorded from that step on, as it does in TensorBoard.
    """
    history, streams = History(), []
    for path in files:
        scalars = list(_scalars(path, history))
        scores = [scalar for scalar in scalars if scalar.name in _SCORES]
        if scores or path.absolute().parent not in (folder, folder / "train"):
            scalars = scores  # Skip the validation losses that an evaluation also writes.
        streams.append([(scalar, index == 0) for index, scalar in enumerate(scalars)])
    for scalar, is_first in heapq.merge(*streams):
        is_score = scalar.name in _SCORES
        if is_first and not is_score:
            history.runs += 1
            history.steps = {s: r for s, r in history.steps.items() if s < scalar.step}
            history.evaluations = {s: r for s, r in history.evaluations.items() if s <= scalar.step}
        reports = history.evaluations if is_score else history.steps
        reports.setdefault(scalar.step, {})[scalar.name] = scalar
    return history


def _scalars(path: Path, history: History) -> Iterator[Scalar]:
    """Yield the scalars that match TAGS. At any damage, stop and add the file to `history.cut_off`."""
    # These imports are slow, and a log does not need them. TensorBoard's own reader is not used,
    # because it imports TensorFlow, or else computes its checksums in pure Python.
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.types_pb2 import DT_FLOAT
    from tensorboard.util.tensor_util import make_ndarray

    try:
        with path.open("rb") as file:
            for frame in tfrecord.frames(path, file):
                if (data := tfrecord.read(file, frame)) is None:
                    raise DecodeError("The event fails its checksum.")
                event = Event.FromString(data)
                for value in event.summary.value:
                    if not (known := _TAG.fullmatch(value.tag)):
                        continue
                    if value.HasField("simple_value"):  # TF1 writes plain floats, and TF2 tensors.
                        number = value.simple_value
                    elif value.tensor.dtype == DT_FLOAT and not value.tensor.tensor_shape.dim:
                        number = make_ndarray(value.tensor).item()
                    else:
                        continue
                    name = str(known.lastgroup)
                    yield Scalar(event.wall_time, event.step, name, value.tag, number)
    except (tfrecord.FramingError, DecodeError):
        history.cut_off.append(path)
    except OSError as error:
        message = f"cannot be read: {error.strerror}. Check its permissions"
        raise InputError.of(message, path) from error
