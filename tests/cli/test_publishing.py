"""`autotune nightly`, from photos to a published model, around a fake worker."""

import re
import shlex

import pytest

from tests.importer.conftest import model as model
from tests.importer.exports import some_photos, write_each

pytestmark = pytest.mark.slow


@pytest.fixture
def night(autotune, model, tmp_path):
    write_each(some_photos(8), tmp_path / "photos/train")
    write_each(some_photos(2, start=8), tmp_path / "photos/val")
    command = "nightly", "photos", "--out", "project", "--model", model
    return lambda *more, **options: autotune(*command, *more, **options)[:2]


def test_a_model_is_replaced_only_by_one_that_is_no_worse_on_images_that_neither_saw(
    night, tmp_path
):
    published = tmp_path / "project/published"
    code, first = night("--budget", "40s")
    assert (code, first["outcome"], first["previous_ap"]) == (0, "published", None)
    assert {"model.tflite", "model.json", "labels.txt", "detect.py"} <= {
        p.name for p in published.iterdir()
    }

    # One photo is new, and one that the first model was trained on moves to the validation set.
    write_each(some_photos(1, start=10), tmp_path / "photos/val")
    for path in (tmp_path / "photos/train").glob("img.0.*"):
        path.rename(tmp_path / "photos/val" / path.name)
    (published / "detect.py").write_text("# mine")
    code, second = night("--budget", "40s", "--quantize", "float16")
    assert (code, second["ap"], second["images"]) == (0, second["previous_ap"], 3)
    assert [path.name for path in published.glob("*.tflite")] == ["model-float16.tflite"]
    assert (published / "detect.py").read_text() == "# mine"

    before = {path: path.read_bytes() for path in published.glob("*.*")}
    code, third = night("--budget", "40s", "--quantize", "int8")  # which misses half of the objects
    assert (code, third["outcome"]) == (4, "refused") and third["ap"] < third["previous_ap"]
    assert {path: path.read_bytes() for path in published.glob("*.*")} == before


def test_a_format_that_cannot_be_exported_is_refused_before_the_search(
    night, autotune, model, tmp_path
):
    code, ended = night("--format", "saved-model", "--quantize", "int8")
    assert code == 2 and "--quantize is for TFLite" in str(ended["error"])
    assert not (tmp_path / "project").exists()

    config = tmp_path / "project/pipeline.config"
    assert autotune("init", "photos", "--out", "project", "--model", model)[0] == 0
    resizer = "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension: 128 }"
    config.write_text(re.sub(r"fixed_shape_resizer\s*{[^}]*}", resizer, config.read_text()))
    code, ended = night()
    assert code == 2 and "TFLite needs a fixed_shape_resizer" in str(ended["error"])
    assert not (tmp_path / "project/results").exists()


def test_an_unconfirmed_night_has_its_own_exit_code_and_says_how_to_resume(
    night, autotune, tmp_path
):
    code, ended = night("--budget", "25s", worker={"hang": "confirm"})
    assert (code, ended["outcome"]) == (3, "unconfirmed")
    assert not (tmp_path / "project/published").exists()
    _, *words = shlex.split(ended["verdict"].split("`")[-2])
    assert autotune(*words)[1]["status"] == "confirmed"
