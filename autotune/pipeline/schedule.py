"""Reads and edits a config's optimizer and learning rate schedule."""

import math
from dataclasses import dataclass

from autotune.core.candidate import Optimizer
from autotune.core.units import significant
from autotune.pipeline.document import Document, FieldPath

OPTIMIZER: FieldPath = ("train_config", "optimizer")
NUM_STEPS: FieldPath = ("train_config", "num_steps")
AVERAGE_DECAY: FieldPath = (*OPTIMIZER, "moving_average_decay")
OPTIMIZER_FIELDS = {
    Optimizer.RMSPROP: "rms_prop_optimizer",
    Optimizer.MOMENTUM: "momentum_optimizer",
    Optimizer.ADAM: "adam_optimizer",
}

CHECKPOINT_EVERY_STEPS = 1000
STEPS_PER_ITERATION = 100  # model_main_tf2.py always finishes a block of this many steps

COSINE = "cosine_decay_learning_rate"

_SHORTENED_WARMUP_SHARE = 0.1
_COSINE_WARMUP_SHARE = 0.05
_MAX_HELD_WARMUP_STEPS = 50  # as in studies/benchmarks/trainings, on which the priors were chosen


@dataclass(frozen=True)
class Schedule:
    """Holds the paths of a schedule's learning rates and step counts."""

    path: FieldPath
    rates: tuple[FieldPath, ...]
    steps: tuple[FieldPath, ...] = ()  # the step counts, apart from the warm-up's
    warmup: FieldPath | None = None
    end: FieldPath | None = None  # the step after which the learning rate is zero
    peaks: tuple[FieldPath, ...] = ()  # the fields that can be the peak; empty means all `rates`


def optimizer_of(config: Document) -> Optimizer | None:
    """Return the config's optimizer, or None if it has none that autotune knows."""
    field = config.get(OPTIMIZER).WhichOneof("optimizer")
    return next((kind for kind, name in OPTIMIZER_FIELDS.items() if name == field), None)


def optimizer_path(config: Document) -> FieldPath:
    return (*OPTIMIZER, config.get(OPTIMIZER).WhichOneof("optimizer"))


def schedule_of(config: Document) -> Schedule | None:
    """Find the schedule's fields. Returns None for a missing or unknown optimizer or schedule."""
    if optimizer_of(config) is None:
        return None
    kind = config.get((*optimizer_path(config), "learning_rate")).WhichOneof("learning_rate")
    path = (*optimizer_path(config), "learning_rate", kind)

    def at(*names: str) -> tuple[FieldPath, ...]:
        return tuple((*path, name) for name in names)

    if kind == "constant_learning_rate":
        return Schedule(path, at("learning_rate"))
    if kind == COSINE:
        total, hold, warmup = at("total_steps", "hold_base_rate_steps", "warmup_steps")
        rates = at("learning_rate_base", "warmup_learning_rate")
        used = rates if config.get(warmup) else rates[:1]
        return Schedule(path, used, (total, hold), warmup, end=total, peaks=rates[:1])
    if kind == "exponential_decay_learning_rate":
        rates = at("initial_learning_rate", "burnin_learning_rate", "min_learning_rate")
        return Schedule(path, rates, at("decay_steps"), (*path, "burnin_steps"), peaks=rates[:1])
    if kind == "manual_step_learning_rate":
        entries = [(*path, "schedule", i) for i in range(len(config.get(path).schedule))]
        rates = (*at("initial_learning_rate"), *((*entry, "learning_rate") for entry in entries))
        steps = tuple((*entry, "step") for entry in entries)
        if steps and config.get(path).warmup:
            return Schedule(path, rates, steps[1:], steps[0])
        return Schedule(path, rates, steps)
    return None


def known_schedule(config: Document) -> Schedule:
    """Find the schedule's fields in a config that has passed its checks."""
    rates = schedule_of(config)
    assert rates is not None
    return rates


def at_a_checkpoint(steps: float) -> int:
    """Round up to a step at which model_main_tf2.py saves a checkpoint."""
    return math.ceil(round(steps, 6) / CHECKPOINT_EVERY_STEPS) * CHECKPOINT_EVERY_STEPS


def peak_rate(config: Document, schedule: Schedule) -> float:
    return float(max(map(config.get, schedule.peaks or schedule.rates)))


def warmup_steps(config: Document, schedule: Schedule) -> int:
    return int(config.get(schedule.warmup)) if schedule.warmup else 0


def with_peak_rate(config: Document, schedule: Schedule, rate: float) -> Document:
    """Set the peak learning rate to `rate`, and scale the schedule's other rates to match."""
    peak = peak_rate(config, schedule)
    if rate == peak:
        return config
    for path in schedule.rates:
        old = config.get(path)
        config = config.set(path, rate if old == peak else significant(old * rate / peak, 4))
    return config


def with_cosine(config: Document, held: bool = False) -> Document:
    """Replace the schedule with a short warm-up to the same peak, and a cosine to num_steps.

    If `held`, the learning rate stays at its peak until halfway, and the cosine begins there. The
    learning rates before that point then do not depend on the run's length (Hägele et al. 2024).
    """
    rates, steps = known_schedule(config), config.get(NUM_STEPS)
    peak, path = peak_rate(config, rates), (*rates.path[:-1], COSINE)
    warmup = max(1, round(steps * _COSINE_WARMUP_SHARE))
    warmup = min(warmup, _MAX_HELD_WARMUP_STEPS) if held else warmup
    fields = {
        "learning_rate_base": significant(peak, 6),
        "total_steps": steps,
        "warmup_learning_rate": significant(peak / 10, 4),
        "warmup_steps": warmup,
        "hold_base_rate_steps": max(1, steps // 2 - warmup) if held else 0,
    }
    if rates.path != path:
        listed = " ".join(f"{name}: {value}" for name, value in fields.items() if value)
        return config.remove(rates.path).append(path, f"{{ {listed} }}")
    for name, value in fields.items():
        config = config.set((*path, name), value)
    return config


def with_length(config: Document, schedule: Schedule, steps: int, stretch: float) -> Document:
    """Set num_steps (0 leaves it unset), and multiply the schedule's step counts by `stretch`.

    The warm-up is lengthened too, but is shortened only if the run would end inside it.
    moving_average_decay is adjusted so that the average of the weights spans the same share of the
    run as before (Busbridge et al. 2023).
    """
    warmup = round(warmup_steps(config, schedule) * max(stretch, 1))
    if steps and warmup >= steps:
        warmup = max(1, round(steps * _SHORTENED_WARMUP_SHARE))
    previous = warmup  # Manual boundaries must increase, and a cosine must end after its warm-up.
    for path in schedule.steps:
        old = config.get(path)
        new = max(1, round(old * stretch)) if old else 0
        if old and (path == schedule.end or path[-1] == "step"):
            new = previous = max(new, previous + 1)
        config = config.set(path, new)
    if schedule.warmup:
        config = config.set(schedule.warmup, warmup)
    decay = config.get(AVERAGE_DECAY)
    if config.get(OPTIMIZER).use_moving_average and stretch != 1 and 0 < decay < 1:
        config = config.set(AVERAGE_DECAY, round(1 - significant(1 - decay ** (1 / stretch)), 7))
    return config.set(NUM_STEPS, steps)
