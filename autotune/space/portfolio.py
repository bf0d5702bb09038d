"""The portfolio: a short list of configs that did best in recorded trainings on other data.

`python -m studies.benchmarks.trainings.fit` computes portfolio.json from the recorded table.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import resources
from typing import cast

import cattrs

from autotune.core.candidate import Candidate, Optimizer, Size
from autotune.core.generation import TF2
from autotune.pipeline import family, jitter, paths
from autotune.space.knobs.anchor_scale import AnchorScale
from autotune.space.knobs.schedule import HELD_COSINE
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.space.step_size import StepSize

FILE = resources.files(__package__) / "portfolio.json"

# The recorded trainings were all variations of a config with these values.
_RECORDED_BATCH, _RECORDED_SIDE, _RECORDED_MOMENTUM = 4, 320, 0.9


@dataclass(frozen=True)
class Settings:
    """A config's settings other than its optimizer's. Numbers are multiples of the user's own."""

    resolution: float = 1.0
    batch_size: float = 1.0
    anchors_suit_boxes: bool = True
    crops: bool = True
    jitters: bool = False
    freezes_batch_norm: bool = False


@dataclass(frozen=True)
class Member:
    """One config of the portfolio. Its learning rate suits the batch of its recorded training."""

    settings: Settings
    optimizer: Optimizer
    learning_rate: float
    epsilon: float | None


@dataclass(frozen=True)
class Portfolio:
    """The contents of portfolio.json, which were chosen from recorded trainings on `data_sets`."""

    data_sets: tuple[str, ...]
    members: tuple[Member, ...]
    exploration_share: float  # how long new candidates are tried; see `halving.end_of_exploring`
    reduction_factor: int  # One in this many candidates is promoted to the next rung.

    def candidates(self, space: Space, start: Candidate) -> Iterator[Candidate]:
        """Yield each member applied to `start`, at the nearest values within the bounds."""
        for member in self.members:
            candidate = _with_settings(space, start, member.settings)
            yield _with_optimizer(space, candidate, member)


PORTFOLIO = cattrs.structure(json.loads(FILE.read_bytes()), Portfolio)


def fine_tunes_a_detector(problem: Problem) -> bool:
    """Return whether the training starts from a detection checkpoint, like the recorded ones."""
    train_config = problem.config.message.train_config
    kind = train_config.fine_tune_checkpoint_type
    is_detector = kind != "classification" if kind else train_config.from_detection_checkpoint
    return bool(problem.config.get(paths.CHECKPOINT) and is_detector)


def applies_to(problem: Problem) -> bool:
    """Return whether a TF2 MobileNet SSD is fine-tuned on few images, as in the recordings."""
    config = problem.config
    is_model = family.family_of(config) == "ssd" and "mobilenet" in family.extractor_type(config)
    is_task = problem.context.is_small and fine_tunes_a_detector(problem)
    return problem.generation is TF2 and is_model and is_task


def with_held_cosine(space: Space, candidate: Candidate) -> Candidate:
    allowed = space.knobs["schedule"].allows(HELD_COSINE)
    return candidate.but(schedule=HELD_COSINE) if allowed else candidate


def _side(size: Size) -> float:
    return math.sqrt(size.pixels)


def _native_side(problem: Problem, start: Candidate) -> float:
    """Return the resolution that the checkpoint was trained at, as far as the config shows it."""
    side = _side(start.resolution)
    return max(side, _RECORDED_SIDE) if applies_to(problem) else side


def _nearest(numbers: Iterable[float], wanted: float) -> float:
    return min(numbers, key=lambda number: abs(math.log(number / wanted)))


def _size(space: Space, start: Candidate, multiple: float) -> Size:
    """Return the allowed resolution nearest to a member's, among those that make few boxes tiny.

    A resolution with many tiny boxes trains faster and leads early, but ends with a worse AP.
    """
    data, native = space.problem.data, _native_side(space.problem, start)
    sizes = {_side(size): size for size in space.knobs["resolution"].domain}
    pixels = space.problem.framing.image_pixels
    usual = pixels(start.resolution) * native**2 / start.resolution.pixels
    suitable = [side for side in sizes if not data.makes_boxes_tiny(pixels(sizes[side]), usual)]
    return cast(Size, sizes[_nearest(suitable or [max(sizes)], multiple * native)])


def _with_settings(space: Space, start: Candidate, settings: Settings) -> Candidate:
    batch, anchors = space.knobs["batch_size"], cast(AnchorScale, space.knobs["anchor_scale"])
    candidate = space.knobs["resolution"].moved(start, _size(space, start, settings.resolution))
    batches = list(filter(batch.competes, batch.domain)) or batch.domain
    candidate = batch.moved(candidate, _nearest(batches, settings.batch_size * start.batch_size))
    if settings.anchors_suit_boxes and (scale := anchors.suited_to(candidate.resolution)):
        candidate = anchors.moved(candidate, _nearest(filter(None, anchors.domain), scale))
    uncropped = family.without_crops(start.augmentations)
    switches = {
        "scale_jitter": (settings.jitters, jitter.USUAL_STRENGTH),
        "augmentations": (not (settings.crops or settings.jitters), uncropped),
        "freeze_batchnorm": (settings.freezes_batch_norm, True),
    }
    for name, (is_on, value) in switches.items():
        if is_on and value in space.knobs[name].domain:
            candidate = space.knobs[name].moved(candidate, value)
    return candidate


def _with_optimizer(space: Space, candidate: Candidate, member: Member) -> Candidate:
    """Give the candidate the member's optimizer, with a learning rate of the same step size."""
    knob, problem = space.knobs["optimizer"], space.problem
    if member.optimizer not in knob.domain:
        return candidate
    candidate = knob.moved(candidate, member.optimizer)
    step = StepSize(member.optimizer, _RECORDED_MOMENTUM).of(member.learning_rate, member.epsilon)
    step_size = problem.step_size(member.optimizer)
    epsilon = member.epsilon or candidate.epsilon
    epsilon = epsilon and problem.bounds.range("epsilon").clamp(epsilon)
    recorded_batch = round(member.settings.batch_size * _RECORDED_BATCH)
    step *= step_size.batch_factor(candidate.batch_size) / step_size.batch_factor(recorded_batch)
    tuned = problem.with_rate(candidate, step_size.rate(step, epsilon), epsilon)
    return with_held_cosine(space, tuned)
