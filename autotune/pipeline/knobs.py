"""Where the main knobs stand in a config, and their values as the trainer would read them."""

import math
from dataclasses import dataclass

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
        epsilon=_finite(optimizer_value(config, "epsilon")),
    )


def _finite(value: float | None) -> float | None:
    """JSON has no NaN, and the checks report it."""
    return value if value is not None and math.isfinite(value) else None


def optimizer_value(config: Document, name: str) -> float | None:
    if schedule.optimizer_of(config) is None:
        return None
    path = schedule.optimizer_path(config)
    return config.get((*path, name)) if hasattr(config.get(path), name) else None
