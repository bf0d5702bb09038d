"""Which input sizes each model can be built at."""

import math
from dataclasses import dataclass

from autotune.pipeline import family
from autotune.pipeline.document import Document

# By a word in the extractor's name. A pyramid adds each level, doubled, to the one below, so its
# sides must halve evenly as often as it has levels.
_STEPS = {"hourglass": 128, "mnasfpn": 64}
_SMALLEST = {"inception_v3": 96}
_ONLY = {"embedded_ssd_mobilenet_v1": 256, "ssd_spaghettinet": 320}


@dataclass(frozen=True)
class SizeRule:
    """Sides that we may propose: multiples of `step`, from `smallest` to `largest`."""

    step: int
    smallest: int = 64
    largest: float = math.inf

    def __str__(self) -> str:
        return "its own size" if self.smallest == self.largest else f"a multiple of {self.step}"

    def nearest(self, side: float) -> int:
        fewest_steps = math.ceil(self.smallest / self.step)
        return self.step * max(fewest_steps, int(min(side, self.largest) / self.step + 0.5))


def size_rule(config: Document) -> SizeRule:
    name = family.extractor_type(config)
    if name in _ONLY:
        return SizeRule(32, _ONLY[name], _ONLY[name])
    if "bifpn" in name:
        step = 2 ** family.extractor(config).bifpn.max_level
        return SizeRule(step, smallest=2 * step)  # the library refuses a single cell at the top
    step = next((step for word, step in _STEPS.items() if word in name), 32)
    smallest = next((side for word, side in _SMALLEST.items() if word in name), 64)
    return SizeRule(step, max(smallest, step, _room_for_anchors(config)))


def _room_for_anchors(config: Document) -> int:
    """Faster R-CNN's anchors are in pixels, and it trains on none that cross the image's edge."""
    path = family.model_field(config, "first_stage_anchor_generator")
    if path is None or config.get(path[:-1]).clip_anchors_to_image:
        return 0
    grid = config.get(path).grid_anchor_generator
    side = 2 * min(grid.scales, default=0) * max(grid.height, grid.width)
    return int(side) if math.isfinite(side) else 0


def fails_to_build(config: Document, side: int) -> bool:
    """Only where the model cannot be built at all. `size_rule` keeps further from the edge."""
    name, kind = family.extractor_type(config), family.family_of(config)
    if name == "embedded_ssd_mobilenet_v1":
        return side != _ONLY[name]
    if kind == "center_net":
        stride = 4 if "hourglass" in name else 1
        return ("_fpn" in name and _halves_unevenly(side, range(2, 5))) or (
            name in ("hourglass_52", "hourglass_104")
            and _halves_unevenly(math.ceil(side / stride), range(5))
        )
    if kind != "ssd" or "_fpn" not in name:
        return False
    extractor = family.extractor(config)
    padded = math.ceil(side / max(extractor.pad_to_multiple, 1)) * max(extractor.pad_to_multiple, 1)
    levels = range(max(extractor.fpn.min_level, 1), min(extractor.fpn.max_level, 5))
    return _halves_unevenly(padded, levels)


def _halves_unevenly(side: int, levels: range) -> bool:
    return any(math.ceil(side / 2**level) % 2 for level in levels)
