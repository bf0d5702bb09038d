"""What differs between model families: where the resolution lives, and which sizes are legal."""

import math
from dataclasses import dataclass
from typing import Any

from autotune.pipeline.document import Document, FieldPath

AUGMENTATIONS: FieldPath = ("train_config", "data_augmentation_options")

_SIZE_FIELDS = {
    "fixed_shape_resizer": ("height", "width"),
    "keep_aspect_ratio_resizer": ("min_dimension", "max_dimension"),
}
# Augmentations that bring the image to the input size, with their fields for height and width.
_SIZED_AUGMENTATIONS = {
    "random_scale_crop_and_pad_to_square": (None, "output_size"),
    "resize_image": ("new_height", "new_width"),
    "random_resize_method": ("target_height", "target_width"),
}


@dataclass(frozen=True)
class SizeRule:
    """Sides that we may propose: multiples of `step`, and at least `smallest`."""

    step: int
    smallest: int = 64

    def nearest(self, side: float) -> int:
        fewest_steps = math.ceil(self.smallest / self.step)
        return self.step * max(fewest_steps, int(side / self.step + 0.5))


def family_of(config: Document) -> str | None:
    """`ssd`, `faster_rcnn`, `center_net`, or a custom one."""
    family: str | None = config.message.model.WhichOneof("model")
    return family


def model_field(config: Document, name: str) -> FieldPath | None:
    """The path of a field that most families have, if this one does."""
    family = family_of(config)
    if family and name in config.get(("model", family)).DESCRIPTOR.fields_by_name:
        return ("model", family, name)
    return None


def resizer_path(config: Document) -> FieldPath | None:
    path = model_field(config, "image_resizer")
    kind = path and config.get(path).WhichOneof("image_resizer_oneof")
    return (*path, kind) if path and kind else None


def gives_one_size(config: Document) -> bool:
    """Whether images of any shape come out alike, as a batch needs."""
    path = resizer_path(config)
    if path and path[-1] == "keep_aspect_ratio_resizer":
        return bool(config.get(path).pad_to_max_dimension)
    return bool(path and path[-1] == "fixed_shape_resizer")


def size_paths(config: Document) -> tuple[FieldPath, FieldPath] | None:
    """Height and width; for a resizer that keeps the aspect ratio, its two bounds."""
    path = resizer_path(config)
    if path is None or path[-1] not in _SIZE_FIELDS:
        return None
    height, width = _SIZE_FIELDS[str(path[-1])]
    return (*path, height), (*path, width)


def size_of(config: Document) -> tuple[int, int] | tuple[None, None]:
    paths = size_paths(config)
    return (config.get(paths[0]), config.get(paths[1])) if paths else (None, None)


def with_size(config: Document, height: int, width: int) -> Document:
    """Augmentations that were tied to the old size move with it."""
    paths = size_paths(config)
    assert paths is not None
    old, new = size_of(config), (height, width)
    for index, name in enumerate(augmentation_names(config)):
        for side, field in enumerate(_SIZED_AUGMENTATIONS.get(name, ())):
            if field and config.get(path := (*AUGMENTATIONS, index, name, field)) == old[side]:
                config = config.set(path, new[side])
    return config.set(paths[0], height).set(paths[1], width)


def augmentation_names(config: Document) -> tuple[str, ...]:
    """One for each block; an empty block gives an empty name."""
    return tuple(step.WhichOneof("preprocessing_step") or "" for step in config.get(AUGMENTATIONS))


def known_augmentations(config: Document) -> set[str]:
    field = config.message.train_config.DESCRIPTOR.fields_by_name[AUGMENTATIONS[-1]]
    return set(field.message_type.fields_by_name)


def structural_augmentations(config: Document) -> frozenset[str]:
    """Those that give the input its meaning or its size, and so are never dropped."""
    changes_meaning = {
        "normalize_image",
        "subtract_channel_mean",
        "rgb_to_gray",
        "adjust_gamma",
        "remap_labels",
        "drop_label_probabilistically",
        "convert_class_logits_to_softmax",
        "scale_boxes_to_pixel_coordinates",
        "resize_image",
    }
    return frozenset(changes_meaning.intersection(augmentation_names(config)))


def _extractor(config: Document) -> Any:
    path = model_field(config, "feature_extractor")
    return config.get(path) if path else None


def extractor_type(config: Document) -> str:
    return str(getattr(_extractor(config), "type", ""))


def size_rule(config: Document) -> SizeRule:
    """A pyramid adds each level, doubled, to the one below, so its sides must halve evenly."""
    if "bifpn" in extractor_type(config):
        step = 2 ** _extractor(config).bifpn.max_level
        return SizeRule(step, smallest=step)
    return SizeRule(32)


def fails_to_build(config: Document, side: int) -> bool:
    """Whether an SSD's feature pyramid cannot join its levels at this size."""
    if family_of(config) != "ssd" or "_fpn" not in extractor_type(config):
        return False
    extractor = _extractor(config)
    padded = math.ceil(side / max(extractor.pad_to_multiple, 1)) * max(extractor.pad_to_multiple, 1)
    levels = range(max(extractor.fpn.min_level, 1), min(extractor.fpn.max_level, 5))
    return any(math.ceil(padded / 2**level) % 2 for level in levels)


def trains_batch_norm(config: Document) -> bool:
    frozen = model_field(config, "freeze_batchnorm")
    return not (frozen and config.get(frozen))
