import io
import math
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import autotune
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.finding import errors
from autotune.core.progress import Progress
from autotune.data import example as ex
from autotune.data import excerpts, images, shrink, tfrecord
from autotune.prepare.check import check
from autotune.prepare.preflight import Source, runnable
from autotune.prepare.shrink import ShrinkRequest, shrink_records
from tests.support.inputs import OTHER_CLASSES, YMIN, image_bytes, record, write_records

KEYPOINT_X = "image/object/keypoint/x"
GOOD, INVERTED = (0.1, 0.2, 0.5, 0.6), (0.5, 0.2, 0.1, 0.6)


def run(project, **options):
    out = project.folder / "small"
    result = shrink_records(
        ShrinkRequest(Source(project.config), out, scale=2, **options), Progress()
    )
    return result, [
        ex.Example.FromString(data) for data in tfrecord.records(next(out.glob("train*")))
    ]


def test_the_copies_are_smaller_keep_their_features_and_pass_the_checks(project):
    photo = record(
        {
            ex.HEIGHT: [1024],
            ex.WIDTH: [2048],
            ex.AREA: [1600.0],
            KEYPOINT_X: [0.25, 0.5],
            "my/own": [b"kept"],
        },
        image=image_bytes(size=(1024, 2048)),
    )
    before = write_records(project.train, [photo, record(), OTHER_CLASSES]).read_bytes()
    result, (small, untouched, _) = run(project)

    assert images.dimensions(ex.values(small, ex.IMAGE, ex.BYTES)[0]) == (256, 512)
    expected = ex.Example.FromString(photo)
    for key, items in {
        ex.IMAGE: ex.values(small, ex.IMAGE, ex.BYTES),
        ex.HEIGHT: [256],
        ex.WIDTH: [512],
        ex.AREA: [100.0],
    }.items():
        ex.put(expected, key, items)
    assert small == expected
    assert untouched == ex.Example.FromString(record())
    assert project.train.read_bytes() == before
    checked = check(Source(project.folder / "small/pipeline.config"), Progress())
    assert (checked.findings, checked.data[0].largest_image, result.resized) == ((), (256, 512), 1)


@pytest.mark.parametrize("as_png", [True, False])
def test_masks_follow_the_image(as_png):
    mask = np.zeros((40, 80), np.uint8)
    mask[8:20, 16:48] = 1
    png = io.BytesIO()
    Image.fromarray(mask).save(png, "PNG")
    stored = [png.getvalue()] if as_png else mask.astype(float).ravel().tolist()
    example = ex.Example.FromString(record({ex.MASK: stored}, image=image_bytes(size=(40, 80))))
    shrink.resize(example, (40, 80), (10, 20))
    items = ex.values(example, ex.MASK, ex.BYTES if as_png else ex.FLOATS)
    resized = (
        np.asarray(Image.open(io.BytesIO(items[0]))) if as_png else np.reshape(items, (10, 20))
    )
    assert np.array_equal(resized, mask[::4, ::4])


def test_exif_rotation_is_not_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    example = ex.Example.FromString(record(image=image_bytes(size=(40, 80), exif=exif)))
    shrink.resize(example, (40, 80), (10, 20))
    image = Image.open(io.BytesIO(ex.values(example, ex.IMAGE, ex.BYTES)[0]))
    assert (image.size, dict(image.getexif())) == ((20, 10), {})


def test_bad_records_stop_it_unless_they_may_be_dropped(project):
    mixed = record(
        {KEYPOINT_X: [0.0, 0.125, 0.25, 0.375, 0.5, 0.625]}, boxes=[GOOD, INVERTED, GOOD]
    )
    write_records(project.train, [mixed, record(image=b"junk"), record(boxes=[INVERTED]), record()])
    with pytest.raises(InputError, match="--drop-bad"):
        run(project)

    result, (kept, _) = run(project, drop_bad=True)
    assert (
        len(ex.values(kept, YMIN, ex.FLOATS)) == len(ex.values(kept, ex.CLASS_TEXT, ex.BYTES)) == 2
    )
    assert ex.values(kept, KEYPOINT_X, ex.FLOATS) == [0.0, 0.125, 0.5, 0.625]
    assert [(f.record, f.message.partition(":")[0]) for f in result.dropped] == [
        (0, "left out box 1"),
        (1, "left out the record"),
        (2, "left out the record"),
    ]
    assert len((project.folder / "small/dropped.txt").read_text().splitlines()) == 3
    assert not errors(check(Source(project.folder / "small/pipeline.config"), Progress()).findings)


def test_a_used_folder_is_refused(project):
    with pytest.raises(InputError, match="new or empty"):
        shrink_records(ShrinkRequest(Source(project.config), project.folder, scale=2), Progress())


def test_a_held_out_split_shares_no_record_and_loses_none(tmp_path):
    records = [record(image=b"%d" % index) for index in range(50)]
    shards = [
        write_records(tmp_path / "a", records[:30]),
        write_records(tmp_path / "b", records[30:]),
    ]
    assert excerpts.hold_out(shards, tmp_path / "train", tmp_path / "held") == (40, 10)
    assert sorted(
        [*tfrecord.records(tmp_path / "train"), *tfrecord.records(tmp_path / "held")]
    ) == sorted(records)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([record(boxes=[INVERTED])] * 2, "every record"),
        ([record(boxes=[INVERTED]), record(boxes=[])], "every box"),
    ],
)
def test_dropping_everything_is_refused_and_is_not_advised(project, findings, records, words):
    write_records(project.val, records + records[:1])
    assert not [finding for finding in findings() if "--drop-bad" in finding.message]
    with pytest.raises(InputError, match=f"{words} of eval_input_reader(?s:.*)inverted"):
        run(project, drop_bad=True)
    assert not list((project.folder / "small").iterdir())


def test_dropping_most_is_warned_of(project):
    write_records(project.train, [record(boxes=[INVERTED])] * 2 + [record()])
    result, _ = run(project, drop_bad=True)
    assert "only 1 of the 3 records" in result.findings[-1].message


def test_valid_masks_are_not_dropped_for_a_wrong_mask_type(project):
    project.edit("train_input_reader {", "train_input_reader { load_instance_masks: true")
    write_records(project.train, [record({ex.MASK: [image_bytes("PNG")]})])
    with pytest.raises(InputError, match="mask_type: PNG_MASKS") as raised:
        run(project, drop_bad=True)
    assert "--drop-bad" not in str(raised.value)


def test_a_record_that_is_dropped_does_not_count_as_resized(project):
    large = image_bytes(size=(600, 600))
    write_records(project.train, [record(image=large), record(boxes=[INVERTED], image=large)])
    result, _ = run(project, drop_bad=True)
    assert (result.records, result.resized) == (1 + 12, 1)


def test_a_failure_removes_only_what_it_wrote(project):
    class InterruptedProgress(Progress):
        def stage(self, description):
            if "demo_val" in description:
                (out / "notes.txt").write_text("mine")
                raise KeyboardInterrupt

    out = project.folder / "small"
    with pytest.raises(KeyboardInterrupt):
        shrink_records(ShrinkRequest(Source(project.config), out, scale=2), InterruptedProgress())
    assert [path.name for path in out.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("scale", [math.nan, math.inf, 0.5, "2"])
def test_a_scale_that_is_no_size(project, scale):
    with pytest.raises(InputError, match=r"scale: .* is not a number from 1 to 1,000"):
        autotune.shrink(project.config, project.folder, scale=scale)


def test_a_label_maps_copy_replaces_no_other_file(project, library, tmp_path):
    text = project.label_map.read_text()
    project.label_map.write_text(text, "utf-16")
    (tmp_path / "label_map.utf8-0.pbtxt").write_text("mine")
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert runnable(inspection, tmp_path).text.count("label_map.utf8-1.pbtxt") == 2
    assert [path.read_text() for path in sorted(tmp_path.glob("label_map*"))] == ["mine", text]


@pytest.mark.parametrize("killed_in", ["demo_train", "demo_val"])
def test_a_killed_run_can_be_repeated(project, killed_in):
    class Killing(Progress):
        doomed = False

        def stage(self, description):
            self.doomed = killed_in in description

        def advance(self, done, total):
            if self.doomed:
                os.kill(os.getpid(), signal.SIGKILL)

    out = project.folder / "small"
    request = ShrinkRequest(Source(project.config), out, scale=2)
    child = multiprocessing.get_context("fork").Process(
        target=shrink_records, args=(request, Killing())
    )
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL and list(out.iterdir())
    assert run(project)[0].records == 24
    assert sorted(path.name[:4] for path in out.iterdir()) == ["eval", "pipe", "trai"]


def test_the_sign_of_a_photo_that_was_labelled_rotated_outlives_shrinking(project):
    rotated = record({ex.HEIGHT: [2048], ex.WIDTH: [1024]}, image=image_bytes(size=(1024, 2048)))
    write_records(project.train, [rotated, OTHER_CLASSES])
    result, _ = run(project)
    messages = [
        finding.message for finding in check(Source(Path(result.config)), Progress()).findings
    ]
    assert any("of 512x256, but its image is 256x512" in message for message in messages)


def test_a_png_that_pillow_refuses_is_named(project):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("comment", "a" * 2**21, zip=True)
    write_records(project.train, [record(image=image_bytes("PNG", (1024, 1024), pnginfo=notes))])
    with pytest.raises(InputError, match="cannot be decoded"):
        run(project)
