"""Defines the knob for scale jitter, an augmentation that replaces the config's crop."""

from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.generation import Generation
from autotune.pipeline import family, jitter
from autotune.pipeline.document import Document
from autotune.pipeline.family import JITTER, RESIZE
from autotune.space.knob import Knob
from autotune.space.knobs.augmentations import Augmentations


class ScaleJitter(Knob):
    """Tunes the jitter's strength: 0.4 gives scales from 0.6 to 1.4, and 0 turns it off."""

    name, value_type = "scale_jitter", float
    order = 21  # It is written after `augmentations`, which adds the block that holds the strength.
    rebuilds_model = False  # A new value needs a new input pipeline, but not a new model.
    is_tried, on_by_default = True, False  # It is searched only if the user gives values for it.

    @staticmethod
    def read(config: Document, generation: Generation) -> float:
        return jitter.strength(config)

    @staticmethod
    def write(config: Document, value: float) -> Document:
        return jitter.with_strength(config, value)

    @cached_property
    def domain(self) -> tuple[float, ...]:
        """Return the strengths that the user gave, or else those that the portfolio may use."""
        augmentations = Augmentations(self.problem)
        if not self.bound:
            may_vary = self.seeks_accuracy and not augmentations.named and self._may_replace_crops()
            return (0.0, jitter.USUAL_STRENGTH) if may_vary else (self.configured,)
        values = self.bound.values(float, self.configured or jitter.USUAL_STRENGTH)
        if not all(0 <= value <= 1 for value in values):
            raise self.bound.error(
                "the strength must be from 0 to 1. 0.4 gives scales of 0.6 to 1.4"
            )
        if any(values) and not self.configured and (obstacle := self._obstacle()):
            raise self.bound.error(f"{obstacle}. Leave {self.name} out")
        must_stay = augmentations.bound or (augmentations.listed_sets and 0 not in values)
        if must_stay and any(bool(value) != bool(self.configured) for value in values):
            raise self.bound.error(
                "turning jitter on or off would change the augmentations that you chose. Leave out either scale_jitter or your augmentations"
            )
        return values

    def _may_replace_crops(self) -> bool:
        """Say whether jitter may replace the config's crops: not if the user tunes a crop's field."""
        crops = set(filter(family.is_crop, family.augmentation_names(self.problem.config)))
        is_tuned = crops & self.problem.bounds.path_parts
        return bool(crops) and not is_tuned and not self._obstacle()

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
        """Return the candidate at this strength. Jitter replaces the crops, and 0 restores them."""
        names, in_config = candidate.augmentations, family.augmentation_names(self.problem.config)
        if bool(value) != bool(candidate[self.name]):
            blocks = (JITTER,) if JITTER in in_config else (RESIZE, JITTER)
            crops = [name for name in in_config if family.is_crop(name) and name != JITTER]
            if value:
                names = (*family.without_crops(names), *blocks)
            else:
                names = (*(name for name in names if name not in blocks), *crops)
            names = family.in_written_order(self.problem.config, names)
        return candidate.but(augmentations=names, scale_jitter=value)
