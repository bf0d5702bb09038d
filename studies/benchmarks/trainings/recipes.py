"""A recipe is a whole config, stated as changes to the config that the user brings."""

from dataclasses import dataclass
from enum import Enum

from autotune.check.contradictions import batch_norm_decays
from autotune.core.candidate import Optimizer, Size
from autotune.pipeline import anchors, family, schedule
from autotune.pipeline.document import Document
from autotune.space.anchor_matches import best_factor, to_try_first
from autotune.space.portfolio import Settings
from autotune.space.problem import Problem
from autotune.space.step_size import StepSize

# The warm-up and batch norm's decay do not depend on the run's length, so that the first half of a
# run is also the start of any longer one. This decay leaves 0.2% of the initial statistics after 300 steps.
WARMUP_STEPS = 50
BATCH_NORM_DECAY = 0.98


class Augmentations(Enum):
    GIVEN = "given"
    NO_CROP = "no crop"
    JITTER_AND_COLOUR = "scale jitter and colour"  # in place of the crop


@dataclass(frozen=True)
class Recipe:
    """Without an `optimizer`, the user's optimizer, schedule, anchors and batch-norm decay are kept."""

    optimizer: Optimizer | None = None
    learning_rate: float | None = None
    epsilon: float | None = None
    resolution: float = 1.0  # as a multiple of the given config's
    batch_size: int = 4
    augmentations: Augmentations = Augmentations.GIVEN
    # If true, the anchors have the scale that a search would choose from the boxes. If false, they
    # have another scale: the given config's, or half of that if a search would keep the given scale.
    anchors_suit_boxes: bool = True
    frozen_batch_norm: bool = False
    hold_until: float = 0.5  # the fraction of the run at which the cosine decay begins

    @property
    def shape(self) -> str:
        """Name the settings that a step's cost depends on."""
        parts = [f"resolution {self.resolution:g}", f"batch {self.batch_size}"]
        if self.frozen_batch_norm:
            parts.append("frozen batch norm")
        if self.augmentations is Augmentations.JITTER_AND_COLOUR:
            parts.append(self.augmentations.value)
        return ", ".join(parts)

    @property
    def settings(self) -> Settings:
        return Settings(
            self.resolution,
            self.batch_size / Recipe.batch_size,
            self.anchors_suit_boxes,
            crops=self.augmentations is Augmentations.GIVEN,
            jitters=self.augmentations is Augmentations.JITTER_AND_COLOUR,
            freezes_batch_norm=self.frozen_batch_norm,
        )

    @property
    def step_size(self) -> float:
        """The learning rate, on a scale that is comparable between optimizers."""
        assert self.optimizer and self.learning_rate
        return StepSize(self.optimizer, 0.9).of(self.learning_rate, self.epsilon)

    def size(self, given: Problem) -> Size:
        height, width = (round(self.resolution * (s or 0)) for s in family.size_of(given.config))
        return Size(height, width)

    def makes_boxes_tiny(self, given: Problem) -> bool:
        usual = Size(*family.size_of(given.config))
        return given.data.makes_boxes_tiny(self.size(given).pixels, usual.pixels)

    def anchor_factor(self, given: Problem) -> float:
        if not self.optimizer:
            return 1.0
        suited = to_try_first(best_factor(given, self.size(given)))
        return suited if self.anchors_suit_boxes else (0.5 if suited == 1 else 1.0)

    def applied_to(self, given: Problem, steps: int) -> Document:
        height, width = (side or 0 for side in self.size(given))
        config = family.with_size(given.config, height, width).set(schedule.NUM_STEPS, steps)
        config = config.set(("train_config", "batch_size"), self.batch_size)
        config = config.set(("model", "ssd", "freeze_batchnorm"), self.frozen_batch_norm)
        for path in anchors.scale_paths(config):
            config = config.set(path, config.get(path) * self.anchor_factor(given))
        config = self._with_augmentations(config, height)
        return self._with_optimizer(config, steps) if self.optimizer else config

    def _with_augmentations(self, config: Document, side: int) -> Document:
        if self.augmentations is Augmentations.GIVEN:
            return config
        names = family.augmentation_names(config)
        crop = next(index for index, name in enumerate(names) if "crop" in name)
        config = config.remove((*family.AUGMENTATIONS, crop))
        if self.augmentations is Augmentations.NO_CROP:
            return config
        for step in (
            # The image is made square first, as the resizer makes it at inference.
            f"resize_image {{ new_height: {2 * side} new_width: {2 * side} }}",
            f"{family.JITTER} {{ output_size: {side} scale_min: 0.6 scale_max: 1.4 }}",
            "random_adjust_brightness {}",
            "random_adjust_contrast {}",
        ):
            config = config.append(family.AUGMENTATIONS, f"{{ {step} }}")
        return config

    def _with_optimizer(self, config: Document, steps: int) -> Document:
        assert self.optimizer and self.learning_rate
        for path in batch_norm_decays(config.message.model, ("model",)):
            config = config.set(path, min(config.get(path), BATCH_NORM_DECAY))
        hold_steps = max(0, round(steps * self.hold_until) - WARMUP_STEPS)
        rates = (
            f"learning_rate_base: {self.learning_rate:g} total_steps: {steps} "
            f"warmup_learning_rate: {self.learning_rate / 10:g} warmup_steps: {WARMUP_STEPS} "
            f"hold_base_rate_steps: {hold_steps}"
        )
        fields = {
            Optimizer.ADAM: "",
            Optimizer.MOMENTUM: "momentum_optimizer_value: 0.9",
            Optimizer.RMSPROP: f"momentum_optimizer_value: 0.9 decay: 0 epsilon: {self.epsilon}",
        }[self.optimizer]
        return config.remove(schedule.optimizer_path(config)).append(
            (*schedule.OPTIMIZER, schedule.OPTIMIZER_FIELDS[self.optimizer]),
            f"{{ learning_rate {{ {schedule.COSINE} {{ {rates} }} }} {fields} }}",
        )
