"""Tests the checks on whole data sets, masks, keypoints and evaluation settings."""

import io
import shutil
from itertools import permutations

import pytest
from PIL import Image

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.data import example as ex
from autotune.data import tfrecord
from autotune.prepare import preflight
from tests.support.inputs import OTHER_CLASSES, image_bytes, record, write_records

BOX = (0.1, 0.2, 0.5, 0.6)
ALL_CLASSES = {ex.CLASS_TEXT: [b"disc", b"square", b"triangle"], ex.CLASS_ID: [1, 2, 3]}
MASK = image_bytes("PNG", mode="L")
X, Y, VISIBILITY = ex.KEYPOINT_X, ex.KEYPOINT_Y, ex.KEYPOINT_VISIBILITY
MASK_RCNN = "faster_rcnn { ... number_of_stages: 3 feature_extractor { type: 'faster_rcnn_resnet50_keras' batch_norm_trainable: true } second_stage_box_predictor { mask_rcnn_box_predictor { predict_instance_masks: true } } }"


def assert_one(found, severity, words):
    assert [(f.severity, words in f.message) for f in found] == [(severity, True)] * bool(severity)


def blank_png():
    buffer = io.BytesIO()
    Image.new("L", (64, 48)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("bad", "count", "severity", "words"),
    [
        (record(boxes=[(0, 0, 0, 0)]), 9, "error", "9 of the 12 boxes have zero size"),
        (record(boxes=[(0, 0, 0, 0)]), 1, "warning", "1 of the 4 boxes"),
        (record(boxes=[(0.1, 0.001, 0.5, 0.002)]), 9, "error", "normalized twice"),
        (record(boxes=[(0.1, 0.1, 0.125, 0.125)]), 9, "warning", "input of 128x128"),
        (record({ex.WEIGHT: [0.0]}), 9, "error", "weight"),
        (record({ex.WEIGHT: [0.5], ex.IS_CROWD: [1], ex.SOURCE_ID: [b"0"]}), 9, None, ""),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_training_boxes_that_teach_nothing(project, findings, bad, count, severity, words):
    write_records(project.train, [record(image=image_bytes("PNG")), OTHER_CLASSES, *[bad] * count])
    assert_one(findings(), severity, words)


@pytest.mark.parametrize(
    ("features", "metric", "severity", "words"),
    [
        ({ex.IS_CROWD: [1]}, "coco", "error", "is_crowd"),
        ({ex.DIFFICULT: [1]}, "coco", None, ""),
        ({ex.DIFFICULT: [1]}, "pascal_voc", "error", "difficult"),
        ({ex.SOURCE_ID: [b"a"]}, "coco", "error", "scores 1 of the 3 images"),
        ({ex.SOURCE_ID: [b""], ex.WEIGHT: [0.0]}, "coco", None, ""),
    ],
)
def test_evaluation_that_scores_nothing(project, findings, features, metric, severity, words):
    project.edit("coco_", f"{metric}_")
    write_records(project.val, [record(features)] * 3)
    assert_one(findings(), severity, words)


@pytest.mark.parametrize(("leaked", "usable"), [(1, True), (3, False)])
def test_evaluation_images_that_are_trained_on(project, library, leaked, usable):
    write_records(project.val, [*list(tfrecord.records(project.train))[:leaked], record()])
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert_one(inspection.findings, "warning", f"{leaked} of the {leaked + 1} evaluation images")
    assert bool(inspection.evaluation) == usable


def test_files_of_one_size_and_modification_time_are_not_taken_for_copies(project, findings):
    for path, mark in ((project.train, b"a"), (project.val, b"b")):
        write_records(
            path, [record(image=image_bytes() + mark, changes=ALL_CLASSES, boxes=[BOX] * 3)]
        )
    shutil.copystat(project.train, project.val)
    assert not [f for f in findings() if "training" in f.message]


def test_an_image_in_both_sets_is_named_in_each(project, findings):
    copy = ex.Example.FromString(list(tfrecord.records(project.train))[7])
    ex.put(copy, ex.FILENAME, [b"copy.jpg"])
    write_records(project.val, [record(), record(), copy.SerializeToString()])
    both = "copy.jpg (record 2 of demo_val.record) is train_7.jpg (record 7 of demo_train.record)"
    assert_one(findings(), "warning", both)


@pytest.mark.parametrize(
    ("extractor", "epochs", "severity"),
    [("v1", 10, "error"), ("v1", 2000, None), ("v1_keras", 10, None)],
)
def test_num_epochs_ends_only_a_tf1_training(project, findings, extractor, epochs, severity):
    if extractor == "v1":
        project.edit("v1_keras", "v1")
        project.edit("decay: 0\n", "decay: 0.9\n")
    project.edit("train_input_reader {", f"train_input_reader {{ num_epochs: {epochs}")
    assert_one(findings(), severity, "after 15 of the 3,000 steps")


def test_classes_without_a_training_box(project, findings):
    write_records(project.train, [record()])
    assert_one(findings(), "warning", "no training box of 'square', 'triangle'")


def test_a_record_for_each_box(project, findings):
    each = [record(boxes=[(0.1, 0.1, 0.5, n / 10)]) for n in range(3, 9)]
    write_records(project.train, [*each, OTHER_CLASSES])
    assert_one(findings(), "warning", "5 of the 7 records repeat an earlier image")


def test_an_image_repeated_with_its_boxes_in_another_order_is_not_relabelled(project, findings):
    boxes = [(0.1, 0.1, 0.5, n / 10) for n in (3, 5, 7)]
    write_records(project.train, [*(record(boxes=p) for p in permutations(boxes)), OTHER_CLASSES])
    assert findings() == []


def test_an_image_repeated_with_other_classes_is_relabelled(project, findings):
    square = record({ex.CLASS_TEXT: [b"square"], ex.CLASS_ID: [2]})
    write_records(project.train, [record(), *[square] * 4, OTHER_CLASSES])
    assert_one(findings(), "warning", "4 of the 6 records repeat an earlier image")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (None, "max_total_detections is 20 and max_detections_per_class is 20"),
        ("center_net { ... feature_extractor { type: 'hourglass_10' } object_center_params { max_box_predictions: 10 } }", "max_box_predictions is 10"),
    ],
)  # fmt: skip
def test_fewer_detections_than_objects(project, findings, model, words):
    if model:
        project.with_model(model)
    write_records(project.val, [record(boxes=[BOX] * 21)])
    assert_one(findings(), "warning", words)


@pytest.mark.parametrize(
    ("mask_type", "features", "severity", "words"),
    [
        ("PNG", {ex.MASK: [MASK] * 2}, None, ""),
        ("PNG", {}, "error", "masks are missing"),
        ("PNG", {ex.MASK: [MASK]}, "error", "1 values for 2 boxes"),
        ("PNG", {ex.MASK: [bytes(48 * 64)] * 2}, "error", "not PNG"),
        ("PNG", {ex.MASK: [MASK, image_bytes("PNG", (24, 32))]}, "error", "24x32 in an image of 48x64"),
        ("PNG", {ex.MASK: [image_bytes("PNG", (64, 48))] * 2}, "error", "64x48 in an image"),
        ("PNG", {ex.MASK: [image_bytes("PNG", (24, 32))] * 2}, "warning", "resizes the masks"),
        ("PNG", {ex.MASK: [blank_png()] * 2}, "error", "blank"),
        ("PNG", {ex.MASK: [1.0] * 6144}, "error", "mask_type: NUMERICAL_MASKS"),
        ("NUMERICAL", {ex.MASK: [MASK] * 2}, "error", "mask_type: PNG_MASKS"),
        ("NUMERICAL", {ex.MASK: [1.0] * 6144, ex.HEIGHT: [48], ex.WIDTH: [64]}, None, ""),
        ("NUMERICAL", {ex.MASK: [1.0] * 6144}, "error", "image/height"),
        ("NUMERICAL", {ex.MASK: [1.0] * 6145}, "error", "6145 values"),
        ("NUMERICAL", {ex.MASK: [1.0] * 6145}, "error", "a float for each pixel"),
        ("NUMERICAL", {}, "error", "mask_type: PNG_MASKS"),
    ],
)  # fmt: skip
def test_masks(project, findings, mask_type, features, severity, words):
    loads = f"load_instance_masks: true mask_type: {mask_type}_MASKS"
    project.edit("eval_input_reader {", f"eval_input_reader {{ {loads}")
    write_records(project.val, [record(features, [BOX] * 2), record(boxes=[])])
    assert_one(findings(), severity, words)


def test_masks_of_another_scale_cannot_be_cropped(project, findings):
    project.edit(
        "train_input_reader {",
        "train_input_reader { load_instance_masks: true mask_type: PNG_MASKS",
    )
    project.edit("random_horizontal_flip", "random_crop_image")
    write_records(project.train, [record({ex.MASK: [image_bytes("PNG", (24, 32))]})])
    assert_one(findings(), "error", "not of the image's size")


@pytest.mark.parametrize(
    ("features", "severity", "words"),
    [
        ({X: [0.1, 0.2], Y: [0.1, 0.2]}, None, ""),
        ({X: [0.1, 300.0], Y: [0.1, -1.0], VISIBILITY: [2, 0]}, None, ""),
        ({}, "error", "has none"),
        ({X: [0.1] * 3, Y: [0.1] * 3}, "error", "3 for each box"),
        ({X: [0.1] * 2, Y: [0.1] * 2, VISIBILITY: [2]}, "error", "visibility` has 1"),
        ({X: [0.1] * 2, Y: [0.1] * 2, VISIBILITY: [2.0] * 2}, "error", "int64_list"),
        ({X: [0.1, 30.0], Y: [0.1, 20.0]}, "error", "pixels"),
        ({X: [0.1, 1.3], Y: [0.1, 0.2]}, "warning", "outside"),
        ({X: [0.1] * 2, Y: [0.1] * 2, VISIBILITY: [0, 0]}, "error", "none of the 2 keypoints"),
    ],
)
def test_keypoints(project, findings, features, severity, words):
    project.edit("eval_input_reader {", "eval_input_reader { num_keypoints: 2")
    write_records(project.val, [record(features), record(boxes=[])])
    assert_one(findings(), severity, words)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("eval_config {", "eval_config { use_moving_averages: true", "keeps none"),
        ("eval_config {", "eval_config { batch_size: 16", "only 12 images"),
        ("coco_detection", "pascal_voc_instance_segmentation", "predicts none"),
    ],
)  # fmt: skip
def test_an_evaluation_error_does_not_stop_a_search(project, library, trainer, old, new, words):
    project.edit(old, new)
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert_one(inspection.findings, words and "error", words)
    assert_one(preflight.findings_for_training(inspection, trainer), words and "warning", words)


def test_a_mask_model_needs_readers_that_load_masks(project, findings):
    project.with_model(MASK_RCNN)
    project.edit("coco_detection", "coco_mask")
    training, evaluation = (finding.message for finding in findings())
    assert "train_input_reader loads none" in training
    assert "eval_input_reader loads none" in evaluation


@pytest.mark.parametrize(
    ("name", "loaded", "words"),
    [
        ("disc", (2, 2), None),
        ("person", (2, 2), "'person' is not in"),
        ("square", (2, 2), "'square' has no keypoints"),
        ("disc", (1, 1), "ids up to 1"),
        ("disc", (2, 0), "eval_input_reader loads 0"),
    ],
)
def test_a_keypoint_task_must_match_its_label_map(project, findings, name, loaded, words):
    points = "keypoints { id: 0 label: 'a' } keypoints { id: 1 label: 'b' }"
    project.label_map.write_text(
        f"item {{ id: 1 name: 'disc' {points} }} item {{ id: 2 name: 'square' }}"
    )
    task = f"keypoint_estimation_task {{ keypoint_class_name: '{name}' }}"
    project.with_model(f"center_net {{ ... feature_extractor {{ type: 'hourglass_10' }} {task} }}")
    project.edit("data_augmentation_options { random_horizontal_flip {} }", "")
    for reader, path, count in zip(
        ("train", "eval"), (project.train, project.val), loaded, strict=True
    ):
        project.edit(
            f"{reader}_input_reader {{", f"{reader}_input_reader {{ num_keypoints: {count}"
        )
        write_records(path, [record({X: [0.1] * count, Y: [0.1] * count})])
    found = [f for f in findings(label_map=str(project.label_map)) if f.severity == "error"]
    assert_one(found, words and "error", words)
