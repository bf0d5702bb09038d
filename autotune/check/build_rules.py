"""What the trainer is asked to build of a config, and its refusals as lines and cures."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from autotune.check import checkpoint_rules
from autotune.check.evaluation_rules import METRICS
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding, Severity
from autotune.data import checkpoint, tfrecord
from autotune.pipeline import family, paths
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document, FieldPath

_MOST_BOXES = 16  # masks are padded to this many, at the input's size
_MESSAGE_CHARACTERS = 300
_VALUES_NAMED = 4
_OF_THE_TRAINER = (
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "MemoryError",
    "ResourceExhaustedError",
    "WouldDownload",
)


@dataclass(frozen=True)
class Plan:
    """All that a build depends on, besides the trainer.

    Whatever cannot change the outcome is gone from `config`, whose paths are bare names.
    """

    config: Any
    files: dict[str, bytes]
    checkpoint_files: dict[str, Path]  # by the name that a link to each is to have
    with_model: bool

    def config_text(self, folder: str = "") -> str:
        config = type(self.config)()
        config.CopyFrom(self.config)
        for reader in (config.train_input_reader, *config.eval_input_reader):
            reader.label_map_path = reader.label_map_path and folder + reader.label_map_path
        records = config.train_input_reader.tf_record_input_reader.input_path
        records[:] = [folder + name for name in records]
        if self.checkpoint_files:
            config.train_config.fine_tune_checkpoint = folder + "ckpt"
        if "keypoints.pbtxt" in self.files:
            config.model.center_net.keypoint_label_map_path = folder + "keypoints.pbtxt"
        return str(text_format.MessageToString(config))


@dataclass(frozen=True)
class Refusal:
    """`choices` are values that the library would take."""

    path: FieldPath
    error_type: str
    message: str
    choices: Sequence[str] = ()
    feature_maps: int | None = None

    @property
    def of_the_trainer(self) -> bool:
        """It lacks a module or memory, which is no fault of the config's."""
        absent = re.search(r"(module|type object) '\S+' has no attribute", self.message)
        return self.error_type in _OF_THE_TRAINER or bool(absent)


def downloads_weights(config: Document) -> bool:
    return family.family_of(config) == "center_net" and "mobilenet" in family.extractor_type(config)


def plan_of(inspection: Inspection) -> Plan | None:
    """Of a config in which nothing was found that stops a training. None without a record."""
    if inspection.train is None or not inspection.train.scanned.summary.records:
        return None
    config = type(inspection.config.message)()
    config.CopyFrom(inspection.config.message)
    frame = inspection.train.scanned.summary.by_boxes.frames[0]
    files = {"sample.record": tfrecord.framed(frame)}

    del config.eval_input_reader[1:]
    readers = (config.train_input_reader, *config.eval_input_reader)
    for path, reader in zip(paths.reader_paths(inspection.config), readers, strict=False):
        reader.label_map_path = ""
        if label_map := inspection.label_maps.get(path):
            reader.label_map_path = f"{path[0]}.pbtxt"
            files[reader.label_map_path] = label_map.source.text.encode()
    for reader in config.eval_input_reader:
        reader.ClearField("tf_record_input_reader")
    if keypoints := paths.keypoint_label_map(inspection.config):
        files["keypoints.pbtxt"] = inspection.label_maps[keypoints[:-1]].source.text.encode()
    _lighten(config.train_input_reader)

    training = config.train_config
    training.batch_size, training.num_steps, training.fine_tune_checkpoint = 1, 1, ""
    optimizer = getattr(training.optimizer, training.optimizer.WhichOneof("optimizer"))
    optimizer.learning_rate.constant_learning_rate.learning_rate = 1
    saved: dict[str, Path] = {}
    for found in inspection.inputs:
        if found.role is paths.Role.CHECKPOINT and found.files:
            for file in (found.files[0], *checkpoint.read_checkpoint(found.resolved).data_bytes):
                saved["ckpt" + file.name.removeprefix(Path(found.resolved).name)] = file
    return Plan(config, files, saved, not downloads_weights(inspection.config))


def _lighten(reader: Any) -> None:
    records = reader.tf_record_input_reader.input_path
    records[:] = ["sample.record"] * len(records)
    reader.shuffle, reader.num_epochs, reader.shuffle_buffer_size = False, 0, 1
    reader.num_readers = reader.num_parallel_batches = reader.num_prefetch_batches = 1
    reader.max_number_of_boxes = min(reader.max_number_of_boxes, _MOST_BOXES)


def finding(config: Document, refusal: Refusal) -> Finding:
    said = _gist(refusal)
    if refusal.of_the_trainer:
        message = f"this trainer could not build `{_name(refusal.path)}`, so it was not checked: {said}. Try the environment that you train in, with --python"
        return config.finding(Severity.WARNING, refusal.path, message)
    if refusal.path == paths.CHECKPOINT:
        return _of_checkpoint(config, refusal, said)
    path, cure = _known(config, refusal, said) or _by_named_fields(config, refusal.path, said)
    return config.finding(
        Severity.ERROR, path, f'the library refuses this, saying "{said}". {cure}'
    )


def _name(path: FieldPath) -> str:
    return next(step for step in reversed(path) if isinstance(step, str))


def _gist(refusal: Refusal) -> str:
    """Keras and AutoGraph wrap an error in lines about the calls that led to it."""
    text = refusal.message.partition("Call arguments received")[0]
    inner = re.findall(r"^\s*\w*Error: (.+)", text, re.MULTILINE)
    lines = [line for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("Exception encountered when calling")]
    line = inner[-1] if inner else lines[0] if lines else refusal.error_type
    line = re.sub(r"\{\{function_node \S+\}\} | for '\{\{node .*?\}\} = .*?\)'", "", line)
    if refusal.error_type == "KeyError":
        line = f"there is no {line}"
    line = " ".join(line.split()).rstrip(".")
    return line if len(line) <= _MESSAGE_CHARACTERS else line[:_MESSAGE_CHARACTERS] + "..."


def _known(config: Document, refusal: Refusal, said: str) -> tuple[FieldPath, str] | None:
    """The refusals whose words name no field."""
    if said.startswith("Metric not found"):
        metrics = enumerate(config.get(METRICS))
        index, name = next(((i, m) for i, m in metrics if m not in refusal.choices), (0, ""))
        advice = did_you_mean(name, refusal.choices) or f" It has {', '.join(refusal.choices)}."
        return (*METRICS, index), f"The evaluation would fail on it. Mend metrics_set.{advice}"
    if "Category stats" in said:
        cure = "The evaluation would fail, as it needs a patched pycocotools. Remove include_metrics_per_category"
        return ("eval_config", "include_metrics_per_category"), cure
    if (anchors := family.model_field(config, "anchor_generator")) and refusal.path[0] == "model":
        kind = config.get(anchors).WhichOneof("anchor_generator_oneof")
        if re.search(r"per location must be (the )?same", said):
            cure = "A weight_shared_convolutional_box_predictor needs as many anchors on every layer. Use multiscale_anchor_generator, or `reduce_boxes_in_lowest_layer: false`"
            return (*anchors, kind), cure
        if re.search(r"feature.map|num_anchors_per_location|number of anchors", said, re.I):
            count = f"the {refusal.feature_maps}" if refusal.feature_maps else "as many"
            if kind == "ssd_anchor_generator":
                cure = (
                    f"Set the anchors' num_layers to {count} feature maps that the extractor gives"
                )
                return (*anchors, kind, "num_layers"), cure
            cure = f"Make the anchors' min_level to max_level cover {count} feature maps that the extractor gives"
            return (*anchors, kind), cure
    resizer = family.resizer_path(config)
    sides = r"Dimensions must be equal|must be equal, but|Negative dimension|at least \d+|matching shapes"
    if resizer and refusal.path[0] == "model" and re.search(sides, said):
        return (
            resizer,
            "The model's layers do not fit together. Most often the input size is the cause: try the zoo's size for this model",
        )
    return None


def _by_named_fields(config: Document, block: FieldPath, said: str) -> tuple[FieldPath, str]:
    """The library's messages mostly name the fields, and leave out their values and defaults."""
    fields = list(_fields(config.get(block), block))
    words = re.findall(r"\w+", said.lower())
    named = [path for word in dict.fromkeys(words) for path in fields if path[-1] == word]
    # A plain word, such as "type", is taken for a field only in the blamed block itself.
    named = [path for path in named if "_" in str(path[-1]) or path[:-1] == block]
    if not named or len(named) > _VALUES_NAMED:
        return block, f"Mend `{_name(block)}`, with a zoo config of this kind for comparison"
    values = " and ".join(_stated(config, path) for path in named)
    at = next(filter(config.has, named), named[0])
    return at, f"Here {values}. Change {'one of them' if named[1:] else 'it'}"


def _fields(block: Any, path: FieldPath) -> Iterator[FieldPath]:
    """Every scalar of a block and of the blocks that are set in it."""
    for field in block.DESCRIPTOR.fields:
        if not field.message_type:
            yield (*path, field.name)
        elif not field.is_repeated and block.HasField(field.name):
            yield from _fields(getattr(block, field.name), (*path, field.name))


def _stated(config: Document, path: FieldPath) -> str:
    value = config.get(path)
    if not isinstance(value, bool | int | float | str):
        return f"{path[-1]} has {len(value)} values"
    if config.has(path):
        return f"{path[-1]} is {config.source_of(path)}"
    return f"{path[-1]} is {f'{value} by default' if value else 'not set'}"


def _of_checkpoint(config: Document, refusal: Refusal, said: str) -> Finding:
    kind = checkpoint_rules.type_of(config)
    said = re.sub(r":? \[<tf\.Variable.*", "", said)
    if refusal.error_type in ("DataLossError", "OutOfRangeError") or "hecksum" in said:
        message = "the checkpoint's .data file is corrupt, or belongs to another .index. Copy or download both again"
    elif refusal.choices:
        heads = ", whose heads were saved for another num_classes or other anchors" * (
            kind == "full"
        )
        message = f'fine_tune_checkpoint_type "{kind}" does not load this checkpoint{heads} ("{said}"). Set `fine_tune_checkpoint_type: "{refusal.choices[0]}"`'
        return config.finding(Severity.ERROR, checkpoint_rules.TYPE, message)
    else:
        message = f'the checkpoint does not fit this model ("{said}"). Keep the feature_extractor, with its type and depth_multiplier, as in the config that came with it, or pass --no-checkpoint'
    return config.finding(Severity.ERROR, paths.CHECKPOINT, message)
