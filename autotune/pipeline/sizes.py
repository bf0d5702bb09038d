"""Lists the input sizes at which each model can be built."""

import math
from dataclasses import dataclass

from autotune.pipeline import family
from autotune.pipeline.document import Document

# These are keyed by a word in the feature extractor's name. A feature pyramid upsamples each level
# and adds it to the one below, so a side must halve evenly once for each level.
_STEPS = {"hourglass": 128, "mnasfpn": 64}
_SMALLEST = {"inception_v3": 96}
_FIXED_SIZE = {"embedded_ssd_mobilenet_v1": 256, "ssd_spaghettinet": 320}


@dataclass(frozen=True)
class SizeRule:
    """Describes the heights and widths that a search may try: multiples of `step` in a range."""

    step: int
    smallest: int = 64
    largest: float = math.inf

    def __str__(self) -> str:
        return "its own size" if self.smallest == self.largest else f"a multiple of {self.step}"

    def nearest(self, side: float) -> int:
        """Round a side to the nearest one that the rule allows."""
        fewest_steps = math.ceil(self.smallest / self.step)
        return self.step * max(fewest_steps, int(min(side, self.largest) / self.step + 0.5))


def size_rule(config: Document) -> SizeRule:
    """Return the input sides that suit this config's feature extractor and anchors."""
    name = family.extractor_type(config)
    if name in _FIXED_SIZE:
        return SizeRule(32, _FIXED_SIZE[name], _FIXED_SIZE[name])
    if "bifpn" in name:
        step = 2 ** family.extractor(config).bifpn.max_level
        return SizeRule(step, smallest=2 * step)  # The top level needs more than one cell.
    step = next((step for word, step in _STEPS.items() if word in name), 32)
    smallest = next((side for word, side in _SMALLEST.items() if word in name), 64)
    return SizeRule(step, max(smallest, step, _room_for_anchors(config)))


def _room_for_anchors(config: Document) -> int:
    """Return twice the smallest anchor's side, as Faster R-CNN drops anchors over the edge."""
    path = family.model_field(config, "first_stage_anchor_generator")
    if path is None or config.get(path[:-1]).clip_anchors_to_image:
        return 0
    grid = config.get(path).grid_anchor_generator
    side = 2 * min(grid.scales, default=0) * max(grid.height, grid.width)
    return int(side) if math.isfinite(side) else 0


def fails_to_build(config: Document, side: int) -> bool:
    """Tell whether the model certainly fails at this input side. `size_rule` is stricter."""
    name, kind = family.extractor_type(config), family.family_of(config)
    if name == "embedded_ssd_mobilenet_v1":
        return side != _FIXED_SIZE[name]
    if kind == "center_net":
        if name in ("hourglass_52", "hourglass_104"):  # These begin by dividing the side by 4.
            return _halves_unevenly(side, range(2, 7))
        return "_fpn" in name and _halves_unevenly(side, range(2, 5))
    if kind != "ssd" or "_fpn" not in name:
        return False
    extractor = family.extractor(config)
    multiple = max(extractor.pad_to_multiple, 1)
    padded = math.ceil(side / multiple) * multiple
    levels = range(max(extractor.fpn.min_level, 1), min(extractor.fpn.max_level, 5))
    return _halves_unevenly(padded, levels)


def _halves_unevenly(side: int, levels: range) -> bool:
    """Tell whether the feature map has an odd side at any of these pyramid levels."""
    return any(math.ceil(side / 2**level) % 2 for level in levels)
