"""Computes a config's anchor boxes, and how many of them match a labelled box."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath

_MATCHING_IOU = 0.5
_FIRST_SSD_STRIDE = 16  # Each further layer of an SSD feature extractor doubles it.


class Anchor(NamedTuple):
    """Gives an anchor's size and spacing, in pixels of the model's input."""

    height: float
    width: float
    stride: float


def generator_path(config: Document) -> FieldPath | None:
    """Return the path of the block that generates anchors, if the model has one."""
    path = family.model_field(config, "anchor_generator")
    path = path or family.model_field(config, "first_stage_anchor_generator")
    kind = path and config.get(path).WhichOneof("anchor_generator_oneof")
    return (*path, kind) if path and kind else None


def scale_paths(config: Document) -> list[FieldPath]:
    """Return the paths of the fields that scale the anchors, from the smallest scale up."""
    if (path := generator_path(config)) is None:
        return []
    if count := len(getattr(config.get(path), "scales", ())):
        return sorted(((*path, "scales", index) for index in range(count)), key=config.get)
    names = {
        "multiscale_anchor_generator": ("anchor_scale",),
        "ssd_anchor_generator": ("min_scale", "max_scale"),
    }
    return [(*path, name) for name in names.get(str(path[-1]), ())]


def anchors_of(config: Document, input_side: float, factor: float = 1.0) -> list[Anchor]:
    """List the anchors, scaled by `factor`, for an input whose shorter side is `input_side`."""
    path = generator_path(config)
    assert path is not None
    settings = config.get(path)
    if path[-1] == "ssd_anchor_generator":
        shapes = [(scale * input_side, *rest) for scale, *rest in _ssd_anchors(settings, factor)]
    elif path[-1] == "multiscale_anchor_generator":
        scale, per_octave = factor * settings.anchor_scale, settings.scales_per_octave
        shapes = [
            (scale * 2 ** (level + step / per_octave), ratio, 2**level)
            for level in range(settings.min_level, settings.max_level + 1)
            for step in range(per_octave)
            for ratio in settings.aspect_ratios
        ]
    else:
        side = factor * math.sqrt(settings.height * settings.width)
        shapes = [
            (side * scale, ratio, settings.height_stride)
            for scale in settings.scales
            for ratio in settings.aspect_ratios
        ]
    return [
        Anchor(side / math.sqrt(ratio), side * math.sqrt(ratio), stride)
        for side, ratio, stride in shapes
        if side > 0 and ratio > 0
    ]


def _ssd_anchors(settings: Any, factor: float) -> Iterator[tuple[float, float, float]]:
    """Yield each anchor's scale, aspect ratio and stride, as create_ssd_anchors computes them."""
    layers = max(settings.num_layers, 0)
    given = settings.scales or np.linspace(settings.min_scale, settings.max_scale, layers)
    scales = [max(factor * scale, 0.0) for scale in given]
    for layer, (scale, above) in enumerate(zip(scales, [*scales[1:], 1.0], strict=False)):
        shapes = [(scale, ratio) for ratio in settings.aspect_ratios]
        shapes.append((math.sqrt(scale * above), settings.interpolated_scale_aspect_ratio))
        if layer == 0 and settings.reduce_boxes_in_lowest_layer:
            shapes = [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
        yield from ((*shape, _FIRST_SSD_STRIDE << layer) for shape in shapes)


def matches(anchors: list[Anchor], boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how many anchors match each box, on average over its positions in the image.

    Each row of `boxes` is a height and a width in pixels. An anchor reaches `_MATCHING_IOU` if its
    centre is in a region around the box's centre. The count is that region's area / stride ** 2.
    """
    table, sizes = np.array(anchors).reshape(1, -1, 3), boxes[:, None]
    sides, stride = table[..., :2], table[..., 2]
    # If an anchor and a box are d apart along one axis, they overlap by min(full, reach - d) on it.
    full, reach = np.minimum(sides, sizes), (sides + sizes) / 2
    needed = (sides.prod(-1) + sizes.prod(-1)) * _MATCHING_IOU / (1 + _MATCHING_IOU)
    # The region holds the offsets at which the intersection is at least `needed`. It is symmetric.
    (full_y, full_x), (reach_y, reach_x) = np.moveaxis(full, -1, 0), np.moveaxis(reach, -1, 0)
    quarter = (
        (reach_x - full_x) * (reach_y - needed / full_x)
        + reach_y * (full_x - needed / full_y)
        - needed * np.log(full_x * full_y / needed)
    )
    counts = np.where(full_x * full_y >= needed, 4 * quarter / stride**2, 0)
    return np.asarray(counts.sum(axis=1))
