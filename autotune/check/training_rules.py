"""What is wrong with how a config trains, though it parses."""

import itertools
import math
from collections.abc import Iterator

from autotune.core.candidate import Optimizer
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1, Generation
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import BATCH_SIZE, QUEUES, TRAIN_READER
from autotune.pipeline.schedule import Schedule
from autotune.pipeline.syntax import MAX_PROBLEMS

_IGNORED_BY_TF2 = {
    "freeze_variables": "every variable trains",
    "update_trainable_variables": "every variable trains",
    "bias_grad_multiplier": "biases get the same gradients as the rest",
    **dict.fromkeys(QUEUES, "its memory is set in train_input_reader"),
}
_IGNORED_BY_READERS = ("queue_capacity", "min_after_dequeue", "prefetch_size")
_AT_LEAST_ONE: tuple[FieldPath, ...] = (
    BATCH_SIZE,
    *(
        (*TRAIN_READER, name)
        for name in ("num_readers", "num_parallel_batches", "shuffle_buffer_size")
    ),
)


def findings(config: Document, generation: Generation) -> Iterator[Finding]:
    yield from _overwritten(config)
    for path in _AT_LEAST_ONE:
        if config.get(path) < 1 and (
            path[-1] != "shuffle_buffer_size" or config.get(TRAIN_READER).shuffle
        ):
            yield config.finding(
                Severity.ERROR, path, f"{path[-1]} is {config.get(path)}. Set it to at least 1"
            )
    for index, name in enumerate(family.augmentation_names(config)):
        if not name:
            yield config.finding(
                Severity.ERROR,
                (*family.AUGMENTATIONS, index),
                "this data_augmentation_options block is empty, which the library refuses. Remove it",
            )
    if config.get(BATCH_SIZE) == 1 and family.trains_batch_norm(config):
        yield config.finding(Severity.WARNING, BATCH_SIZE, BATCH_OF_ONE)
    if family.starts_unnormalised(config):
        yield config.finding(
            Severity.WARNING,
            family.model_field(config, "feature_extractor") or ("model",),
            "batch norm is frozen and there is no checkpoint, so the loss can start as high as 1e8 and little is learnt. Give a fine_tune_checkpoint, or let batch norm train",
        )
    rates = schedule.schedule_of(config)
    if rates:
        yield from _rates(config, rates)
    elif schedule.optimizer_of(config):
        yield config.finding(
            Severity.ERROR,
            schedule.optimizer_path(config),
            "the optimizer has no learning rate. Add `learning_rate { constant_learning_rate { learning_rate: 0.004 } }`",
        )
    elif not config.get(schedule.OPTIMIZER).WhichOneof("optimizer"):
        yield config.finding(
            Severity.ERROR,
            schedule.OPTIMIZER,
            "train_config has no optimizer. Add an `optimizer` block with a momentum_optimizer, rms_prop_optimizer or adam_optimizer",
        )
    yield from _tf1_only(config) if generation is TF1 else _tf2_only(config)


BATCH_OF_ONE = (
    "at batch_size 1, batch norm learns from single images and evaluates badly. Prefer a larger "
    "batch at a lower resolution, or `freeze_batchnorm: true` with a checkpoint"
)


def _overwritten(config: Document) -> Iterator[Finding]:
    for lost in itertools.islice(config.overwritten(), MAX_PROBLEMS):
        if lost.name == lost.by:
            message = f"{lost.name} is set again on line {lost.by_line}, and only that value counts. Remove one"
        else:
            augmentation = lost.name in family.known_augmentations(config)
            cure = (
                "Give each its own data_augmentation_options block"
                if augmentation
                else "Remove one"
            )
            message = (
                f"{lost.name} has no effect: {lost.by} on line {lost.by_line} overwrites it. {cure}"
            )
        yield Finding(Severity.WARNING, message, config.file, lost.line)


def _rates(config: Document, rates: Schedule) -> Iterator[Finding]:
    values = [config.get(path) for path in rates.rates]
    if not all(0 <= value < math.inf for value in values) or not schedule.peak_rate(config, rates):
        yield config.finding(
            Severity.ERROR,
            rates.rates[0],
            "the learning rate is not a positive number, so nothing can be learnt. Set one such as 0.004",
        )
    elif rates.end and values[-1] > values[0]:
        yield config.finding(
            Severity.ERROR,
            rates.rates[-1],
            f"warmup_learning_rate ({values[-1]:g}) is above learning_rate_base ({values[0]:g}), which the library refuses. Lower it",
        )
    if rates.end and config.get(rates.end) < (warmup := schedule.warmup_steps(config, rates)):
        yield config.finding(
            Severity.ERROR,
            rates.end,
            f"total_steps is below warmup_steps ({warmup}), which the library refuses. Lower warmup_steps",
        )
    if rates.path[-1] == "manual_step_learning_rate":
        steps = [entry.step for entry in config.get(rates.path).schedule]
        if not steps or any(
            before >= step for before, step in zip([0, *steps], steps, strict=False)
        ):
            yield config.finding(
                Severity.ERROR,
                rates.path,
                "a manual schedule needs `schedule` entries whose steps rise from above 0. Mend them, or use constant_learning_rate",
            )
    epsilon = (*schedule.optimizer_path(config), "epsilon")
    if (
        schedule.optimizer_of(config) is not Optimizer.MOMENTUM
        and not 0 < config.get(epsilon) < math.inf
    ):
        yield config.finding(
            Severity.ERROR,
            epsilon,
            "epsilon is not a positive number, so the optimizer can divide by zero. Set one such as 1e-6",
        )


def _tf1_only(config: Document) -> Iterator[Finding]:
    if schedule.optimizer_of(config) is Optimizer.RMSPROP:
        path = (*schedule.optimizer_path(config), "decay")
        if not 0 < config.get(path) < 1:
            yield config.finding(
                Severity.WARNING,
                path,
                f"in TF1, RMSProp's decay is the discount of its average, and at {config.get(path):g} nothing is averaged. `decay: 0` is a cure for TF2 alone. Set `decay: 0.9`",
            )
    for name in QUEUES:
        if config.get(path := ("train_config", name)) < 1:
            yield config.finding(
                Severity.ERROR, path, f"{name} is {config.get(path)}. Set it to at least 1"
            )


def _tf2_only(config: Document) -> Iterator[Finding]:
    if schedule.optimizer_of(config) is Optimizer.RMSPROP:
        path = (*schedule.optimizer_path(config), "decay")
        if (decay := config.get(path)) > 0:
            default = "" if config.has(path) else ", its default,"
            yield config.finding(
                Severity.WARNING,
                path,
                f"TF2 reads RMSProp's decay of {decay:g}{default} as a decay of the learning rate, which is {1 + decay * 1000:,.0f} times smaller by step 1000, and the log does not show it. Set `decay: 0`",
            )
        elif decay:
            yield config.finding(
                Severity.ERROR, path, f"decay is {decay:g}, which Keras refuses. Set `decay: 0`"
            )
    ignored: dict[FieldPath, str] = {
        ("train_config", name): why for name, why in _IGNORED_BY_TF2.items()
    }
    ignored |= {
        (*TRAIN_READER, name): "shuffle_buffer_size sets its memory" for name in _IGNORED_BY_READERS
    }
    ignored[("graph_rewriter",)] = "nothing is quantized"
    ignored[("eval_config", "num_examples")] = "it evaluates on every record"
    boxes = ("train_config", "max_number_of_boxes")
    if config.get(boxes) != config.get(TRAIN_READER).max_number_of_boxes:
        ignored[boxes] = "the one in train_input_reader counts"
    for path, effect in ignored.items():
        if path[-1] in config.get(path[:-1]).DESCRIPTOR.fields_by_name and config.has(path):
            yield config.finding(
                Severity.WARNING,
                path,
                f"the TF2 trainer ignores {path[-1]} here: {effect}. Remove it",
            )
    if config.get(path := ("train_config", "load_all_detection_checkpoint_vars")):
        yield config.finding(
            Severity.ERROR,
            path,
            "the TF2 trainer refuses load_all_detection_checkpoint_vars. Remove it, and set fine_tune_checkpoint_type",
        )
