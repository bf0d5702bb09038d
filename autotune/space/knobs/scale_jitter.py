"""Defines the knob for scale jitter, an augmentation that replaces the config's crop."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.generation import Generation
from autotune.pipeline import family, jitter
from autotune.pipeline.document import Document
from autotune.pipeline.family import JITTER, RESIZE
from autotune.space.knob import Knob, Rebuilds
from autotune.space.knobs.augmentations import Augmentations


class ScaleJitter(Knob):
    """Tunes the jitter's strength: 0.4 gives scales from 0.6 to 1.4, and 0 turns it off."""

    name, order, is_tried, rebuilds = "scale_jitter", 21, True, Rebuilds.INPUT
    value_type = float
    on_by_default = False

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return jitter.strength(config)

    @staticmethod
    def write(config: Document, value: float) -> Document:
        """Set the strength. The `augmentations` knob adds and removes the jitter's blocks."""
        return jitter.with_strength(config, value)

    @cached_property
    def domain(self) -> tuple[float, ...]:
        augmentations = Augmentations(self.problem)
        if not self.bound:
            may_vary = self.seeks_accuracy and not augmentations.named
            return self._default_values() if may_vary else (self.configured,)
        values = self.bound.values(float, self.configured or jitter.USUAL_STRENGTH)
        if not all(0 <= value <= 1 for value in values):
            raise self.bound.error(
                "the strength must be from 0 to 1. 0.4 gives scales of 0.6 to 1.4"
            )
        if any(values) and not self.configured and (obstacle := self._obstacle()):
            raise self.bound.error(f"{obstacle}. Leave it out")
        chosen = augmentations.bound or (augmentations.given_sets and 0 not in values)
        if chosen and any(bool(value) != bool(self.configured) for value in values):
            raise self.bound.error(
                "it would change the augmentations that you chose. Give only one of them"
            )
        return values

    def _default_values(self) -> tuple[float, ...]:
        """Offer jitter only if the config crops, which shows that objects may be cut and rescaled."""
        if self.configured:
            return self.configured, round(self.configured / 2, 4)
        crops = any("crop" in name for name in family.augmentation_names(self.problem.config))
        return (0.0, jitter.USUAL_STRENGTH) if crops and not self._obstacle() else (0.0,)

    def _obstacle(self) -> str | None:
        """Return the reason why jitter cannot be added to this config, if there is one."""
        config = self.problem.config
        resizer, (height, width) = family.resizer_path(config), family.size_of(config)
        if not {JITTER, RESIZE} <= family.known_augmentations(config):
            return f"this trainer has no {JITTER}"
        if not resizer or resizer[-1] != "fixed_shape_resizer" or (height or 0) > (width or 0):
            return "it needs a fixed_shape_resizer whose height is at most its width"
        if "keypoints" in family.tasks(config) or not family.crops_keep_labels(config):
            return "the Object Detection API's jitter would not move all of this config's labels with the image"
        for name in family.augmentation_names(config):
            if name == JITTER or "resize" in name or "pixel_coordinates" in name:
                return f"it cannot be combined with this config's {name}"
        return None

    def allows(self, value: float) -> bool:
        return not self.bound or value in self.domain

    def moved(self, candidate: Candidate, value: float) -> Candidate:
        names, in_config = candidate.augmentations, family.augmentation_names(self.problem.config)
        if bool(value) != bool(candidate[self.name]):
            blocks = (JITTER,) if JITTER in in_config else (RESIZE, JITTER)
            crops = [name for name in in_config if "crop" in name and name != JITTER]
            if value:
                names = (*(name for name in names if "crop" not in name), *blocks)
            else:
                names = (*(name for name in names if name not in blocks), *crops)
            names = family.in_written_order(self.problem.config, names)
        return candidate.but(augmentations=names, scale_jitter=value)

    def neighbours(self, value: float) -> Iterator[Sequence[float]]:
        """Yield the other strengths, unless removing the config's own jitter has already won."""
        if value or self.bound or not self.configured:
            yield from super().neighbours(value)
