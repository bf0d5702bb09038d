"""The values that each knob may take, for one config on one data set."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from autotune.core.candidate import Candidate, Optimizer, Shape
from autotune.core.errors import InputError
from autotune.core.result import Objective
from autotune.data.summary import Summary
from autotune.pipeline import family, knobs, schedule
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.document import Document
from autotune.pipeline.sizes import fails_to_build, size_rule
from autotune.search.framing import Framing, framing_of
from autotune.search.options import Bounds, Range
from autotune.search.ridge import SMALL_EPSILON, Ridge

Size = tuple[int, int] | tuple[None, None]

_SIZE_RATIOS = (0.25, 0.375, 0.5, 0.625, 0.75, 1.25, 1.5, 2.0)
_MORE_TINY_BOXES = 0.05  # the share of boxes that a lower resolution may add to the tiny ones
_LARGEST_BATCH = 256
_TF1_DISCOUNT = 0.9
# Flips are never added: only the user knows whether left and right matter. Each addition is
# skipped if the user already has one whose name holds any of its words.
_ADDITIONS = {
    ("random_adjust_brightness", "random_adjust_contrast"): (
        "brightness",
        "contrast",
        "color",
        "autoaugment",
        "normalize",
        "subtract",
    ),
    ("random_crop_image",): ("crop", "resize"),
}


@dataclass(frozen=True)
class Space:
    """`start` is the user's candidate, brought inside the bounds and cured of TF2's `decay`."""

    user: Candidate
    start: Candidate
    bounds: Bounds
    ridge: Ridge
    batches: tuple[int, ...]
    sizes: tuple[Size, ...]
    floor_pixels: int  # below this, only a lack of memory lowers the resolution
    augmentation_sets: tuple[tuple[str, ...], ...]
    framing: Framing
    trains_batch_norm: bool
    notes: tuple[str, ...]  # on what cannot be tuned
    objective: Objective
    set_names: Mapping[tuple[str, ...], str]  # of the augmentation sets, where the user gave them

    @property
    def least_batch(self) -> int:
        """Short of a last resort. Batch norm cannot learn from single images."""
        return 2 if self.trains_batch_norm else 1

    def with_rate(self, candidate: Candidate, rate: float, epsilon: float | None) -> Candidate:
        epsilon = None if epsilon is None else self.bounds.epsilon.clamp(epsilon)
        return replace(
            candidate, learning_rate=self.bounds.learning_rate.clamp(rate), epsilon=epsilon
        )

    def gentle(self, candidate: Candidate) -> Candidate:
        """Memory and speed do not depend on the rate, and a low one cannot diverge."""
        low = self.ridge.good_rate(candidate.epsilon, candidate.batch_size) / 10
        return self.with_rate(candidate, min(candidate.learning_rate, low), candidate.epsilon)

    def reshaped(self, candidate: Candidate, shape: Shape) -> Candidate:
        """The rate and the padding follow the batch."""
        candidate = replace(candidate, padded=self.framing.padded(shape.batch_size))
        rate = self.ridge.rate_for_batch(
            candidate.learning_rate, candidate.batch_size, shape.batch_size
        )
        return self.with_rate(candidate.with_shape(shape), rate, candidate.epsilon)


def space_of(
    config: Document,
    data: Summary,
    bounds: Bounds,
    replicas: int,
    tf1: bool = False,
    objective: Objective = Objective.ACCURACY,
) -> Space:
    user = knobs.candidate_of(config, tf1)
    optimizer = bounds.optimizer or user.optimizer
    momentum = getattr(config.get(schedule.optimizer_path(config)), "momentum_optimizer_value", 0.9)
    ridge = Ridge(optimizer, momentum)
    if bounds.epsilon.given and optimizer is Optimizer.MOMENTUM:
        raise InputError.of(
            "--epsilon is given, and the momentum optimizer has none. Leave it out, or add --optimizer rmsprop"
        )
    framing = framing_of(config, data)
    if not framing.can_batch and 1 not in bounds.batch_size:
        raise InputError.of(
            "--batch-size asks for more than 1, and this resizer gives images of many sizes, which cannot be batched. Leave it out, or use a fixed_shape_resizer"
        )
    batches = _batches(
        user.batch_size, bounds.batch_size if framing.can_batch else Range(1, 1), replicas
    )
    sizes = _sizes(config, data, bounds)
    sets = _augmentation_sets(config, user.augmentations, bounds, framing)
    decay = (user.decay or _TF1_DISCOUNT) if tf1 and optimizer is Optimizer.RMSPROP else 0.0
    start = replace(user, optimizer=optimizer, decay=decay, augmentations=sets[0])
    if optimizer is not user.optimizer:
        start = replace(
            start,
            epsilon=SMALL_EPSILON,
            learning_rate=ridge.good_rate(SMALL_EPSILON, user.batch_size),
        )
    batch = min(batches, key=lambda size: abs(math.log(size / user.batch_size)))
    size = min(sizes, key=lambda size: abs(math.log(Shape(1, *size).pixels / user.shape.pixels)))
    floor = min(
        Shape(1, *s).pixels
        for s in sizes
        if s == size or _keeps_boxes(data, Shape(1, *s), user.shape)
    )
    batch_norm, notes = family.trains_batch_norm(config), tuple(_pinned(config, framing))
    if objective is Objective.THROUGHPUT:
        sizes, sets = (size,), sets[:1]
    space = Space(
        *(user, start, bounds, ridge, batches, sizes, floor, sets, framing, batch_norm, notes),
        objective=objective,
        set_names={_as_set(user.augmentations, names): name for name, names in bounds.named_sets},
    )
    return replace(space, start=space.reshaped(start, Shape(batch, *size)))


def _pinned(config: Document, framing: Framing) -> Iterator[str]:
    resizer, rule = family.resizer_path(config), size_rule(config)
    if resizer is None:
        yield f"autotune does not know where {family.family_of(config)} keeps its resolution, so that is left as it is"
    elif family.size_paths(config) is None:
        yield f"{resizer[-1]} has no size that autotune can set, so the resolution is left as it is"
    elif rule.smallest == rule.largest:
        yield f"{family.extractor_type(config)} is made for one size, so the resolution is left as it is"
    if not framing.can_batch:
        yield "images may come in many sizes, which cannot be batched, so the batch is 1"


def _keeps_boxes(data: Summary, shape: Shape, users: Shape) -> bool:
    return (
        data.tiny_boxes(shape.pixels) - data.tiny_boxes(users.pixels)
        <= _MORE_TINY_BOXES * data.boxes
    )


def _batches(users: int, bounds: Range, replicas: int) -> tuple[int, ...]:
    """The library splits a batch evenly among the GPUs."""
    ends = [int(end) for end in (bounds.low, bounds.high) if 0 < end < math.inf]
    largest = max(users, _LARGEST_BATCH, *ends)
    doublings = (replicas << power for power in range(largest.bit_length()))
    offered = {users, *ends, *(size for size in doublings if size <= largest)}
    batches = tuple(sorted(size for size in offered if size in bounds and size % replicas == 0))
    if not batches:
        raise InputError.of(
            f"no allowed batch size divides among {replicas} GPUs. Change --batch-size, or choose GPUs with CUDA_VISIBLE_DEVICES"
        )
    return batches


def _sizes(config: Document, data: Summary, bounds: Bounds) -> tuple[Size, ...]:
    height, width = family.size_of(config)
    if height is None or width is None:
        if bounds.height.given:
            raise InputError.of(
                "--resolution is given, and this config's resizer has no size to set. Leave it out"
            )
        return ((None, None),)
    rule = size_rule(config)

    def scaled(new_height: int) -> tuple[int, int]:
        return new_height, new_height if width == height else rule.nearest(
            width * new_height / height
        )

    if rule.smallest == rule.largest and not bounds.height.given:
        return ((height, width),)
    if bounds.height.pinned:
        pinned = scaled(int(bounds.height.low))
        pinned = (pinned[0], bounds.width or pinned[1])
        if any(fails_to_build(config, side) for side in pinned):
            raise InputError.of(
                f"this model cannot be built at --resolution {pinned[0]}x{pinned[1]}. Use {rule}"
            )
        return (pinned,)
    # Enlarging an image past its stored size adds cost and no detail.
    sizes = {scaled(rule.nearest(height * ratio)) for ratio in _SIZE_RATIOS}
    sizes = {size for size in sizes if math.prod(size) <= max(data.mean_pixels, height * width)}
    if bounds.height.low:
        sizes.add(scaled(rule.nearest(math.ceil(bounds.height.low / rule.step) * rule.step)))
    if bounds.height.high < math.inf:
        sizes.add(scaled(rule.nearest(bounds.height.high // rule.step * rule.step)))
    allowed = sorted(size for size in {*sizes, (height, width)} if size[0] in bounds.height)
    if not allowed:
        raise InputError.of(
            f"no multiple of {rule.step} from {rule.smallest} up lies within --resolution. Widen it, or pin one size"
        )
    return tuple(allowed)


def _as_set(users: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """In the order that the config will have them: the user's, and then the new ones."""
    added = (name for name in dict.fromkeys(names) if name not in users)
    return (*(name for name in users if name in names), *added)


def _augmentation_sets(
    config: Document, users: tuple[str, ...], bounds: Bounds, framing: Framing
) -> tuple[tuple[str, ...], ...]:
    """The first is where the search starts. The others follow in the order worth trying."""
    known = family.known_augmentations(config)
    named = [name for _, names in bounds.named_sets for name in names]
    for name in (*(bounds.augmentations or ()), *(bounds.allowed_augmentations or ()), *named):
        if name not in known:
            raise InputError.of(
                f"this trainer has no augmentation `{name}`.{did_you_mean(name, known)}"
            )
    if bounds.keep_augmentations:
        return (users,)
    if bounds.augmentations is not None:
        return (_as_set(users, bounds.augmentations),)
    if bounds.named_sets:
        return tuple(dict.fromkeys([users, *(_as_set(users, n) for _, n in bounds.named_sets)]))

    fixed = family.structural_augmentations(config)
    allowed = (
        known if bounds.allowed_augmentations is None else {*bounds.allowed_augmentations, *fixed}
    )
    start = tuple(name for name in users if name in allowed)
    # Crops come first, since they change the most, and flips last.
    droppable = sorted(
        {*start} - fixed, key=lambda name: ("crop" not in name, "flip" in name, name)
    )
    fewer = [tuple(other for other in start if other != name) for name in droppable]
    # The library's crop keeps masks and keypoints in step with the boxes, and not these.
    reader = config.get(knobs.TRAIN_READER)
    may_crop = framing.any_shape_batches and not any(
        getattr(reader, name, False) for name in ("load_track_id", "load_keypoint_depth_features")
    )
    more = [
        (*start, *names)
        for names, overlaps in _ADDITIONS.items()
        if all(name in allowed for name in names)
        and not any(word in name for word in overlaps for name in start)
        and (may_crop or not any("crop" in name for name in names))
    ]
    crops = sum("crop" in name for name in droppable)
    return (start, *fewer[:crops], *more, *fewer[crops:])
