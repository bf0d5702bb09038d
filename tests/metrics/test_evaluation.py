import io

import numpy as np
import pytest
from PIL import Image

from autotune.data import example as ex
from autotune.metrics import evaluation as metrics
from autotune.report import pictures
from tests.support.inputs import record, write_records

NAMES = {1: "cat", 2: "dog", 3: "absent"}
LEFT, RIGHT, TINY = (0.1, 0.0, 0.9, 0.4), (0.1, 0.5, 0.9, 0.9), (0.0, 0.9, 0.05, 0.95)


@pytest.fixture
def detections(tmp_path):
    """Image 0 is correct. Image 1 has a dog taken for a cat, and a missed cat. Image 2 is a crowd."""
    truth = [(0, 0, 0, *LEFT), (0, 1, 0, *RIGHT), (1, 1, 0, *LEFT), (1, 0, 0, *TINY)]
    found = [(0, 0, 0.9, *LEFT), (0, 1, 0.8, *RIGHT), (0, 1, 0.2, *LEFT), (0, 0, 0.1, *RIGHT)]
    found += [(1, 0, 0.7, *LEFT), (1, 1, 0.6004, *LEFT), (1, 7, 0.99, *RIGHT)]
    truth, found = [*truth, (2, 0, 1, 0, 0, 1, 1)], [*found, (2, 0, 0.95, *LEFT)]
    path = tmp_path / "detections.npz"
    np.savez(path, truth=truth, found=found, images=3, sizes=[(300, 400)] * 3)
    return path


def test_every_figure_of_a_case_worked_by_hand(detections):
    measured = metrics.measure(detections, NAMES)
    cat, dog, absent = measured.classes
    assert (cat.ap, dog.ap, absent.ap) == (pytest.approx(51 / 101), pytest.approx(1), None)
    assert measured.ap == pytest.approx(76 / 101)
    assert [(size.objects, size.ap) for size in measured.sizes] == [
        (1, 0),
        (0, None),
        (3, pytest.approx(1)),
    ]
    assert (measured.threshold, measured.f1, measured.recall) == (0.6, 0.75, 0.75)
    assert (cat.precision, cat.recall, dog.precision, dog.recall) == (0.5, 0.5, 1, 1)
    assert measured.confusion == ((1, 0, 0, 1), (1, 1, 0, 0), (0, 0, 0, 0), (0, 1, 0, 0))


def test_a_model_that_finds_nothing_has_no_threshold(tmp_path):
    path = tmp_path / "detections.npz"
    np.savez(path, truth=[(0, 0, 0, *LEFT)], found=np.zeros((0, 7)), images=1, sizes=[(9, 9)])
    measured = metrics.measure(path, NAMES)
    assert (measured.ap, measured.threshold, measured.precision) == (0, None, None)
    assert metrics.measure(path, {2: "dog"}) is None


def test_pictures_show_the_worst_image_first_with_each_box_in_its_place(detections, tmp_path):
    shards = [
        write_records(tmp_path / f"{n}.record", [record({ex.FILENAME: [b"%d.jpg" % n]})])
        for n in range(3)
    ]
    worst, typical = pictures.truth_beside_detections(detections, shards, NAMES)
    assert (worst.kind, worst.caption) == (
        "worst",
        "1.jpg: 1 of 2 objects found, 1 wrong detection",
    )
    assert (typical.kind, typical.image) == ("typical", 0)
    sheet = Image.open(io.BytesIO(worst.jpeg))
    right_side = round(0.4 * 519) - 1
    truth, found = (sheet.getpixel((left + right_side, 250)) for left in (0, 528))
    assert truth == pytest.approx((0x00, 0x72, 0xB2), abs=25)
    assert found == pytest.approx((0xE6, 0x9F, 0x00), abs=25)

    (same,) = pictures.truth_beside_detections(detections, shards, NAMES, like=[typical])
    assert same == typical
