import pytest

from autotune.core.candidate import Optimizer, Size
from autotune.core.errors import InputError
from autotune.space.bounds import Bounds, Range
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.space.step_size import StepSize
from tests.costs.test_memory import data_of
from tests.support.inputs import DEMO_TEXT


def test_the_first_guesses_are_the_learning_rates_that_were_measured_to_work():
    step_size = StepSize(Optimizer.RMSPROP, 0.9)
    assert [step_size.good_rate(epsilon, 8) for epsilon in (1e-6, 0.01, 1)] == [
        0.00036,
        0.007,
        0.07,
    ]
    assert step_size.rate_for_batch(0.01, 8, 32) == 0.02
    assert StepSize(Optimizer.MOMENTUM, 0.9).rate_for_batch(0.01, 8, 32) == 0.04


@pytest.fixture
def space(parse):
    def make(text=DEMO_TEXT, replicas=1, box_side=0.5, **bounds):
        data = data_of(((200, 200), 9000), box_side=box_side)
        return Space(Problem(parse(text), data, bounds=Bounds.of(**bounds), replicas=replicas))

    return make


def test_lower_and_higher_resolutions_are_tried_up_to_the_stored_size(space):
    assert [height for height, _ in space().knobs["resolution"].domain] == [64, 96, 128, 160, 192]
    assert space(resolution=(Size(200, 300),)).knobs["resolution"].domain == ((200, 300),)
    assert space(DEMO_TEXT.replace("height: 128 width: 128", "height: 96 width: 192")).knobs[
        "resolution"
    ].domain[0] == (
        64,
        128,
    )


def test_small_boxes_rule_out_low_resolutions(space):
    knobs = (space(box_side=side).knobs["resolution"] for side in (0.5, 0.2))
    assert [min(filter(knob.competes, knob.domain)) for knob in knobs] == [(64, 64), (96, 96)]


def test_batches_divide_among_the_gpus(space):
    assert space(replicas=3).start.batch_size == 6
    assert all(size % 3 == 0 for size in space(replicas=3).knobs["batch_size"].domain)
    with pytest.raises(InputError, match="3 GPUs"):
        space(replicas=3, batch_size=Range(8, 8))


def test_no_flip_is_added_and_no_normalisation_dropped(space):
    sets = (
        space(DEMO_TEXT.replace("random_horizontal_flip", "normalize_image"))
        .knobs["augmentations"]
        .domain
    )
    assert len(sets) > 1
    assert all(
        "normalize_image" in names and not any("flip" in name for name in names) for names in sets
    )


def test_an_unknown_augmentation_is_refused(space):
    with pytest.raises(InputError, match="Did you mean `ssd_random_crop`"):
        space(augmentations=(("ssd_randomcrop",),))


def test_a_range_of_batch_sizes_offers_those_that_divide_among_the_gpus(space):
    assert space(replicas=4, batch_size=Range(10, 14)).knobs["batch_size"].domain == (12,)
    with pytest.raises(InputError, match="divides among 4 GPUs"):
        space(replicas=4, batch_size=Range(high=3))


@pytest.mark.parametrize(("low", "configured", "high"), [(0.5, 0.8, 1), (0, 0, 1), (1, 2, 6)])
def test_an_open_range_takes_a_fraction_no_higher_than_one(low, configured, high):
    (bound,) = Bounds.of(field=Range(low)).knobs
    assert max(bound.values(float, configured)) == high
