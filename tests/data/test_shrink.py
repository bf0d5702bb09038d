import io

import numpy as np
import pytest
from PIL import Image

from autotune.core.errors import InputError
from autotune.core.finding import errors
from autotune.core.progress import Progress
from autotune.data import example as ex
from autotune.data import excerpts, images, shrink, tfrecord
from autotune.study.check import check
from autotune.study.preflight import Source
from autotune.study.shrink import ShrinkRequest, shrink_records
from tests.support.inputs import YMIN, image_bytes, record, write_records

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
    before = write_records(project.train, [photo, record()]).read_bytes()
    result, (small, untouched) = run(project)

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

    result, (mended, _) = run(project, drop_bad=True)
    assert (
        len(ex.values(mended, YMIN, ex.FLOATS))
        == len(ex.values(mended, ex.CLASS_TEXT, ex.BYTES))
        == 2
    )
    assert ex.values(mended, KEYPOINT_X, ex.FLOATS) == [0.0, 0.125, 0.5, 0.625]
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
    records = [record({ex.CLASS_ID: [index]}) for index in range(50)]
    shards = [
        write_records(tmp_path / "a", records[:30]),
        write_records(tmp_path / "b", records[30:]),
    ]
    assert excerpts.hold_out(shards, tmp_path / "train", tmp_path / "held") == (40, 10)
    assert sorted(
        [*tfrecord.records(tmp_path / "train"), *tfrecord.records(tmp_path / "held")]
    ) == sorted(records)
