"""Reads and edits scale jitter, which is the random_scale_crop_and_pad_to_square augmentation."""

from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.family import JITTER, RESIZE

USUAL_STRENGTH = 0.4  # half the width of the range of scales, which is then 0.6 to 1.4

_MIN_SCALE = 0.1


def blocks(config: Document) -> dict[str, str]:
    """Return the text of the augmentation blocks that add scale jitter, by name.

    The jitter keeps an image's aspect ratio, but at evaluation a fixed_shape_resizer stretches the
    image. So a resize to a square comes first, and training sees the same shapes as evaluation.
    """
    side = family.size_of(config)[1] or 0
    square = family.JITTER_HEADROOM * side
    return {
        RESIZE: f"new_height: {square} new_width: {square}",
        JITTER: f"output_size: {side} scale_min: {1 - USUAL_STRENGTH:g} scale_max: {1 + USUAL_STRENGTH:g}",
    }


def _scale_paths(config: Document) -> list[FieldPath]:
    names = family.augmentation_names(config)
    if JITTER not in names:
        return []
    block = (*family.AUGMENTATIONS, names.index(JITTER), JITTER)
    return [(*block, "scale_min"), (*block, "scale_max")]


def strength(config: Document) -> float:
    """Return half the width of the range of scales, or 0 if there is no scale jitter."""
    if not (paths := _scale_paths(config)):
        return 0.0
    low, high = map(config.get, paths)
    return float(round((high - low) / 2, 4))


def with_strength(config: Document, wanted: float) -> Document:
    """Return the config with its range of scales widened or narrowed to a half-width of `wanted`."""
    paths, present = _scale_paths(config), strength(config)
    if not paths or wanted in (0, present):
        return config
    below = (1 - config.get(paths[0])) / present if present else 1
    low = round(max(1 - below * wanted, _MIN_SCALE), 4)
    return config.set(paths[0], low).set(paths[1], round(low + 2 * wanted, 4))
