"""Tests the warning about flips and rotations that change an object's class."""

import pytest

from autotune.check.inspection import findings_after_edit, inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.data import example as ex
from autotune.pipeline import family
from tests.support.inputs import image_bytes, record, write_records

HORIZONTAL, VERTICAL = "random_horizontal_flip {}", "random_vertical_flip {}"


def name_classes(project, names):
    items = (f"item {{ id: {n} name: '{name}' }}" for n, name in enumerate(names.split(","), 1))
    project.label_map.write_text("\n".join(items), "utf-8")
    labels = {ex.CLASS_TEXT: [], ex.CLASS_ID: [1, 2, 3]}
    for path, kind in ((project.train, "JPEG"), (project.val, "PNG")):
        write_records(path, [record(labels, [(0.1, 0.2, 0.5, 0.6)] * 3, image_bytes(kind))])


@pytest.mark.parametrize(
    ("names", "augmentation", "warned"),
    [
        ("LeftHand,RightHand,face", HORIZONTAL, True),
        ("stop,turnright,turnleft", HORIZONTAL, True),
        ("Kidney (L),Kidney (R),liver", HORIZONTAL, True),
        ("valve-cw,valve-ccw,pipe", VERTICAL, True),
        ("thumbs up,Thumbs-Down,fist", VERTICAL, True),
        ("north,south,east", "random_rotation90 {}", True),
        ("thumbs up,thumbs down,fist", HORIZONTAL, False),
        ("left,right,cone", VERTICAL, False),
        ("left,right,cone", "random_horizontal_flip { probability: 0 }", False),
        ("bright light,leftovers,right whale", HORIZONTAL, False),
        ("letter_K,letter_L,letter_R", HORIZONTAL, False),
        ("lock,rock,paper", HORIZONTAL, False),
        ("no-mask,nomask,face", HORIZONTAL, False),
    ],
)
def test_a_flip_that_swaps_two_classes_is_a_warning(project, findings, names, augmentation, warned):
    name_classes(project, names)
    project.edit(HORIZONTAL, augmentation)
    expected = ("warning", project.line_of(augmentation), augmentation.split()[0])
    assert [(f.severity, f.line, f.message.split()[0]) for f in findings()] == [expected] * warned


def test_the_warning_goes_when_a_search_drops_the_flip(project, library):
    name_classes(project, "left,right,cone")
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert findings_after_edit(inspection.findings, inspection, inspection.config)
    edited = inspection.config.remove((*family.AUGMENTATIONS, 0))
    assert findings_after_edit(inspection.findings, inspection, edited) == []
