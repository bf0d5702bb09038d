"""Each label file gives the right record, or is named and left out."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from autotune.core.errors import InputError
from autotune.data import example
from tests.importer import exports
from tests.importer.exports import (
    Photo,
    all_boxes,
    all_examples,
    coco,
    some_photos,
    stems,
    voc,
    write,
    write_each,
    yolo,
)

ODD = Photo("odd", 99, [("dog", 20, 10, 60, 80)])
ODD_BOX = ("dog", 0.1, 0.1, 0.8, 0.3)


def reasons(project, name):
    return " ".join(entry.reason for entry in project.skipped if Path(entry.path).name == name)


def stored_image(project, name):
    return Image.open(
        io.BytesIO(example.values(all_examples(project)[name], example.IMAGE, example.BYTES)[0])
    )


@pytest.fixture
def folder(root):
    """Write six good photos with class names, and the photo `odd` without labels."""
    write_each(some_photos(6), root)
    write(root / "classes.txt", "\n".join(exports.CLASSES))
    ODD.save(root)
    return root


@pytest.mark.parametrize("layout", exports.WITH_SPLIT + exports.WITHOUT_SPLIT)
def test_every_tools_layout_gives_the_same_boxes(layout, root, init):
    train, val = [*some_photos(6), Photo("empty", 50)], some_photos(4, start=6)
    layout(root, train, val)
    project = init()
    assert all_boxes(project) == {photo.stem: photo.fractions() for photo in train + val}
    assert (project.classes, project.boxes) == (["cat", "dog"], 14)
    assert project.skipped == project.findings == []
    if layout in exports.WITH_SPLIT:
        assert stems(project.eval_records) == {photo.stem for photo in val}
    for record in all_examples(project).values():
        ids = [project.classes.index(box[0]) + 1 for box in exports.boxes_of(record)]
        assert example.values(record, example.CLASS_ID, example.INTEGERS) == ids


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("odd.xml", voc(ODD, size=(0, 0))),
        ("odd.xml", voc(ODD, size=("", ""))),
        ("odd.xml", voc(ODD, filename="img.1.jpg")),
        ("odd.xml", voc(Photo("odd", 0, [("dog", 60, 80, 20, 10)]))),
        ("odd.xml", voc(Photo("odd", 0, [(" dog\n", "40.0", 20, 120, 160)]), size=(400, 200))),
        ("odd.xml", voc(ODD).encode("utf-16")),
        ("odd.xml", voc(ODD).replace("<annotation>", '<annotation xmlns="urn:x">')),
        ("ODD.XML", voc(ODD)),
        ("renamed.xml", voc(ODD)),
        ("odd.jpg.txt", yolo(ODD)),
        ("odd.txt", "\ufeff\r\n0.0\t0.2  0.45 0.2 0.7 0.93\r\n\r\n"),
        ("odd.txt", "0 0.1 0.1 0.3 0.2 0.2 0.8"),
        ("labels.json", coco([ODD]).replace('"image_id": 0', '"image_id": "0"')),
    ],
)
def test_a_flawed_or_unusual_file_gives_the_right_box(folder, init, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    project = init()
    assert (all_boxes(project)["odd"], project.skipped) == ([ODD_BOX], [])


@pytest.mark.parametrize(
    ("name", "content", "named", "words"),
    [
        ("odd.xml", voc(ODD)[:90], "odd.xml", "not valid XML"),
        ("odd.xml", voc(ODD).replace("<xmin>20</xmin>", ""), "odd.xml", "<bndbox> of object 1"),
        ("odd.xml", voc(ODD, size=(100, 200)), "odd.jpg", "labels an image of 100x200"),
        ("odd.xml", voc(ODD).replace(">60<", ">600<"), "odd.jpg", "does not lie within"),
        ("odd.xml", voc(ODD).replace(">60<", ">nan<"), "odd.jpg", "does not lie within"),
        ("odd.xml", voc(ODD).replace(">60<", ">20<"), "odd.jpg", "under a pixel"),
        ("odd.xml", voc(ODD).replace("dog", ""), "odd.jpg", "no class name"),
        ("odd.txt", "7 0.5 0.5 0.1 0.1", "odd.txt", "class id 7"),
        ("odd.txt", "0 40 45 40 70", "odd.jpg", "does not lie within"),
        ("odd.txt", "0 0.5 0.5 0.1", "odd.txt", "line 1"),
        ("gone.txt", yolo(ODD), "gone.txt", "not found"),
        ("gone.xml", voc(Photo("gone", 0)), "gone.xml", "gone.jpg was not found"),
        ("labels.json", coco([Photo("gone", 0)]), "labels.json", "gone.jpg was not found"),
        ("labels.json", coco([ODD]).replace('"dog"', "null"), "odd.jpg", "no class name"),
        ("labels.json", "", "labels.json", "empty"),
        ("notes.txt", "Taken in May.", "odd.jpg", "no labels"),
    ],
)
def test_what_cannot_be_right_is_named_and_left_out(folder, init, name, content, named, words):
    write(folder / name, content)
    project = init()
    assert words in reasons(project, named)
    assert all_boxes(project) == {photo.stem: photo.fractions() for photo in some_photos(6)}


def test_a_box_is_clipped_to_the_photo_and_a_stray_click_is_dropped(folder, init):
    write(folder / "odd.xml", voc(Photo("odd", 0, [("dog", -3, 10, 204, 80), ("cat", 5, 5, 5, 5)])))
    project = init()
    assert all_boxes(project)["odd"] == [("dog", 0.1, 0, 0.8, 1)]
    assert "1 box of zero size" in reasons(project, "odd.xml")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("labelled", ["upright", "without a size", "as stored"])
def test_the_box_of_a_rotated_photo_stays_on_its_object(folder, init, orientation, labelled):
    stored = Image.new("RGB", (200, 100))
    stored.paste("white", (20, 10, 60, 80))
    exif = Image.Exif()
    exif[274] = orientation
    stored.save(folder / "odd.jpg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(folder / "odd.jpg"))
    # Only a changed shape can show that a tool ignored the rotation.
    shown = stored if labelled == "as stored" and orientation > 4 else upright
    size = (0, 0) if labelled == "without a size" else shown.size
    write(folder / "odd.xml", voc(Photo("odd", 0, [("dog", *white_area(shown))]), size))
    project = init()
    image = stored_image(project, "odd.jpg")
    [(_, top, left, bottom, right)] = all_boxes(project)["odd"]
    assert image.size == upright.size and image.getexif().get(274, 1) == 1
    assert np.multiply((left, top, right, bottom), image.size * 2) == pytest.approx(
        white_area(image), abs=0.1
    )


def white_area(image):
    return image.convert("L").point(lambda level: 255 * (level > 127)).getbbox()


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("JPEG", "CMYK"), ("WEBP", "RGB")])
def test_any_image_named_jpg_is_stored_as_a_small_rgb_jpeg(folder, init, kind, mode):
    ODD.image().resize((1000, 500)).convert(mode).save(folder / "odd.jpg", kind)
    write(folder / "odd.txt", yolo(ODD))
    project = init()
    image = stored_image(project, "odd.jpg")
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", (512, 256))
    assert (all_boxes(project)["odd"], project.findings) == ([ODD_BOX], [])


def test_a_truncated_photo_and_a_broken_link_are_named(folder, init):
    (folder / "odd.jpg").write_bytes((folder / "odd.jpg").read_bytes()[:900])
    (folder / "link.jpg").symlink_to("nowhere")
    write(folder / "odd.xml", voc(ODD))
    project = init()
    assert "truncated" in reasons(project, "odd.jpg") and "link" in reasons(project, "link.jpg")


def test_labels_never_pass_to_a_photo_of_the_same_name_in_another_folder(root, init):
    first, second = some_photos(4), [Photo(p.stem, p.seed + 9, ODD.boxes) for p in some_photos(4)]
    write_each(first, root / "images/monday", root / "labels/monday")
    write_each(second, root / "images/friday", root / "labels/friday")
    (root / "images/monday/img.0.jpg").unlink()
    (root / "labels/friday/img.0.xml").unlink()
    project = init()
    boxes = {name: exports.boxes_of(record) for name, record in all_examples(project).items()}
    days = {"monday": first, "friday": second}
    assert boxes == {
        f"images/{day}/{p.stem}.jpg": p.fractions() for day in days for p in days[day][1:]
    }
    assert "not found" in reasons(project, "img.0.xml")


def test_labels_go_to_the_file_that_they_name_and_not_to_a_nearer_mask(root, init):
    """This is the layout of the Oxford-IIIT Pet data set."""
    photos = some_photos(6)
    write_each(photos, root / "images", root / "annotations/xmls")
    (root / "annotations/trimaps").mkdir()
    for photo in photos:
        photo.image().convert("L").save(root / f"annotations/trimaps/{photo.stem}.png")
    assert set(all_examples(init())) == {f"images/{photo.stem}.jpg" for photo in photos}


@pytest.mark.parametrize(
    ("images", "labels", "form", "masks", "suffix"),
    [
        ("images", "annotations/xmls", voc, "annotations/trimaps", ".png"),
        ("JPEGImages", "Annotations", voc, "SegmentationClass", ".png"),
        # CVAT's masks have the whole name of a photo that is a PNG.
        ("JPEGImages", "Annotations", voc, "SegmentationClass", ".jpg"),
        (".", ".", voc, ".", ".png"),
        (".", ".", yolo, "masks", ".png"),
        ("images/all", "labels/all", yolo, "masks/all", ".png"),
        ("images", "labels", yolo, "runs/detect/predict", ".jpg"),
    ],
)
def test_the_labels_of_a_deleted_photo_do_not_pass_to_its_mask(
    root, init, images, labels, form, masks, suffix
):
    deleted, *photos = some_photos(6)
    write_each([deleted, *photos], root / images, root / labels, form)
    exports.save_masks([deleted, *photos], root / masks, suffix)
    (root / images / "img.0.jpg").unlink()
    project = init()
    assert set(all_examples(project)) == {str(Path(images, f"{p.stem}.jpg")) for p in photos}
    assert "not found" in reasons(project, "img.0.xml") + reasons(project, "img.0.txt")


def test_a_photo_that_was_converted_to_another_format_keeps_its_labels(folder, init):
    (folder / "odd.jpg").rename(folder / "odd.png")
    write(folder / "odd.xml", voc(ODD))
    assert all_boxes(init())["odd"] == [ODD_BOX]


def test_a_stray_png_does_not_cost_other_pngs_their_labels(folder, init):
    exports.save_masks(some_photos(1), folder)
    (folder / "odd.jpg").rename(folder / "odd.png")
    write(folder / "odd.xml", voc(ODD, filename="odd.png"))
    assert all_boxes(init())["odd"] == [ODD_BOX]


@pytest.mark.parametrize(
    ("degrees", "box"), [(0, ODD_BOX), (90, ("dog", 0.25, 0.025, 0.65, 0.375))]
)
@pytest.mark.parametrize("name", ["odd.xml", "labels.json"])
def test_a_box_that_was_rotated_in_cvat_still_encloses_its_object(folder, init, name, degrees, box):
    rotation = f"<attributes><attribute><name>rotation</name><value>{degrees}.0</value></attribute></attributes>"
    texts = {
        "odd.xml": voc(ODD).replace("</object>", f"{rotation}</object>"),
        "labels.json": coco([ODD], attributes={"occluded": False, "rotation": degrees}),
    }
    write(folder / name, texts[name])
    assert all_boxes(init())["odd"] == [box]


@pytest.mark.parametrize(
    "annotations",
    [{}, {"annotations": [{"image_id": 0, "file_name": "odd.png", "segments_info": []}]}],
    ids=["image_info", "panoptic"],
)
def test_cocos_other_files_are_passed_over(folder, init, annotations):
    other = {key: json.loads(coco([ODD]))[key] for key in ("images", "categories")}
    write(folder / "annotations/other.json", json.dumps(other | annotations))
    write(folder / "annotations/instances.json", coco([ODD]))
    project = init()
    assert (all_boxes(project)["odd"], project.skipped) == ([ODD_BOX], [])


def test_a_second_label_file_is_named_and_an_empty_one_loses(folder, init):
    write(folder / "odd.txt", "")
    write(folder / "odd.xml", voc(ODD))
    project = init()
    assert all_boxes(project)["odd"] == [ODD_BOX]
    assert "also labelled" in reasons(project, "odd.txt")


def test_a_models_detections_lose_to_the_labels_of_a_person(root, init):
    """`autotune predict` writes COCO JSON, and its folder may lie among the photos."""
    photos = some_photos(6)
    write_each(photos, root / "images", root / "labels")
    guesses = [Photo(photo.stem, 0, ODD.boxes * 3) for photo in photos]
    write(root / "seen/detections.json", coco(guesses, prefix="photos/images/", score=0.4))
    project = init()
    assert all_boxes(project) == {photo.stem: photo.fractions() for photo in photos}
    assert "also labelled" in reasons(project, "detections.json")


def test_each_folder_uses_its_own_class_list(root, init):
    for day, names in {"monday": "dog\ncat", "friday": "cat\ndog"}.items():
        write_each([Photo(day, len(names) + ord(day[0]), ODD.boxes)], root / day, form=yolo)
        write(root / day / "classes.txt", names)
    write_each(some_photos(4), root)
    boxes = all_boxes(init())
    assert (boxes["monday"][0][0], boxes["friday"][0][0]) == ("dog", "cat")


def test_class_names_stay_text_and_keypoints_are_ignored(root, init):
    write_each(some_photos(6), root, form=lambda photo: yolo(photo).replace("\n", " 0 0 2 1 1 2\n"))
    write(root / "data.yaml", "kpt_shape: [2, 3]\nnames: [no, 'café \"5\\ 猫']\n")
    project = init()
    assert (project.classes, project.findings) == (['café "5\\ 猫', "no"], [])
    assert all_boxes(project)["img.2"] == [("no", 0.2, 0.06, 0.7, 0.46)]


def test_yolo_ids_serve_as_names_without_a_class_list(root, init):
    write_each(some_photos(6), root, form=yolo)
    assert init().classes == ["0", "1"]


def test_yolo_ids_from_one_are_refused_instead_of_shifting_every_name(root, init):
    for photo in some_photos(6):
        photo.save(root)
        write(root / f"{photo.stem}.txt", f"{1 + photo.seed % 2} 0.5 0.5 0.2 0.2")
    write(root / "classes.txt", "dog\ncat")
    with pytest.raises(InputError, match=r"classes\.txt.*counts from 0"):
        init()


def test_each_yolo_class_list_is_checked_against_its_own_labels(root, init):
    for number, photo in enumerate(some_photos(12)):
        day = root / ("monday", "friday")[number % 2]
        photo.save(day)
        write(day / f"{photo.stem}.txt", f"{1 + number % 2} 0.5 0.5 0.2 0.2")
    write(root / "monday/classes.txt", "dog\nfox")
    write(root / "friday/classes.txt", "dog\nfox\nowl")
    assert init().classes == ["fox", "owl"]


def test_crowds_and_difficult_objects_keep_their_flags(folder, init):
    write(folder / "labels.json", coco([ODD], iscrowd=1))
    write(folder / "img.1.xml", voc(some_photos(2)[1]).replace("<difficult>0", "<difficult>1"))
    records = all_examples(init())
    assert example.values(records["odd.jpg"], example.IS_CROWD, example.INTEGERS) == [1]
    assert example.values(records["img.1.jpg"], example.DIFFICULT, example.INTEGERS) == [1]


@pytest.mark.parametrize(
    "text",
    [
        coco([ODD])[:-9],
        coco([ODD]).replace("category_id", "class"),
        json.dumps({**json.loads(coco([ODD])), "annotations": 3}),
    ],
)
def test_a_damaged_coco_file_stops_the_import(folder, init, tmp_path, text):
    write(folder / "labels.json", text)
    with pytest.raises(InputError, match=r"labels\.json.*not valid COCO JSON"):
        init()
    assert not (tmp_path / "out").exists()


def test_a_folder_without_labels_is_refused(root, init):
    ODD.save(root)
    with pytest.raises(InputError, match="no labelled photos"):
        init()
