"""The sampler represents a data set however its records are ordered."""

from collections import Counter

import pytest

from autotune.data import example, excerpts, tfrecord
from tests.support.inputs import write_records


def write_classes(path, classes_of_records, key=example.CLASS_ID):
    records = [
        example.serialize({key: classes, example.FILENAME: [b"%d" % number]})
        for number, classes in enumerate(classes_of_records)
    ]
    return write_records(path, records)


def count_classes(path):
    records = map(example.Example.FromString, tfrecord.records(path))
    return Counter(
        label
        for record in records
        for label in example.values(record, example.CLASS_ID, "int64_list")
    )


@pytest.mark.parametrize("count", [12, 30, 120])
def test_every_prefix_has_each_class_in_proportion(tmp_path, count):
    path = write_classes(tmp_path / "a", [[1]] * 150 + [[2]] * 100 + [[3]] * 50)
    excerpts.copy_frames(excerpts.sample([path])[:count], tmp_path / "sample")
    assert count_classes(tmp_path / "sample") == {1: count / 2, 2: count / 3, 3: count / 6}


@pytest.mark.parametrize(
    ("key", "common", "rare"), [(example.CLASS_ID, 1, 2), (example.CLASS_TEXT, b"cat", b"dog")]
)
def test_a_class_with_one_record_is_in_a_small_sample(tmp_path, key, common, rare):
    path = write_classes(tmp_path / "a", [[]] * 50 + [[common]] * 249 + [[common, rare]], key)
    assert 299 in [frame.index for frame in excerpts.sample([path])[:2]]


def test_the_order_does_not_depend_on_where_the_files_are(tmp_path):
    paths = [write_classes(tmp_path / name, [[1], [2], []] * 20) for name in "ab"]
    first, second = ([frame.index for frame in excerpts.sample([path])] for path in paths)
    assert first == second != sorted(first) == list(range(60))


def test_a_large_set_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "MAX_READ_BYTES", 0)
    shards = [write_classes(tmp_path / name, [[1]] * 200) for name in "ab"]
    frames = excerpts.sample(shards, at_least=40)
    assert len(frames) == 40 and len({(frame.file, frame.index // 100) for frame in frames}) == 4


def test_damaged_records_are_left_out(tmp_path):
    good = example.serialize({example.CLASS_ID: [1]})
    path = write_records(tmp_path / "a", [good, b"\xff", good, good])
    path.write_bytes(path.read_bytes()[:-3])
    assert sorted(frame.index for frame in excerpts.sample([path])) == [0, 2]


def test_a_split_of_sorted_records_has_every_class_on_both_sides(tmp_path):
    path = write_classes(tmp_path / "a", [[label] for label in range(5) for _ in range(600)])
    assert excerpts.hold_out([path], tmp_path / "train", tmp_path / "val") == (2500, 500)
    assert count_classes(tmp_path / "val") == dict.fromkeys(range(5), 100)
    assert count_classes(tmp_path / "train") == dict.fromkeys(range(5), 500)


def test_a_split_trains_on_a_class_that_has_one_image(tmp_path):
    path = write_classes(tmp_path / "a", [[1]] * 47 + [[1, 2], [3], [3]])
    assert excerpts.hold_out([path], tmp_path / "train", tmp_path / "val") == (40, 10)
    assert count_classes(tmp_path / "val") == {1: 9, 3: 1}


def test_a_split_keeps_the_copies_of_an_image_on_one_side(tmp_path):
    records = [
        example.serialize(
            {example.IMAGE: [b"%d" % (number % 50)], example.FILENAME: [b"%d" % number]}
        )
        for number in range(150)
    ]
    path = write_records(tmp_path / "a", records)
    assert excerpts.hold_out([path], tmp_path / "train", tmp_path / "val") == (120, 10)
    trained, validated = (
        {
            example.values(example.Example.FromString(data), example.IMAGE, example.BYTES)[0]
            for data in tfrecord.records(tmp_path / name)
        }
        for name in ("train", "val")
    )
    assert (len(trained), len(validated), len(trained | validated)) == (40, 10, 50)


def test_a_split_keeps_roboflows_augmented_copies_of_a_photo_on_one_side(tmp_path):
    records = [
        example.serialize(
            {example.IMAGE: [b"%d" % n], example.FILENAME: [b"%d_jpg.rf.%x.jpg" % (n % 50, n)]}
        )
        for n in range(150)
    ]
    path = write_records(tmp_path / "a", records)
    assert excerpts.hold_out([path], tmp_path / "train", tmp_path / "val") == (120, 10)
