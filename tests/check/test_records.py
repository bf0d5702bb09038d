"""Tests the checks on single records and on record files."""

import gzip
import math
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.data import example as ex
from autotune.data import tfrecord
from autotune.data.record_problems import Expectations, examine
from autotune.data.scan import Scan, scan
from tests.support.inputs import OTHER_CLASSES, XMIN, YMAX, image_bytes, record, write_records
from tests.support.mutation import mutate_bytes


@pytest.mark.parametrize(
    ("bad", "severity", "words"),
    [
        (record(boxes=[(0.5, 0.2, 0.1, 0.6)]), "error", "inverted"),
        (record(boxes=[(0.1, 0.6, 0.5, 0.2)]), "error", "inverted"),
        (record(boxes=[(10, 20, 30, 40)]), "error", "pixels"),
        (record(boxes=[(0.1, 0.2, 1.3, 0.6)]), "error", "out of range"),
        (record(boxes=[(-0.5, 0.2, 0.5, 0.6)]), "error", "out of range"),
        (record(boxes=[(0.1, 0.2, 1.01, 0.6)]), "warning", "slightly"),
        (record(boxes=[(0.1, math.nan, 0.5, 0.6)]), "error", "not finite"),
        (record(boxes=[(0.1, 0.2, math.inf, 0.6)]), "error", "not finite"),
        (record(boxes=[(0.1, 0.2, 0.5, 0.6)] * 101), "warning", "max_number_of_boxes: 101"),
        (record({XMIN: [0.1, 0.2]}), "error", "ragged"),
        (record({ex.CLASS_TEXT: [b"disc"] * 2}), "error", "ragged"),
        (record({ex.CLASS_TEXT: [], ex.CLASS_ID: []}), "error", "ragged"),
        (record({YMAX: [1]}), "error", "float_list"),
        (record({ex.CLASS_TEXT: [b"Disc"]}), "error", "Did you mean `disc`"),
        (record({ex.CLASS_TEXT: [b"\x1b[2J\xff"]}), "error", r"\x1b[2J"),
        (record({ex.CLASS_TEXT: [], ex.CLASS_ID: [0]}), "error", "class id 0"),
        (record({ex.CLASS_TEXT: [], ex.CLASS_ID: [4]}), "error", "num_classes (3)"),
        (record({ex.CLASS_ID: [2]}), "warning", "goes by the label map"),
        (record({ex.HEIGHT: [64], ex.WIDTH: [48]}), "warning", "EXIF"),
        (record(image=b""), "error", "missing"),
        (record(image=b"<html>404</html>"), "error", "not an image"),
        (record(image=image_bytes()[:-200]), "error", "cut off"),
        (record(image=image_bytes("PNG")[:-40]), "error", "cut off"),
        (record(image=image_bytes("TIFF")), "error", "TIFF"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_problem_names_the_file_the_record_and_the_image(project, findings, bad, severity, words):
    write_records(project.train, [record(), bad, record(), OTHER_CLASSES])
    project.edit(": 20\n", ": 200\n")  # detections
    (finding,) = findings()
    assert (finding.severity, finding.file, finding.record) == (severity, str(project.train), 1)
    assert words in finding.message and "photo.jpg" in finding.message


def test_odd_records_that_the_trainer_accepts_are_not_errors(project, findings):
    images = [
        image_bytes("PNG"),
        image_bytes("BMP"),
        image_bytes(mode="L"),
        image_bytes(progressive=True),
        image_bytes() + b"trailer",
    ]
    odd = [
        record(boxes=[]),
        record(boxes=[(0.3, 0.3, 0.3, 0.3)]),
        record({ex.CLASS_TEXT: []}),
        record({ex.CLASS_ID: []}),
    ]
    write_records(project.train, [*odd, *(record(image=image) for image in images), OTHER_CLASSES])
    assert findings() == []


def test_repeats_are_grouped(project, findings):
    write_records(project.train, [record(boxes=[(0.5, 0, 0.1, 1)] * 2)] * 30)
    (finding,) = findings()
    assert "Also in 29 more records: 1, 2, 3, ..." in finding.message


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "index", "words"),
    [
        (lambda data: data[:-1], 2, "truncated"),
        (lambda data: data + b"12345", 3, "truncated"),
        (lambda data: flip(data, len(data) // 2), 1, "checksum"),
        (lambda data: flip(data, len(data) // 3 + 6), 1, "length fails"),
        (gzip.compress, 0, "gzip"),
        (lambda data: b"\0\1 something else", 0, "not a TFRecord"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", 0, "LFS"),
        (lambda data: b"", None, "empty"),
    ],
)
def test_a_damaged_file(project, findings, damage, index, words):
    project.train.write_bytes(damage(write_records(project.train, [record()] * 3).read_bytes()))
    (finding,) = findings()
    assert (finding.severity, finding.record) == ("error", index)
    assert words in finding.message


@pytest.mark.parametrize(
    ("file_size", "words"), [(100, "truncated"), (700 << 20, "over the limit")]
)
def test_a_huge_length_with_a_valid_checksum_allocates_nothing(tmp_path, file_size, words):
    length = struct.pack("<Q", 600 << 20)
    with (tmp_path / "huge").open("wb") as file:
        file.write(length + struct.pack("<I", tfrecord.masked_crc(length)))
        file.truncate(file_size)
    tracemalloc.start()
    (problem,) = scan([tmp_path / "huge"], Expectations()).file_problems
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert words in problem.message
    assert peak < 1 << 20


def test_the_summary(tmp_path):
    small = record({ex.CLASS_ID: [1, 2]}, boxes=[(0, 0, 0.1, 0.1), (0, 0, 0.5, 0.5)])
    large = record(boxes=[], image=image_bytes(size=(300, 400)))
    summary = scan([write_records(tmp_path / "a", [small, small, large])], Expectations()).summary
    assert (summary.total_records, summary.boxes, summary.without_objects) == (3, 4, 1)
    assert summary.boxes_per_class == {1: 2, 2: 2}
    assert (summary.smallest_image, summary.largest_image) == ((48, 64), (300, 400))
    assert summary.by_pixels.frames[0].index == 2
    assert [summary.tiny_boxes(side**2) for side in (20, 128, 200)] == [4, 2, 0]


def test_a_scan_that_is_short_of_time_sees_every_shard_and_the_large_records(tmp_path, monkeypatch):
    now = [0.0]

    def slow_examine(*arguments):
        now[0] += 1
        return examine(*arguments)

    monkeypatch.setattr("autotune.data.scan.time.monotonic", lambda: now[0])
    monkeypatch.setattr("autotune.data.scan.examine", slow_examine)
    last = [record(image=image_bytes(size=(900, 900)))]
    shards = [
        write_records(tmp_path / str(n), [record({ex.CLASS_ID: [n]})] * 100 + last * (n == 3))
        for n in (1, 2, 3)
    ]
    scanned = scan(shards, Expectations(), max_seconds=30)
    assert not scanned.whole and now[0] <= 30
    assert set(scanned.summary.boxes_per_class) == {1, 2, 3}
    assert (scanned.summary.total_records, scanned.summary.largest_image) == (301, (900, 900))


@settings(max_examples=300)
@given(seed=st.integers(), kind=st.sampled_from(["JPEG", "PNG", "BMP"]))
def test_a_damaged_record_is_counted_and_never_raises(seed, kind):
    image, scanned = image_bytes(kind, (8, 8)), Scan()
    for damaged in (
        mutate_bytes(record(image=image), seed),
        record(image=mutate_bytes(image, seed)),
    ):
        scanned.add(
            tfrecord.Frame(None, 0, 0, len(damaged)), examine(damaged, Expectations(num_classes=3))
        )
    assert scanned.summary.records == 2
