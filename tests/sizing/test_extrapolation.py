import pytest

from autotune.core.candidate import Buffers, Shape, Size
from autotune.core.generation import TF2
from autotune.core.limits import GPU_CONTEXT_BYTES, MemoryLimits
from autotune.core.units import GIB, MIB
from autotune.costs.memory_model import Footprint, FootprintModel
from autotune.costs.reader import ReaderModel
from autotune.pipeline.sizes import SizeRule
from autotune.sizing import shapes
from autotune.sizing.gpus import GpuFit
from autotune.sizing.needs import savings
from tests.costs.test_memory import data_of

STATE = 100 * MIB


def true_bytes(shape, per_image=0):
    return STATE + shape.batch_size * (per_image + 1500 * shape.pixels)


def model_of(footprints):
    return FootprintModel(footprints, ReaderModel(None, 1, 1), TF2.overhead)


def climbed(wanted, room, per_image=0, can_batch=True):
    """Return a made-up model's footprints. As on a CPU, kernels' workspace inflates small ones."""
    footprints = []

    def has_room(shape):
        return model_of(footprints).model_bytes(shape) <= room

    def measure(shape):
        peak = max(true_bytes(shape, per_image), STATE + 100 * MIB)
        if peak <= room:
            footprints.append(Footprint(*shape, shape.pixels, peak, STATE, 0, 0, 0, 0))
        return peak <= room

    shapes.measure_growing_shapes(
        shapes.sizes_up_to(wanted.size, SizeRule(32)), can_batch, has_room, measure
    )
    return footprints


@pytest.mark.parametrize("per_image", [0, 80 * MIB])
@pytest.mark.parametrize("room", [600 * MIB, 1500 * MIB])
@pytest.mark.parametrize(
    "wanted", [Shape(128, 320, 320), Shape(64, 800, 1333), Shape(128, 1536, 1536)], ids=str
)
def test_a_few_small_shapes_give_a_large_ones_peak_despite_scratch(wanted, room, per_image):
    footprints = climbed(wanted, room, per_image)
    assert len({footprint.shape for footprint in footprints}) == len(footprints) <= 4
    projected = model_of(footprints).model_bytes(wanted)
    assert projected == pytest.approx(true_bytes(wanted, per_image), rel=0.01)


@pytest.mark.parametrize(
    ("side", "room", "enough"),
    [(96, GIB, True), (128, GIB, True), (640, GIB, True), (640, 200 * MIB, False)],
)
def test_only_a_lack_of_memory_leaves_too_few_shapes(side, room, enough):
    wanted = Shape(8, side, side)
    measured = [footprint.shape for footprint in climbed(wanted, room, per_image=50 * MIB)]
    assert shapes.is_enough(measured, wanted.size, can_batch=True) is enough


def test_images_that_cannot_be_batched_are_measured_singly():
    assert {
        footprint.batch_size for footprint in climbed(Shape(1, 640, 640), GIB, can_batch=False)
    } == {1}


def test_a_resizer_with_no_size_is_measured_as_it_is():
    assert shapes.sizes_up_to(Size(None, None), SizeRule(32)) == [Size(None, None)]


def test_from_one_footprint_everything_is_taken_to_grow():
    only = Footprint(2, 128, 128, 128 * 128, STATE + 50 * MIB, STATE, 0, 0, 0, 0)
    assert model_of([only]).model_bytes(Shape(4, 256, 256)) == STATE + 8 * 50 * MIB


def test_the_gradients_do_not_grow_with_the_batch():
    only = Footprint(2, 128, 128, 128 * 128, STATE + 90 * MIB, STATE, 40 * MIB, 0, 0, 0)
    assert model_of([only]).model_bytes(Shape(8, 128, 128)) == STATE + 40 * MIB + 4 * 50 * MIB


def test_a_faster_rcnns_graphs_are_predicted_as_they_were_measured():
    """With almost no tensors, its real training used 3.3 GiB at batch 10 and 1.6 GiB at batch 2."""
    footprints = [
        Footprint(batch, 160, 160, 160 * 160, 0, 0, 0, int(1.11 * GIB), 0, 0, operations)
        for batch, operations in ((2, 6870), (1, 5365))
    ]
    model = model_of(footprints)
    graphs = [model.runtime_bytes(batch) + model.script_bytes(batch, 0) for batch in (2, 10)]
    assert graphs == pytest.approx([1.6 * GIB, 3.3 * GIB], rel=0.1)


def suggested_changes(batch_size, min_batch_size):
    reader = ReaderModel(data_of(*[((1080, 1920), MIB)] * 3000), 2, 10**5)
    footprint = Footprint(2, 128, 128, 128 * 128, 3 * STATE, STATE, 0, GIB, 0, 0)
    model = FootprintModel([footprint], reader, TF2.overhead)
    found = savings(model, Shape(batch_size, 256, 256), Buffers(2048, 8, 2, 64), min_batch_size)
    return [saving.change for saving in found]


def test_the_suggested_reader_settings_still_shuffle_well():
    assert "shuffle_buffer_size: 256, num_parallel_batches: 2" in suggested_changes(2, 1)


def test_a_batch_of_one_is_not_suggested_to_a_model_that_trains_batch_norm():
    assert "batch_size: 1" in suggested_changes(2, min_batch_size=1)
    assert "batch_size: 1" not in suggested_changes(2, min_batch_size=2)


def gpus(wanted, min_batch_size=2):
    sizes = shapes.sizes_up_to(wanted.size, SizeRule(32))
    return {
        gpu.name: gpu
        for gpu in GpuFit(wanted, sizes, min_batch_size, True, true_bytes).common_gpus()
    }


def test_a_gpus_largest_batch_is_the_largest_that_a_search_on_it_would_accept():
    wanted = Shape(32, 640, 640)
    gpu = gpus(wanted)["T4, 16 GB"]
    limits = MemoryLimits(0, gpu.memory_bytes, gpu_reserve_bytes=1050 * MIB)
    fits, over = (
        limits.gpu_load(true_bytes(wanted.at_batch(batch)) + GPU_CONTEXT_BYTES)
        for batch in (gpu.largest_batch, gpu.largest_batch + 1)
    )
    assert fits <= 1 < over
    assert gpu.change == "batch 18, or batch 32 at 480x480"
    assert gpus(wanted)["A100, 40 GB"].change is None


def test_a_gpu_too_small_for_one_image_gets_a_suggestion():
    gpu = gpus(Shape(8, 1280, 1280))["GTX 1650, 4 GB"]
    assert (gpu.largest_batch, gpu.change) == (0, "batch 3 at 640x640")
    assert gpus(Shape(8, 4096, 4096))["GTX 1650, 4 GB"].change == "a smaller model"
