"""What the search does differently for TF1, for other resizers and for other families."""

import re

import pytest

from autotune.core.candidate import Optimizer, Shape
from autotune.core.errors import InputError
from autotune.core.trial import Outcome
from autotune.data.framing import Framing
from autotune.space.bounds import Range
from tests.support.expected import candidate_of
from tests.support.inputs import image_bytes, record, write_records
from tests.support.simulation import World

FIXED = "fixed_shape_resizer { height: 128 width: 128 }"
KEEPS_RATIO = "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension: 192 }"


@pytest.fixture
def tf1(project):
    project.edit("_v1_keras", "_v1")
    project.edit("decay: 0\n", "decay: 0.9\n")


@pytest.fixture
def mixed_sizes(project):
    write_records(
        project.train, [record(image=image_bytes(size=s)) for s in [(96, 128), (128, 96)]]
    )


def test_tf1_keeps_its_decay_and_is_tuned_all_the_same(tf1, search):
    run = search()
    own = (t.candidate for t in run.result.trials if t.candidate.optimizer is Optimizer.RMSPROP)
    assert {candidate.decay for candidate in own} == {0.9}
    assert run.result.gain.low > 0 and "decay" not in run.changes


def test_a_switch_to_rmsprop_in_tf1_sets_its_decay_to_0_9(tf1, project, search):
    project.edit("rms_prop_optimizer", "momentum_optimizer")
    project.edit("      epsilon: 1.0\n      decay: 0.9\n", "")
    run = search(optimizer=(Optimizer.RMSPROP,))
    assert candidate_of(run.config).decay == 0.9 and run.winner.optimizer is Optimizer.RMSPROP


def test_tf1s_queues_are_given_up_before_its_batch(tf1, project, search):
    write_records(project.train, [record(image=image_bytes(size=(3024, 4032)))] * 12)
    project.edit("batch_size: 8", "batch_size: 2 sync_replicas: true")
    run = search(World(resolution_gain=0, library_mib=200), gib=4, budget=400)
    assert run.result.status == "confirmed" and Outcome.HOST_OOM not in run.outcomes()
    emitted = run.config.message.train_config
    assert emitted.batch_size >= 2 and not emitted.sync_replicas
    assert emitted.batch_queue_capacity <= 2 and emitted.prefetch_queue_capacity == 1
    assert {"batch_queue_capacity", "sync_replicas"} <= run.changes.keys()


def test_a_batch_of_mixed_sizes_is_padded_with_its_reason(project, mixed_sizes, search):
    project.edit(FIXED, KEEPS_RATIO)
    run = search()
    assert "pad_to_max_dimension: true" in run.config.text and run.winner.batch_size >= 8
    assert "one size" in run.changes["pad_to_max_dimension"].reason
    assert "cannot be built" in run.result.verdict


def test_padding_is_weighed_against_batch_1(project, mixed_sizes, search):
    project.edit(FIXED, KEEPS_RATIO)
    project.edit("batch_size: 8", "batch_size: 1")
    run = search()
    tried = {
        (t.candidate.batch_size > 1, t.candidate.pad_to_max_dimension) for t in run.result.trials
    }
    assert tried == {(False, False), (True, True)}


def test_images_of_one_size_stay_unpadded_and_get_no_crop(project, search):
    project.edit(FIXED, KEEPS_RATIO)
    for trial in search().result.trials:
        assert not trial.candidate.pad_to_max_dimension
        assert "random_crop_image" not in trial.candidate.augmentations


@pytest.mark.parametrize("resizer", ["identity_resizer {}", "pad_to_multiple_resizer {}"])
def test_a_resizer_without_a_size_is_pinned_and_the_rest_is_searched(
    project, mixed_sizes, search, resizer
):
    project.edit(FIXED, resizer)
    run = search(World(resolution_gain=0, seconds_per_image=0.1))
    assert (run.result.status, run.winner.batch_size, run.winner.shape.height) == (
        "confirmed",
        1,
        None,
    )
    assert len({trial.candidate.learning_rate for trial in run.result.trials}) > 3
    assert "the batch is 1" in run.notes[0] and "left as it is" in run.notes[1]
    with pytest.raises(InputError, match="cannot be batched"):
        search(batch_size=Range(4, 4))


def test_an_unknown_family_is_pinned_and_the_rest_is_searched(project, search):
    model = "model { experimental_model { name: 'mine' } }\ntrain_config {"
    text = re.sub(
        r"(?s)^model \{.*\ntrain_config \{", model, project.config.read_text(), flags=re.M
    )
    project.config.write_text(text)
    run = search(World(resolution_gain=0))
    assert "experimental_model" in run.notes[0] and run.result.gain.low > 0
    assert len({trial.candidate.batch_size for trial in run.result.trials}) > 1


def test_without_batch_norm_batch_1_comes_before_a_lower_resolution(project, search):
    project.edit("num_classes: 3", "num_classes: 3 freeze_batchnorm: true")
    run = search(World(bytes_per_pixel=30_000, resolution_gain=0), gib=2.5, budget=300)
    assert (run.winner.batch_size, run.winner.shape.height) == (1, 128)
    assert not any("single images" in finding.message for finding in run.result.findings)


def test_no_flip_is_added_nor_a_crop_that_would_lose_track_ids(project, search):
    project.edit("random_horizontal_flip {}", "random_adjust_hue {}")
    project.edit("train_input_reader {", "train_input_reader { load_track_id: true")
    tried = {name for trial in search().result.trials for name in trial.candidate.augmentations}
    assert tried == {"random_adjust_hue", "random_adjust_brightness", "random_adjust_contrast"}


@pytest.mark.parametrize("batch", [1, 8, 128])
def test_15_seconds_a_step_after_90_of_start_up_still_ends_in_a_config(project, search, batch):
    project.edit("batch_size: 8", f"batch_size: {batch}")
    run = search(World(seconds_per_image=15 / min(batch, 8), start_seconds=90), gib=3)
    assert run.result.status == "confirmed" and run.result.elapsed_seconds < 1200
    assert "accuracy unresolved" in run.result.verdict


def test_memory_follows_the_tensor_that_the_model_is_given():
    framing = Framing(batches_as_written=False, keeps_ratio=True, stored_size=(480, 640))
    assert framing.tensor(Shape(1, 600, 1024)) == Shape(1, 600, 800)
    assert framing.tensor(Shape(2, 600, 1024)) == Shape(2, 1024, 1024)
    assert framing.tensor(Shape(1, None, None)) == Shape(1, 480, 640)
