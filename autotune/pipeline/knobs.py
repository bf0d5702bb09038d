"""Read a candidate out of a config, and write one into it."""

import dataclasses
import functools
import math
from dataclasses import dataclass

from autotune.core.candidate import Buffers, Candidate, Optimizer, QueuedBuffers
from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document, FieldPath

BATCH_SIZE: FieldPath = ("train_config", "batch_size")
TRAIN_READER: FieldPath = ("train_input_reader",)
QUEUES = ("batch_queue_capacity", "num_batch_queue_threads", "prefetch_queue_capacity")


@dataclass(frozen=True)
class Settings:
    """The knobs as the trainer would read them. None where the config has no such knob."""

    batch_size: int
    height: int | None
    width: int | None
    augmentations: tuple[str, ...]
    learning_rate: float | None
    epsilon: float | None


def settings_of(config: Document) -> Settings:
    rates = schedule.schedule_of(config)
    height, width = family.size_of(config)
    return Settings(
        batch_size=config.get(BATCH_SIZE),
        height=height,
        width=width,
        augmentations=tuple(filter(None, family.augmentation_names(config))),
        learning_rate=_finite(schedule.peak_rate(config, rates) if rates else None),
        epsilon=_finite(_optimizer_value(config, "epsilon")),
    )


def _finite(value: float | None) -> float | None:
    """JSON has no NaN, and the checks report it."""
    return value if value is not None and math.isfinite(value) else None


def _optimizer_value(config: Document, name: str) -> float | None:
    if schedule.optimizer_of(config) is None:
        return None
    path = schedule.optimizer_path(config)
    return config.get((*path, name)) if hasattr(config.get(path), name) else None


def _buffer_path(name: str) -> FieldPath:
    return ("train_config", name) if name in QUEUES else (*TRAIN_READER, name)


def candidate_of(config: Document, tf1: bool = False) -> Candidate:
    """For a config that has passed its checks."""
    optimizer = schedule.optimizer_of(config)
    assert optimizer is not None
    kind = QueuedBuffers if tf1 else Buffers
    buffers = (config.get(_buffer_path(field.name)) for field in dataclasses.fields(kind))
    return Candidate(
        **vars(settings_of(config)),
        optimizer=optimizer,
        decay=_optimizer_value(config, "decay") or 0.0,
        buffers=kind(*buffers),
        padded=family.is_padded(config),
    )


@functools.lru_cache(maxsize=16)  # each edit parses the text again, and a trial asks several times
def with_candidate(config: Document, candidate: Candidate) -> Document:
    """Changes the knobs alone. The length of the run is `schedule.with_length`'s to change."""
    config = config.set(BATCH_SIZE, candidate.batch_size)
    if candidate.height and candidate.width:
        config = family.with_size(config, candidate.height, candidate.width)
    if padding := family.padding_path(config):
        config = config.set(padding, candidate.padded)
    config = _with_augmentations(config, candidate.augmentations)
    config = _with_optimizer(config, candidate)
    for name, value in vars(candidate.buffers).items():
        config = config.set(_buffer_path(name), value)
    return config


def _with_augmentations(config: Document, wanted: tuple[str, ...]) -> Document:
    """The user's blocks keep their order and their values. New ones follow, at their defaults."""
    present = family.augmentation_names(config)
    for name in wanted:
        if name not in present:
            config = config.append(family.AUGMENTATIONS, f"{{ {name} {{}} }}")
    for index in reversed(range(len(present))):
        if present[index] not in wanted:
            config = config.remove((*family.AUGMENTATIONS, index))
    return config


def _with_optimizer(config: Document, candidate: Candidate) -> Document:
    if schedule.optimizer_of(config) is not candidate.optimizer:
        name = schedule.OPTIMIZER_FIELDS[candidate.optimizer]
        config = config.rename(schedule.optimizer_path(config), name)
    path = schedule.optimizer_path(config)
    if candidate.optimizer is Optimizer.RMSPROP:
        config = config.set((*path, "decay"), candidate.decay)
    if candidate.epsilon is not None:
        config = config.set((*path, "epsilon"), candidate.epsilon)
    rates = schedule.schedule_of(config)
    assert rates is not None
    return schedule.with_peak_rate(config, rates, candidate.learning_rate)
