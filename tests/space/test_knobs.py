"""Tests the knobs for scale jitter, anchor scale and frozen batch norm."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from autotune.core.candidate import Optimizer, Size
from autotune.core.errors import InputError
from autotune.core.result import Objective
from autotune.data.record_problems import Examined
from autotune.data.summary import Summary
from autotune.pipeline import anchors, family
from autotune.space import knobs
from autotune.space.bounds import Bounds
from autotune.space.knobs.scale_jitter import ScaleJitter
from autotune.space.portfolio import PORTFOLIO, Member, Settings
from autotune.space.problem import Problem
from autotune.space.space import Space
from studies.benchmarks.trainings.recipes import Recipe
from tests.costs.test_memory import data_of
from tests.support.expected import candidate_of
from tests.support.inputs import DEMO_TEXT

SSD = ("model", "ssd")
GENERATOR = (*SSD, "anchor_generator")
LEVELS = "{ min_level: 3 max_level: 7 anchor_scale: 4 aspect_ratios: [1, 2, 0.5] }"


def space_of(config, box_side=0.3, objective=Objective.ACCURACY, **bounds):
    data = data_of(((200, 200), 9000), box_side=box_side)
    return Space(Problem(config, data, bounds=Bounds.of(**bounds), objective=objective))


def searched(space):
    return {knob.name for knob in space.searched}


@pytest.fixture(scope="module")
def demo(parse):
    return parse(DEMO_TEXT).append(family.AUGMENTATIONS, "{ random_crop_image {} }")


@pytest.fixture(scope="module")
def fpn(demo):
    bare = demo.remove((*GENERATOR, "ssd_anchor_generator"))
    return bare.append((*GENERATOR, "multiscale_anchor_generator"), LEVELS)


@pytest.mark.parametrize(
    ("changes", "name", "value"),
    [
        ({"anchors_suit_boxes": False}, "anchor_scale", 2.0),
        ({"frozen_batch_norm": True}, "freeze_batchnorm", True),
    ],
)
def test_a_knob_reads_and_writes_what_the_table_recorded(fpn, changes, name, value):
    recipes = (Recipe(Optimizer.ADAM, 0.001, **given) for given in ({}, changes))
    reference, recorded = (recipe.applied_to(space_of(fpn).problem, 3000) for recipe in recipes)
    space = space_of(reference)
    candidate = space.knobs[name].moved(space.user, value)
    assert candidate_of(recorded) == candidate != space.user
    assert knobs.with_candidate(reference, candidate).message == recorded.message


def test_a_knob_that_is_off_is_searched_once_it_is_named_or_turned_on(demo, monkeypatch):
    assert "scale_jitter" not in searched(space_of(demo))
    named = space_of(demo, scale_jitter=(0, 0.2))
    assert "scale_jitter" in searched(named) and named.knobs["scale_jitter"].asked
    monkeypatch.setattr(ScaleJitter, "on_by_default", True)
    assert "scale_jitter" in searched(space_of(demo))
    assert not space_of(demo).knobs["scale_jitter"].asked


def test_jitter_replaces_the_crop_follows_the_resolution_and_can_be_undone(demo):
    space = space_of(demo)
    knob = space.knobs["scale_jitter"]
    candidate = knob.moved(space.user, 0.25).but(resolution=Size(96, 96))
    config = knobs.with_candidate(demo, candidate)
    _, resize, jitter = config.get(family.AUGMENTATIONS)
    jitter = jitter.random_scale_crop_and_pad_to_square
    assert (jitter.output_size, jitter.scale_min, jitter.scale_max) == (96, 0.75, 1.25)
    assert (resize.resize_image.new_height, resize.resize_image.new_width) == (192, 192)
    assert candidate_of(config) == candidate and space.allows(candidate)
    assert knob.moved(knob.moved(space.user, 0.25), 0.0) == space.user


def test_the_portfolio_keeps_a_crop_whose_field_is_tuned(demo):
    def crops_are_kept(**bounds):
        space = space_of(demo, **bounds)
        members = PORTFOLIO.candidates(space, space.start)
        return all("random_crop_image" in member.augmentations for member in members)

    field = "train_config.data_augmentation_options.random_crop_image.min_area"
    assert crops_are_kept(**{field: (0.3, 0.6)}) and not crops_are_kept()


def test_turning_jitter_off_leaves_one_crop(demo):
    space = space_of(demo)
    both = space.user.but(augmentations=(*space.user.augmentations, family.JITTER), scale_jitter=1)
    assert space.knobs["scale_jitter"].moved(both, 0.0) == space.user


@pytest.mark.parametrize(("box_side", "is_tried"), [(0.3, False), (0.1, True)])
def test_smaller_anchors_are_tried_for_small_boxes(fpn, box_side, is_tried):
    """At 128 px the smallest anchor is 32 px, and these boxes are 38 and 13."""
    space = space_of(fpn, box_side)
    knob = space.knobs["anchor_scale"]
    assert knob.suited_to(space.user.resolution) == (2.0 if is_tried else 4.0)
    assert knob.asked == (knob in space.searched) == is_tried
    assert not space_of(fpn, box_side, Objective.THROUGHPUT).knobs["anchor_scale"].asked


@pytest.mark.parametrize(
    ("box_side", "settings", "scale"),
    [
        (0.3, Settings(), 4.0),
        (0.1, Settings(), 2.0),
        (0.1, Settings(anchors_suit_boxes=False), 4.0),
        (0.15, Settings(), 2.0),
        (0.15, Settings(resolution=2.0), 4.0),
        (0.3, Settings(resolution=2.0), 8.0),
    ],
)
def test_a_members_anchors_suit_the_boxes_at_its_own_resolution(fpn, box_side, settings, scale):
    space, member = space_of(fpn, box_side), Member(settings, Optimizer.ADAM, 0.001, None)
    (candidate,) = replace(PORTFOLIO, members=(member,)).candidates(space, space.start)
    assert candidate["anchor_scale"] == scale


@pytest.mark.parametrize(
    ("box_side", "heights"), [(0.5, [64, 96, 128]), (0.2, [96, 96, 128]), (0.15, [128] * 3)]
)
def test_a_members_resolution_is_raised_until_the_boxes_are_not_tiny(fpn, box_side, heights):
    space = space_of(fpn, box_side)
    members = [Member(Settings(share), Optimizer.ADAM, 0.001, None) for share in (0.5, 0.7, 1.0)]
    candidates = replace(PORTFOLIO, members=members).candidates(space, space.start)
    assert [candidate.shape.height for candidate in candidates] == heights


@pytest.mark.parametrize(("image", "height"), [((200, 200), 64), ((100, 200), 96)])
def test_padding_does_not_count_towards_the_size_of_a_box(fpn, image, height):
    padded = fpn.remove((*SSD, "image_resizer", "fixed_shape_resizer")).append(
        (*SSD, "image_resizer", "keep_aspect_ratio_resizer"),
        "{ min_dimension: 128 max_dimension: 128 pad_to_max_dimension: true }",
    )
    space = Space(Problem(padded, data_of((image, 9000), box_side=0.3)))
    member = Member(Settings(0.5), Optimizer.ADAM, 0.001, None)
    (candidate,) = replace(PORTFOLIO, members=(member,)).candidates(space, space.start)
    assert candidate.shape.height == height
    assert space.knobs["resolution"].competes(Size(64, 64)) == (height == 64)


@pytest.mark.parametrize("box", [(40, 40), (30, 70), (100, 60), (9, 9)])
def test_the_expected_matches_of_a_box_are_those_of_counting_anchors(fpn, box):
    listed = anchors.anchors_of(fpn, 320)
    centres = np.random.default_rng(0).uniform(0, 128, (2000, 2, 1))
    counted = 0
    for *sides, stride in listed:
        offsets = abs(centres - np.arange(-128, 257, stride))
        down, across = (
            ((side + own) / 2 - offsets[:, axis]).clip(0, min(side, own))
            for axis, (side, own) in enumerate(zip(sides, box, strict=True))
        )
        shared = down[:, :, None] * across[:, None]
        counted += np.sum(shared / (np.prod(sides) + np.prod(box) - shared) >= 0.5)
    assert anchors.matches(listed, np.array([box])) == pytest.approx(counted / 2000, rel=0.03)


@pytest.mark.parametrize(("small_boxes_class", "scale"), [(1, 8.0), (2, 4.0)])
def test_a_common_class_does_not_take_the_anchors_from_a_rare_one(fpn, small_boxes_class, scale):
    boxes = [(0, 0, 0.55, 0.55)] * 19 + [(0, 0, 0.28, 0.28)]
    data = Summary()
    found = Examined(size=(200, 200), boxes=boxes, class_ids=[1] * 19 + [small_boxes_class])
    data.add(mock.Mock(size=9000), found)
    space = Space(Problem(fpn, data))
    assert space.knobs["anchor_scale"].suited_to(space.user.resolution) == scale


@pytest.mark.parametrize(("small_boxes_class", "is_tiny"), [(1, False), (2, True)])
def test_a_resolution_is_too_low_if_it_makes_a_rare_class_tiny(small_boxes_class, is_tiny):
    data, boxes = Summary(), [(0, 0, 0.5, 0.5)] * 49 + [(0, 0, 0.07, 0.07)]
    data.add(mock.Mock(size=9000), Examined(boxes=boxes, class_ids=[1] * 49 + [small_boxes_class]))
    assert data.makes_boxes_tiny(160**2, 320**2) == is_tiny


def test_anchors_that_suit_only_another_resolution_are_not_tried_at_this_one(fpn):
    knob = space_of(fpn, 0.5).knobs["anchor_scale"]
    assert list(knob.neighbours(4.0)) == [[8.0]] and not list(knob.neighbours(8.0))


def test_anchors_are_halved_before_they_are_made_smaller_still(fpn):
    space = space_of(fpn.set((*GENERATOR, "multiscale_anchor_generator", "anchor_scale"), 8), 0.1)
    assert space.knobs["anchor_scale"].domain == (8.0, 4.0, 2.0)


def test_scaling_keeps_the_number_of_anchors_and_so_the_checkpoints_shapes(demo):
    halved = knobs.with_candidate(demo, space_of(demo).user.but(anchor_scale=0.1))
    old, new = (config.get((*GENERATOR, "ssd_anchor_generator")) for config in (demo, halved))
    assert new.max_scale / old.max_scale == pytest.approx(0.1 / old.min_scale, rel=1e-3)
    assert len(anchors.anchors_of(halved, 128)) == len(anchors.anchors_of(demo, 128))


@pytest.mark.parametrize(
    ("batch_size", "checkpoint", "domain"),
    [(4, "ckpt-0", (False, True)), (8, "ckpt-0", (False,)), (4, "", (False,))],
)
def test_batch_norm_may_freeze_at_a_tiny_batch_with_a_checkpoint(
    demo, batch_size, checkpoint, domain
):
    config = demo.set(("train_config", "batch_size"), batch_size)
    config = config.set(("train_config", "fine_tune_checkpoint"), checkpoint)
    assert space_of(config).knobs["freeze_batchnorm"].domain == domain


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("scale_jitter", 4, "from 0 to 1"),
        ("anchor_scale", 0, "above 0"),
        ("anchor_scale", "small", "small is not a number"),
        ("freeze_batchnorm", 2, "2 is not true or false"),
    ],
)
def test_a_value_that_a_knob_cannot_take_is_refused(demo, name, value, words):
    with pytest.raises(InputError, match=words):
        space_of(demo, **{name: (value,)})


@pytest.mark.parametrize(
    "chosen",
    [{"augmentations": (("keep",),)}, {"augmentation_sets": (("plain", ("random_adjust_hue",)),)}],
)
def test_jitter_is_not_forced_on_augmentations_that_were_chosen(demo, chosen):
    with pytest.raises(InputError, match="augmentations that you chose"):
        space_of(demo, scale_jitter=(0.3,), **chosen)


def test_the_zoos_configs_read_back_what_is_written(shared, parse):
    for name in ("efficientdet_d0", "faster_rcnn_resnet50_v1_640", "centernet_resnet101"):
        config = parse(next((shared / "zoo" / "tf2").glob(f"*{name}*.config")).read_text())
        user = candidate_of(config)
        assert knobs.with_candidate(config, user).text == config.text
        assert user["freeze_batchnorm"] is None
        assert (user["anchor_scale"] is None) == name.startswith("centernet")
        halved = user.but(**{n: user[n] and user[n] / 2 for n in ("anchor_scale", "scale_jitter")})
        assert candidate_of(knobs.with_candidate(config, halved)) == halved
