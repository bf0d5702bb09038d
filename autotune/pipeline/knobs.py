"""Reads the main training settings from a config."""

import math
from dataclasses import dataclass

from autotune.pipeline import family, schedule
from autotune.pipeline.document import Document, FieldPath

BATCH_SIZE: FieldPath = ("train_config", "batch_size")
TRAIN_READER: FieldPath = ("train_input_reader",)
QUEUES = ("batch_queue_capacity", "num_batch_queue_threads", "prefetch_queue_capacity")


@dataclass(frozen=True)
class Settings:
    """Holds the main settings of a config. A setting that the config lacks is None."""

    batch_size: int
    height: int | None
    width: int | None
    augmentations: tuple[str, ...]
    learning_rate: float | None
    epsilon: float | None


def settings_of(config: Document) -> Settings:
    """Read the main settings, from a config that may have errors."""
    rates = schedule.schedule_of(config)
    height, width = family.size_of(config)
    return Settings(
        batch_size=config.get(BATCH_SIZE),
        height=height,
        width=width,
        augmentations=tuple(filter(None, family.augmentation_names(config))),
        learning_rate=_finite(schedule.peak_rate(config, rates) if rates else None),
        epsilon=_finite(optimizer_value(config, "epsilon")),
    )


def _finite(value: float | None) -> float | None:
    """Replace NaN and infinity with None, because JSON cannot hold them."""
    return value if value is not None and math.isfinite(value) else None


def optimizer_value(config: Document, name: str) -> float | None:
    """Return a field of the optimizer, or None if this optimizer has no such field."""
    if schedule.optimizer_of(config) is None:
        return None
    path = schedule.optimizer_path(config)
    return config.get((*path, name)) if hasattr(config.get(path), name) else None
