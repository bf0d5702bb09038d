"""Defines the knob for `freeze_batchnorm`."""

from functools import cached_property

from autotune.core.generation import Generation
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.space.knob import Knob

_PATH = ("model", "ssd", "freeze_batchnorm")
_TINY_BATCH = 4  # per GPU. Batch norm's error climbs below a batch of 8 (Wu and He 2018).


def _is_supported(config: Document) -> bool:
    """Say whether the model obeys `ssd.freeze_batchnorm`. Faster R-CNN and EfficientDet do not."""
    has_field = family.family_of(config) == "ssd" and family.model_field(config, _PATH[-1])
    return bool(has_field) and "efficientnet" not in family.extractor_type(config)


class FreezeBatchNorm(Knob):
    """Offers frozen batch norm when the batch is too small to give good statistics."""

    name, order, is_tried, value_type = "freeze_batchnorm", 35, True, bool
    on_by_default = False  # It is searched only if the user names it.

    @staticmethod
    def read(config: Document, generation: Generation) -> bool | None:
        return bool(config.get(_PATH)) if _is_supported(config) else None

    @staticmethod
    def write(config: Document, value: bool | None) -> Document:
        return config.set(_PATH, value) if value is not None and _is_supported(config) else config

    @cached_property
    def domain(self) -> tuple[bool | None, ...]:
        if self.bound and self.configured is None:
            raise self.bound.error("this works only in SSD, and not in EfficientDet. Leave it out")
        if self.bound:
            return self.bound.values(bool, self.configured)
        problem = self.problem
        batch = problem.bounds.range("batch_size").clamp(problem.config.get(BATCH_SIZE))
        tiny = batch <= _TINY_BATCH * problem.replicas
        # Without a checkpoint there are no statistics to keep.
        worth_it = self.configured is False and tiny and problem.config.get(paths.CHECKPOINT)
        return (False, True) if worth_it and self.seeks_accuracy else (self.configured,)
