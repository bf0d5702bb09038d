"""Defines the knob for the set of data augmentations."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.generation import Generation
from autotune.data.framing import changes_shape
from autotune.pipeline import family, jitter
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.family import JITTER, RESIZE, is_crop
from autotune.space.knob import WITHIN_BOUNDS, Knob, Move

Names = tuple[str, ...]

# Each key is a group of augmentations to try adding, unless an augmentation in the config has one of
# the value's words in its name. Flips are never added, as left and right may matter.
_ADDITIONS = {
    ("random_adjust_brightness", "random_adjust_contrast"): (
        *("brightness", "contrast", "color"),
        *("autoaugment", "normalize", "subtract"),
    ),
    ("random_crop_image",): ("crop", "resize"),
}
# The first two need values, which the knob `scale_jitter` sets. The last needs TensorFlow 1.
_NEVER_ADDED_ALONE = (JITTER, RESIZE, "autoaugment_image")


class Augmentations(Knob):
    """Tunes which augmentations are used. A value is a tuple of their names."""

    name, order, is_tried, rebuilds_model = "augmentations", 20, True, False
    value_type = str

    @staticmethod
    def read(config: Document, generation: Generation) -> Names:
        return tuple(filter(None, family.augmentation_names(config)))

    @staticmethod
    def write(config: Document, value: Names) -> Document:
        """Keep the user's blocks in their order, and append new ones with their default values.

        Scale jitter and the resize that is added with it get values that suit the input's size.
        """
        present = family.augmentation_names(config)
        jitter_blocks = jitter.blocks(config) if {JITTER, RESIZE} <= {*value} - {*present} else {}
        for name in value:
            if name not in present:
                block = f"{{ {jitter_blocks[name]} }}" if name in jitter_blocks else "{}"
                config = config.append(family.AUGMENTATIONS, f"{{ {name} {block} }}")
        for index in reversed(range(len(present))):
            if present[index] not in value:
                config = config.remove((*family.AUGMENTATIONS, index))
        return config

    @property
    def named(self) -> bool:
        return bool(self.listed_sets) or self.problem.bounds.allow_augmentations is not None

    @cached_property
    def listed_sets(self) -> list[Names]:
        """Return the sets that the user listed for this knob, or else the study file's sets."""
        bounds = self.problem.bounds
        defined = dict(bounds.augmentation_sets)
        sets = list(defined.values()) if bounds.allow_augmentations is None else []
        if self.bound and isinstance(self.bound.given, tuple):
            sets = [
                tuple(name for item in listed for name in defined.get(item, (item,)))
                for listed in self.bound.given
            ]
        return [self.configured if names == ("keep",) else self._in_order(names) for names in sets]

    @cached_property
    def domain(self) -> tuple[Names, ...]:
        """Return the sets in the order to try them. The search starts from the first."""
        known = family.known_augmentations(self.problem.config)
        for name in chain(self.problem.bounds.allow_augmentations or (), *self.listed_sets):
            if name not in known:
                raise InputError.of(
                    f"this trainer has no augmentation `{name}`.{did_you_mean(name, known)}"
                )
        sets = list(self.listed_sets) or self._default_sets(known)
        if self.listed_sets and (self.configured in sets or not self.bound):
            sets.insert(0, self.configured)
        return tuple(dict.fromkeys(sets if self.seeks_accuracy else sets[:1]))

    def _in_order(self, names: Names) -> Names:
        return family.in_written_order(self.problem.config, names)

    def _default_sets(self, known: set[str]) -> list[Names]:
        """Return the config's set, and the sets that drop one augmentation from it or add some."""
        config, asked = self.problem.config, self.problem.bounds.allow_augmentations
        # An augmentation is never removed if the user is tuning one of its fields.
        tuned = self.problem.bounds.path_parts
        tuned |= {JITTER} if "scale_jitter" in tuned else set()
        required = family.structural_augmentations(config) | tuned.intersection(self.configured)
        allowed = known if asked is None else {*asked, *required}
        start = tuple(name for name in self.configured if name in allowed)
        # Crops come first, since they change the most, and flips last.
        droppable = sorted({*start} - required, key=lambda n: (not is_crop(n), "flip" in n, n))
        fewer = [tuple(other for other in start if other != name) for name in droppable]
        may_crop = self.problem.framing.any_shape_batches and family.crops_keep_labels(config)
        more = [
            (*start, *names)
            for names, overlaps in _ADDITIONS.items()
            if all(name in allowed for name in names)
            and not any(word in name for word in overlaps for name in start)
            and (may_crop or not any(map(is_crop, names)))
        ]
        # Any other augmentation that the user allowed is tried on its own.
        more += [
            (*start, name)
            for name in asked or ()
            if name not in chain(start, _NEVER_ADDED_ALONE, *more)
            and (may_crop or not changes_shape(name))
        ]
        crops = sum(map(is_crop, droppable))
        return [start, *fewer[:crops], *more, *fewer[crops:]]

    def allows(self, value: Names) -> bool:
        """Say whether the search may use this set.

        Any set in the domain is allowed. Unless the user listed the sets, so is any set that lies
        between the intersection and the union of the domain's sets.
        """
        sets = [set(names) for names in self.domain]
        if self.problem.bounds.get("scale_jitter") or not self.asked:  # jitter replaces crops
            uncropped = [set(family.without_crops(names)) for names in sets]
            sets += [*uncropped, *(names | {JITTER, RESIZE} for names in uncropped)]
        mixed = not self.listed_sets and set.intersection(*sets) <= {*value} <= set.union(*sets)
        return mixed or {*value} in sets

    def moved(self, candidate: Candidate, value: Names) -> Candidate:
        """Return the candidate with this set, and with a `scale_jitter` that agrees with it."""
        moved = candidate.but(augmentations=value)
        if (JITTER in value) == (JITTER in candidate.augmentations):
            return moved
        return moved.but(scale_jitter=jitter.strength(self.write(self.problem.config, value)))

    def start(self, candidate: Candidate) -> Move:
        return self.moved(candidate, self.domain[0]), WITHIN_BOUNDS

    def neighbours(self, value: Names) -> Iterator[list[Names]]:
        """Apply each domain set's difference from the starting set to `value`, and yield the result.

        Changes that raised the AP are thus combined. Sets that the user listed are tried unchanged.
        """
        first = self.domain[0]
        for names in self.domain:
            kept = [name for name in value if name in names or name not in first]
            added = [n for n in names if n not in first and not (is_crop(n) and JITTER in value)]
            other = names if self.listed_sets else self._in_order((*kept, *added))
            yield [other] if other != value else []

    def label(self, value: Names) -> str:
        return "+".join(value)
