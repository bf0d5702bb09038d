"""Checks the training settings: batch size, optimizer, learning rate and length."""

import itertools
import math
from collections.abc import Iterator

from autotune.check import contradictions
from autotune.check.contradictions import Context
from autotune.core.candidate import Optimizer
from autotune.core.finding import Finding, FindingKind, Severity
from autotune.core.generation import TF1, TF2, Generation
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import BATCH_SIZE, QUEUES, TRAIN_READER
from autotune.pipeline.schedule import CHECKPOINT_EVERY_STEPS, NUM_STEPS, STEPS_PER_ITERATION
from autotune.pipeline.syntax import MAX_PROBLEMS

BATCH_OF_ONE = "at batch_size 1, batch norm learns from single images and evaluates badly. Prefer a larger batch at a lower resolution, or `freeze_batchnorm: true` with a checkpoint"

_MAX_UNSAVED_SHARE = 0.05  # At most this share of the steps may come after the last checkpoint.
# Each field that TF2 ignores, and what happens instead.
_IGNORED_BY_TF2: dict[FieldPath, str] = {
    ("train_config", "freeze_variables"): "every variable trains",
    ("train_config", "update_trainable_variables"): "every variable trains",
    ("train_config", "bias_grad_multiplier"): "biases get the same gradients as the rest",
    **{("train_config", name): "train_input_reader sets the buffer sizes" for name in QUEUES},
    **{
        (*TRAIN_READER, name): "shuffle_buffer_size sets the buffer size"
        for name in ("queue_capacity", "min_after_dequeue", "prefetch_size")
    },
    ("graph_rewriter",): "nothing is quantized",
    ("eval_config", "num_examples"): "it evaluates on every record",
}


def findings(config: Document, context: Context) -> Iterator[Finding]:
    """Run every check on the training settings."""
    yield from _overwritten_fields(config)
    for path in _count_fields(config, context.generation):
        if config.get(path) < 1:
            yield config.error(path, f"{path[-1]} is {config.get(path)}. Set it to at least 1")
    for index, name in enumerate(family.augmentation_names(config)):
        if not name:
            message = "this data_augmentation_options block is empty, which the Object Detection API refuses. Remove it"
            yield config.error((*family.AUGMENTATIONS, index), message)
    if config.get(BATCH_SIZE) == 1 and family.trains_batch_norm(config):
        yield config.warning(BATCH_SIZE, BATCH_OF_ONE)
    if family.starts_unnormalised(config):
        message = "batch norm is frozen and there is no checkpoint, so the loss can start as high as 1e8 and the model learns little. Give a fine_tune_checkpoint, or let batch norm train"
        yield config.warning(family.model_field(config, "feature_extractor") or ("model",), message)
    if rates := schedule.schedule_of(config):
        yield from _learning_rates(config, rates)
        yield from _optimizer(config, context.generation)
        yield from contradictions.findings(config, context)
        yield from _length(config, context.generation)
    elif schedule.optimizer_of(config):
        message = "the optimizer has no learning rate. Add `learning_rate { constant_learning_rate { learning_rate: 0.004 } }`"
        yield config.error(schedule.optimizer_path(config), message)
    elif not config.get(schedule.OPTIMIZER).WhichOneof("optimizer"):
        message = "train_config has no optimizer. Add an `optimizer` block with a momentum_optimizer, rms_prop_optimizer or adam_optimizer"
        yield config.error(schedule.OPTIMIZER, message)
    if context.generation is TF2:
        yield from _unsupported_by_tf2(config)


def _count_fields(config: Document, generation: Generation) -> Iterator[FieldPath]:
    """Yield the fields that must be at least 1."""
    yield BATCH_SIZE
    yield from ((*TRAIN_READER, name) for name in ("num_readers", "num_parallel_batches"))
    if config.get(TRAIN_READER).shuffle:
        yield (*TRAIN_READER, "shuffle_buffer_size")
    if generation is TF1:
        yield from (("train_config", name) for name in QUEUES)


def _overwritten_fields(config: Document) -> Iterator[Finding]:
    """Warn of values that a later line of the config silently replaces."""
    for lost in itertools.islice(config.overwritten(), MAX_PROBLEMS):
        problem = f"has no effect: {lost.by} on line {lost.by_line} overwrites it"
        fix = "Remove one"
        if lost.name == lost.by:
            problem = f"is set again on line {lost.by_line}, and only that value counts"
        elif lost.name in family.known_augmentations(config):
            fix = "Give each augmentation its own data_augmentation_options block"
        yield Finding(Severity.WARNING, f"{lost.name} {problem}. {fix}", config.file, lost.line)


def _learning_rates(config: Document, rates: schedule.Schedule) -> Iterator[Finding]:
    values = [config.get(path) for path in rates.rates]
    if not all(0 <= value < math.inf for value in values) or not schedule.peak_rate(config, rates):
        message = "the learning rate is not a positive number, so the model cannot learn. Set one such as 0.004"
        yield config.error(rates.rates[0], message)
    elif rates.end and values[-1] > values[0]:
        message = f"warmup_learning_rate ({values[-1]:g}) is above learning_rate_base ({values[0]:g}), which the Object Detection API refuses. Lower it"
        yield config.error(rates.rates[-1], message)
    if rates.end and config.get(rates.end) < (warmup := schedule.warmup_steps(config, rates)):
        message = f"total_steps is below warmup_steps ({warmup}), which the Object Detection API refuses. Lower warmup_steps"
        yield config.error(rates.end, message)
    if rates.path[-1] == "manual_step_learning_rate":
        steps = [entry.step for entry in config.get(rates.path).schedule]
        if not steps or any(earlier >= later for earlier, later in itertools.pairwise([0, *steps])):
            message = "a manual schedule needs `schedule` entries whose steps are above 0 and increasing. Fix them, or use constant_learning_rate"
            yield config.error(rates.path, message)


def _optimizer(config: Document, generation: Generation) -> Iterator[Finding]:
    optimizer, block = schedule.optimizer_of(config), schedule.optimizer_path(config)
    if optimizer is not Optimizer.MOMENTUM and not 0 < config.get(block).epsilon < math.inf:
        message = "epsilon is not a positive number, so the optimizer can divide by zero. Set one such as 1e-6"
        yield config.error((*block, "epsilon"), message)
    if optimizer is not Optimizer.RMSPROP:
        return
    decay = config.get(path := (*block, "decay"))
    if generation is TF1:
        if not 0 < decay < 1:
            message = f"in TF1, RMSProp's decay is the discount of its running average, and at {decay:g} nothing is averaged. `decay: 0` is right only for TF2. Set `decay: 0.9`"
            yield config.warning(path, message)
    elif decay > 0:
        default = "" if config.has(path) else ", its default,"
        message = f"TF2 reads RMSProp's decay of {decay:g}{default} as a decay of the learning rate, which is {1 + decay * 1000:,.0f} times smaller by step 1000. The log does not show this. Set `decay: 0`"
        yield config.warning(path, message)
    elif decay:
        yield config.error(path, f"decay is {decay:g}, which Keras refuses. Set `decay: 0`")


def _length(config: Document, generation: Generation) -> Iterator[Finding]:
    steps = config.get(NUM_STEPS)
    trained = math.ceil(steps / STEPS_PER_ITERATION) * STEPS_PER_ITERATION
    saved = steps if generation.saves_at_end else trained - trained % CHECKPOINT_EVERY_STEPS
    if not steps:
        effect = f"{generation.script} fails without --num_train_steps"
        if generation.runs_without_num_steps:
            effect = "training never ends"
        yield config.warning(NUM_STEPS, f"num_steps is not set, so {effect}. Set it")
    elif (unsaved := steps - saved) > steps * _MAX_UNSAVED_SHARE:
        message = f"{generation.script} saves a checkpoint every {CHECKPOINT_EVERY_STEPS} steps and none at the end, so the last {unsaved} steps would be lost. Train for a multiple of {CHECKPOINT_EVERY_STEPS} steps, or use `autotune train`"
        line = config.line_of(NUM_STEPS)
        yield Finding(Severity.WARNING, message, config.file, line, kind=FindingKind.UNSAVED_STEPS)


def _unsupported_by_tf2(config: Document) -> Iterator[Finding]:
    ignored, boxes = dict(_IGNORED_BY_TF2), ("train_config", "max_number_of_boxes")
    if config.get(boxes) != config.get(TRAIN_READER).max_number_of_boxes:
        ignored[boxes] = "only the value in train_input_reader counts"
    for path, effect in ignored.items():
        if hasattr(config.get(path[:-1]), str(path[-1])) and config.has(path):
            yield config.warning(path, f"TF2 ignores {path[-1]} here: {effect}. Remove it")
    if config.get(path := ("train_config", "load_all_detection_checkpoint_vars")):
        message = "TF2 refuses load_all_detection_checkpoint_vars. Remove it, and set fine_tune_checkpoint_type"
        yield config.error(path, message)
