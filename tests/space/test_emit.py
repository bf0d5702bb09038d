import pytest

from autotune.core.candidate import Optimizer
from autotune.core.trial import TrainingLength
from autotune.data.summary import Summary
from autotune.pipeline import family, schedule
from autotune.pipeline.knobs import settings_of
from autotune.space import knobs
from autotune.space.bounds import Length
from autotune.space.emit import Emitter
from autotune.space.lengths import Lengths
from autotune.space.problem import Problem
from autotune.space.space import Space
from tests.costs.test_memory import data_of
from tests.support.expected import candidate_of

COSINE = (
    "cosine_decay_learning_rate { learning_rate_base: 0.08 total_steps: 50000 warmup_steps: 1000 }"
)
MANUAL = "manual_step_learning_rate { initial_learning_rate: 0.001 warmup: true schedule { step: 500 learning_rate: 0.01 } schedule { step: 30000 learning_rate: 0.002 } }"
EXPONENTIAL = "exponential_decay_learning_rate { initial_learning_rate: 0.004 decay_steps: 800 }"


@pytest.fixture
def config(parse):
    def make(rates=COSINE, steps=50000, optimizer="momentum_optimizer"):
        length = f"num_steps: {steps}" if steps else ""
        return parse(
            f"train_config {{ batch_size: 32 {length} optimizer {{ {optimizer} {{ learning_rate {{ {rates} }} }} }} }}"
        )

    return make


def emitted_as(config, batch_size=32, fits=True, speed=None, **length):
    space = Space(Problem(config, Summary(), length=Length(**length)))
    candidate = space.user.but(batch_size=batch_size)
    lengths = Lengths(space.problem, candidate, fits, lambda shape: speed, loop_speed_ratio=1)
    return Emitter(space).config(config, candidate, lengths.of(candidate))


def emit(config, **options):
    emitted = emitted_as(config, **options)
    return emitted.get(schedule.NUM_STEPS), emitted.get(schedule.schedule_of(emitted).path)


def test_a_default_warm_up_rate_is_scaled_with_the_peak(config):
    scaled = knobs.with_candidate(config(), candidate_of(config()).but(learning_rate=0.0001))
    assert scaled.get((*schedule.schedule_of(scaled).path, "warmup_learning_rate")) == 2.5e-7


def test_a_manual_schedule_peaks_after_its_warm_up(config):
    assert settings_of(config(MANUAL)).learning_rate == 0.01


def test_a_smaller_batch_keeps_the_images_and_stretches_everything(config):
    steps, rates = emit(config(), batch_size=8)
    assert (steps, rates.total_steps, rates.warmup_steps) == (200_000, 200_000, 4000)


def test_a_larger_batch_rounds_up_and_keeps_the_warm_up(config):
    steps, rates = emit(config(), batch_size=128)
    assert (steps, rates.total_steps, rates.warmup_steps) == (13_000, 13_000, 1000)
    steps, rates = emit(config(MANUAL), batch_size=64)
    assert (steps, [entry.step for entry in rates.schedule]) == (25_000, [500, 15_000])


@pytest.mark.parametrize(("batch_size", "decay"), [(32, 0.9999), (8, 0.999975), (64, 0.9998)])
def test_a_moving_average_spans_the_same_images(config, batch_size, decay):
    emitted = emitted_as(config(), batch_size)
    assert emitted.get(schedule.AVERAGE_DECAY) == decay


def test_the_steps_are_kept_if_the_users_batch_did_not_fit(config):
    steps, rates = emit(config(EXPONENTIAL, 2500), batch_size=4, fits=False)
    assert (steps, rates.decay_steps) == (2500, 800)


def test_unset_steps_stay_unset_and_the_schedule_still_follows(config):
    steps, rates = emit(config(EXPONENTIAL, None), batch_size=16)
    assert (steps, rates.decay_steps) == (0, 1600)


@pytest.mark.parametrize(("batch_size", "last_step"), [(32, 50_000), (64, 25_000)])
def test_without_num_steps_a_search_trains_to_the_end_of_the_schedule(
    config, batch_size, last_step
):
    space = Space(Problem(config(steps=None), Summary()))
    lengths = Lengths(space.problem, space.user, True, lambda shape: 100, loop_speed_ratio=1)
    assert lengths.of(space.user.but(batch_size=batch_size)).last_step == last_step


def test_the_padding_that_a_batch_needs_counts_against_its_training_time(parse):
    config = parse(
        "model { faster_rcnn { image_resizer { keep_aspect_ratio_resizer { min_dimension: 600 max_dimension: 1200 } } } }"
        f"train_config {{ batch_size: 1 num_steps: 20000 optimizer {{ momentum_optimizer {{ learning_rate {{ {COSINE} }} }} }} }}"
    )
    space = Space(Problem(config, data_of(*[((600, 1200), 9000)] * 2000)))
    speeds = {
        1: 10,
        2: 5,
    }  # Padding doubles the pixels, so a step of two images takes four times as long.
    lengths = Lengths(space.problem, space.user, True, lambda shape: speeds[shape.batch_size], 1)
    assert lengths.of(space.user.but(batch_size=2)).steps == 10_000


def test_a_schedule_that_is_kept_as_written_is_not_said_to_be_adjusted(config):
    space = Space(Problem(config(), Summary(), length=Length(steps=2000)))
    length = TrainingLength(2000, 2000, as_written=True)
    (change,) = Emitter(space).changes(space.user, {}, length)
    assert change.reason.endswith("the schedule is left as you wrote it")


def test_a_length_can_be_given_in_steps_or_in_time(config):
    steps, rates = emit(config(), steps=1000)
    assert (steps, rates.total_steps, rates.warmup_steps) == (1000, 1000, 100)
    assert emit(config(), seconds=3600, speed=100)[0] == 11_000


def test_switching_to_rmsprop_keeps_the_schedule(config):
    wanted = candidate_of(config()).but(optimizer=Optimizer.RMSPROP, epsilon=1e-6)
    switched = knobs.with_candidate(config(), wanted)
    assert candidate_of(switched) == wanted
    assert COSINE in switched.text and "momentum_optimizer" not in switched.text


def test_a_crop_that_is_tied_to_the_size_moves_with_it(parse):
    config = parse(
        "model { ssd { image_resizer { keep_aspect_ratio_resizer { min_dimension: 512 max_dimension: 512 } } } }"
        "train_config { data_augmentation_options { random_scale_crop_and_pad_to_square { scale_min: 0.5 } } }"
    )
    crop = (*family.AUGMENTATIONS, 0, "random_scale_crop_and_pad_to_square", "output_size")
    assert family.with_size(config, 384, 384).get(crop) == 384
