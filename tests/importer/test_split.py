"""The split has every class on both sides, keeps copies together, and lasts."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image

from autotune.core.errors import InputError
from tests.importer.exports import (
    Photo,
    boxes_of,
    coco,
    cvat_voc,
    examples,
    some_photos,
    stems,
    voc,
    write,
    write_each,
)


def classes_in(path):
    return {box[0] for record in examples(path).values() for box in boxes_of(record)}


def test_a_fifth_is_for_validation_and_rare_classes_are_on_both_sides(root, init):
    rare = [Photo(f"rare{n}", 100 + n, [(f"rare {n // 2}", 5, 5, 50, 50)]) for n in range(5)]
    write_each(some_photos(40) + rare, root)
    project = init()
    assert classes_in(project.train_records) == set(project.classes)
    assert classes_in(project.eval_records) == set(project.classes) - {
        "rare 2"
    }  # It has one photo.
    assert 9 <= project.eval_images <= 12


def test_copies_stay_on_one_side(root, init):
    originals = some_photos(10)
    write_each(originals, root)
    for photo in originals:
        shutil.copy(root / f"{photo.stem}.jpg", root / f"{photo.stem} relabelled.jpg")
        write(
            root / f"{photo.stem} relabelled.xml", voc(replace(photo, boxes=[("cat", 0, 0, 9, 9)]))
        )
        photo.image().resize((150, 75)).save(root / f"{photo.stem} smaller.jpg", quality=70)
        write(root / f"{photo.stem} smaller.xml", voc(photo))
    project = init()
    train, val = (
        {stem.split()[0] for stem in stems(path)}
        for path in (project.train_records, project.eval_records)
    )
    assert val and not train & val and project.skipped == []


def test_roboflows_augmented_copies_stay_on_one_side(root, init):
    write_each([replace(p, stem=f"{p.seed // 4}_jpg.rf.{p.seed}") for p in some_photos(20)], root)
    project = init()
    train, val = (
        {stem[0] for stem in stems(path)} for path in (project.train_records, project.eval_records)
    )
    assert val and not train & val


def test_a_new_roboflow_export_keeps_each_photos_side(root, init):
    def validation_of_export(version):
        shutil.rmtree(root, ignore_errors=True)
        for photo in some_photos(20):
            write_each(
                [
                    replace(
                        photo,
                        stem=f"{photo.seed}_jpg.rf.{version}",
                        seed=photo.seed + 100 * version,
                    )
                ],
                root,
            )
        return {stem.partition("_")[0] for stem in stems(init().eval_records)}

    assert validation_of_export(1) == validation_of_export(2)


def test_frames_of_a_fixed_camera_are_not_taken_for_copies(root, init):
    root.mkdir()
    for n in range(10):
        frame = Image.new("RGB", (200, 100), "grey")
        frame.paste("silver", (15 * n, 40, 15 * n + 3, 43))
        frame.save(root / f"{n}.png")
        write(root / f"{n}.xml", voc(Photo(str(n), 0, [("dog", 15 * n, 35, 15 * n + 12, 47)])))
    assert init().eval_images == 2


def test_photos_keep_their_side_when_others_are_added_and_when_renamed_or_edited(root, init):
    write_each(some_photos(10), root)
    project = init()
    train, val = stems(project.train_records), stems(project.eval_records)
    renamed, edited = sorted(val)[:2]
    for suffix in (".jpg", ".xml"):
        (root / f"{renamed}{suffix}").rename(root / f"renamed{suffix}")
    Photo(edited, 500).save(root)
    write_each(some_photos(30, start=10), root / "later")
    project = init()
    assert train <= stems(project.train_records)
    assert val - {renamed} | {"renamed"} <= stems(project.eval_records)
    assert 8 <= project.eval_images <= 10


def test_the_folders_own_split_loses_only_its_test_photos_and_leaked_copies(root, init):
    photos = some_photos(9)
    write_each(photos[:4], root / "train")
    write_each(photos[3:7], root / "valid")
    write_each(photos[7:], root / "test")
    project = init()
    assert stems(project.train_records) == {"img.0", "img.1", "img.2", "img.3"}
    assert stems(project.eval_records) == {"img.4", "img.5", "img.6"}
    assert {entry.path for entry in project.skipped} == {
        str(root / name) for name in ("valid/img.3.jpg", "test/img.7.jpg", "test/img.8.jpg")
    }
    assert project.findings == []


def test_coco_files_split_photos_that_all_lie_in_a_folder_called_train(root, init):
    train, val = some_photos(4), some_photos(4, start=4)
    write_each(train + val, root / "train", form=None)
    write(root / "train.json", coco(train))
    write(root / "val.json", coco(val))
    assert stems(init().eval_records) == {photo.stem for photo in val}


def test_folders_split_photos_that_one_coco_file_called_train_labels(root, init):
    train, val = some_photos(4), some_photos(4, start=4)
    write_each(train, root / "train", form=None)
    write_each(val, root / "val", form=None)
    write(root / "trainval.json", coco(train + val))
    assert stems(init().eval_records) == {photo.stem for photo in val}


@pytest.mark.parametrize("merged", ["all", "trainval"])
@pytest.mark.parametrize("val_name", ["val", "validation"])
def test_a_merged_coco_file_does_not_hide_the_split(root, init, merged, val_name):
    train, val = some_photos(4), some_photos(4, start=4)
    write_each(train + val, root / "images", form=None)
    for name, photos in {merged: train + val, "train": train, val_name: val}.items():
        write(root / f"{name}.json", coco(photos))
    project = init()
    assert (stems(project.eval_records), project.skipped) == ({p.stem for p in val}, [])


def test_a_listed_name_may_end_like_a_line_of_a_class_list(root, init):
    photos = [replace(photo, stem=f"photo {photo.seed}") for photo in some_photos(8)]
    cvat_voc(root, photos[4:], photos[:4])
    for path in root.glob("ImageSets/Main/cat_*"):
        path.unlink()
    assert stems(init().eval_records) == {photo.stem for photo in photos[:4]}


def test_a_class_folder_called_train_is_not_a_split(root, init):
    write_each(some_photos(10), root / "train")
    write_each(some_photos(1, start=10), root / "bus")
    assert init().eval_images >= 2


def test_one_photo_is_too_few(root, init):
    write_each(some_photos(1), root)
    with pytest.raises(InputError, match="too few"):
        init()
