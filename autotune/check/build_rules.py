"""Plans a test build of a config's model and input pipeline, and turns its errors into findings."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from autotune.check import checkpoint_rules
from autotune.check.evaluation_rules import METRICS
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding
from autotune.data import checkpoint, tfrecord
from autotune.pipeline import anchors, family, paths
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document, FieldPath, blocks_in, field_name

_MAX_BOXES = 16  # A low max_number_of_boxes saves memory, as each box can have a full-size mask.
_MESSAGE_CHARACTERS = 300
_MAX_VALUES_NAMED = 4
_ENVIRONMENT_ERRORS = (
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "MemoryError",
    "ResourceExhaustedError",
    "WouldDownload",
)


@dataclass(frozen=True)
class Plan:
    """Holds everything that a build depends on, apart from the trainer.

    Settings that cannot change the outcome are set to constants in `config`, so that a cached
    result stays valid when the user changes those settings. The config's paths are bare file names.
    """

    config: Any  # a TrainEvalPipelineConfig message
    files: dict[str, bytes]  # the contents of the label maps and of one record, by file name
    checkpoint_files: dict[str, Path]  # by the name of the symbolic link made for each file
    with_model: bool  # If false, the model, its input and its checkpoint are not tried.

    def config_text(self, folder: str = "") -> str:
        """Return the config's text, with `folder` in front of each path."""
        config = copy.deepcopy(self.config)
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
    """Describes an error that the Object Detection API raised while building a block."""

    path: FieldPath
    error_type: str
    message: str
    choices: Sequence[str] = ()  # values that would be accepted
    feature_maps: int | None = None  # how many the feature extractor gave, if that is known

    @property
    def is_trainers_fault(self) -> bool:
        """Whether the cause is a missing module or a lack of memory, and not the config."""
        absent = re.search(r"(module|type object) '\S+' has no attribute", self.message)
        return self.error_type in _ENVIRONMENT_ERRORS or bool(absent)


def plan_of(inspection: Inspection) -> Plan | None:
    """Plan the build of a checked config, or return None if it has no training records."""
    if inspection.train is None or not inspection.train.scanned.summary.records:
        return None
    config = copy.deepcopy(inspection.config.message)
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

    reader = config.train_input_reader
    records = reader.tf_record_input_reader.input_path
    records[:] = ["sample.record"] * len(records)
    reader.shuffle, reader.num_epochs, reader.shuffle_buffer_size = False, 0, 1
    reader.num_readers = reader.num_parallel_batches = reader.num_prefetch_batches = 1
    reader.max_number_of_boxes = min(reader.max_number_of_boxes, _MAX_BOXES)

    training = config.train_config
    training.batch_size, training.num_steps, training.fine_tune_checkpoint = 1, 1, ""
    optimizer = getattr(training.optimizer, training.optimizer.WhichOneof("optimizer"))
    optimizer.learning_rate.constant_learning_rate.learning_rate = 1
    checkpoint_files: dict[str, Path] = {}
    for found in inspection.inputs:
        if found.role is paths.Role.CHECKPOINT and found.files:
            for file in (found.files[0], *checkpoint.read_checkpoint(found.resolved).data_bytes):
                checkpoint_files["ckpt" + file.name.removeprefix(Path(found.resolved).name)] = file
    is_center_net = family.family_of(inspection.config) == "center_net"
    downloads_weights = is_center_net and "mobilenet" in family.extractor_type(inspection.config)
    return Plan(config, files, checkpoint_files, with_model=not downloads_weights)


def finding(config: Document, refusal: Refusal) -> Finding:
    """Turn an error of the build into a finding, with the line to blame and a fix."""
    summary = _summary(refusal)
    if refusal.is_trainers_fault:
        message = f"this trainer could not build `{field_name(refusal.path)}`, so it was not checked: {summary}. Try the environment that you train in, with --python"
        return config.warning(refusal.path, message)
    if refusal.path == paths.CHECKPOINT:
        return _checkpoint_finding(config, refusal, summary)
    known = _known_error(config, refusal, summary)
    path, fix = known or _by_named_fields(config, refusal.path, summary)
    return config.error(path, f'the Object Detection API refuses this, saying "{summary}". {fix}')


def _summary(refusal: Refusal) -> str:
    """Extract an error's own message from the call traces that Keras and AutoGraph add."""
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


def _known_error(config: Document, refusal: Refusal, summary: str) -> tuple[FieldPath, str] | None:
    """Return the field and the fix for a known error whose message names no field."""
    if summary.startswith("Metric not found"):
        metrics = enumerate(config.get(METRICS))
        index, name = next(((i, m) for i, m in metrics if m not in refusal.choices), (0, ""))
        advice = did_you_mean(name, refusal.choices) or f" It has {', '.join(refusal.choices)}."
        fix = f"The evaluation would fail on this metric. Fix metrics_set.{advice}"
        return (*METRICS, index), fix
    if "Category stats" in summary:
        fix = "The evaluation would fail, as it needs a patched pycocotools. Remove include_metrics_per_category"
        return ("eval_config", "include_metrics_per_category"), fix
    if refusal.path[0] != "model":
        return None
    if family.family_of(config) == "ssd" and (generator := anchors.generator_path(config)):
        if re.search(r"per location must be (the )?same", summary):
            fix = "A weight_shared_convolutional_box_predictor needs the same number of anchors on every layer. Use multiscale_anchor_generator, or `reduce_boxes_in_lowest_layer: false`"
            return generator, fix
        if re.search(r"feature.map|num_anchors_per_location|number of anchors", summary, re.I):
            maps = f"the {refusal.feature_maps or 'number of'} feature maps of the extractor"
            if generator[-1] == "ssd_anchor_generator":
                return (*generator, "num_layers"), f"Set the anchors' num_layers to {maps}"
            return generator, f"Make the anchors' min_level to max_level cover {maps}"
    shape_error = r"Dimensions must be equal|must be equal, but|Negative dimension|at least \d+|matching shapes"
    if re.search(shape_error, summary) and (resizer := family.resizer_path(config)):
        fix = "The model's layers do not fit together. The usual cause is the input size: try the zoo's size for this model"
        return resizer, fix
    return None


def _by_named_fields(config: Document, block: FieldPath, summary: str) -> tuple[FieldPath, str]:
    """Return the field that an error's message names, and a fix that quotes the field's value."""
    fields = [
        (*path, field.name)
        for path, inner in blocks_in(config.get(block), block)
        for field in inner.DESCRIPTOR.fields
        if not field.message_type
    ]
    words = re.findall(r"\w+", summary.lower())
    named = [path for word in dict.fromkeys(words) for path in fields if path[-1] == word]
    # An ordinary word such as "type" counts as a field name only directly inside the block.
    named = [path for path in named if "_" in str(path[-1]) or path[:-1] == block]
    if not named or len(named) > _MAX_VALUES_NAMED:
        return block, f"Fix `{field_name(block)}`, comparing it with a zoo config of this kind"
    values = " and ".join(_describe_value(config, path) for path in named)
    blamed = next(filter(config.has, named), named[0])
    return blamed, f"Here {values}. Change {'one of them' if len(named) > 1 else 'it'}"


def _describe_value(config: Document, path: FieldPath) -> str:
    value = config.get(path)
    if not isinstance(value, bool | int | float | str):
        return f"{path[-1]} has {len(value)} values"
    if config.has(path):
        return f"{path[-1]} is {config.source_of(path)}"
    return f"{path[-1]} is {f'{value} by default' if value else 'not set'}"


def _checkpoint_finding(config: Document, refusal: Refusal, summary: str) -> Finding:
    kind = checkpoint_rules.type_of(config)
    summary = re.sub(r":? \[<tf\.Variable.*", "", summary)
    if refusal.error_type in ("DataLossError", "OutOfRangeError") or "hecksum" in summary:
        message = "the checkpoint's .data file is corrupt, or belongs to another .index. Copy or download both again"
    elif refusal.choices:
        other_heads = ", whose heads were saved for another num_classes or other anchors"
        heads = other_heads if kind == "full" else ""
        message = f'fine_tune_checkpoint_type "{kind}" does not load this checkpoint{heads} ("{summary}"). Set `fine_tune_checkpoint_type: "{refusal.choices[0]}"`'
        return config.error(checkpoint_rules.TYPE, message)
    else:
        message = f'the checkpoint does not fit this model ("{summary}"). Keep the feature_extractor, with its type and depth_multiplier, as in the config that came with the checkpoint, or pass --no-checkpoint'
    return config.error(paths.CHECKPOINT, message)
