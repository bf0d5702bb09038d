"""Tests the trial build. One test holds many cases, because a worker is slow to start."""

import os
import re
import subprocess
import sys
import urllib.request

import pytest

from autotune.check import build_rules
from autotune.check.build_rules import Refusal
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.finding import errors
from autotune.core.progress import Progress
from autotune.prepare.preflight import runnable
from autotune.worker import offline
from tests.support.inputs import DEMO_TEXT, write_checkpoint

ENVIRONMENT = dict(os.environ)  # with the cache that holds the built-in trainer
FLIP = "random_horizontal_flip {} }"
# Each case has an edit, a word on the line that must be blamed, and words of the finding.
REFUSED = [
    ("matched_threshold: 0.5 un", "matched_threshold: 0.3 un", "matcher", "unmatched_threshold is 0.4 and matched_threshold is 0.3"),
    ("iou_threshold: 0.5", "iou_threshold: 50", "iou_threshold", "iou_threshold is 50"),
    ("      max_detections_per_class: 20\n", "", "max_total", "is 100 by default"),
    ("box_coder { faster_rcnn_box_coder {} }", "box_coder {}", "box_coder", "Fix `box_coder`"),
    ("        num_layers: 3", "        num_layers: 5", "num_layers: 5", "to the 3 feature maps"),
    (FLIP, FLIP + "\ndata_augmentation_options { random_crop_image { min_area: 2 max_area: 3 } }", "min_area", "area range"),
    ("decay: 0\n", "decay: 0 momentum_optimizer_value: 9\n", "optimizer", "momentum"),
    ('"coco_detection_metrics"', '"coco_metrics"', "metrics_set", "Did you mean"),
    ("eval_config {", "eval_config { include_metrics_per_category: true", "eval_config", "Remove include_metrics"),
]  # fmt: skip


@pytest.mark.trainer
@pytest.mark.slow
def test_each_build_error_has_its_line_and_fix(project, built):
    sound = project.config.read_text()
    for old, new, line, words in REFUSED:
        project.config.write_text(sound)
        project.edit(old, new)
        (finding,) = errors(built(project.config).findings)
        assert words.lower() in finding.message.lower(), finding
        assert line in project.config.read_text().splitlines()[finding.line - 1], finding


@pytest.mark.trainer
@pytest.mark.slow
def test_a_real_checkpoint_is_restored_into_the_model(project, built):
    project.config.write_text((whole := project.config.read_text()).partition("eval_config")[0])
    folder = str(project.folder / "model")
    command = ["train", project.config, "--model-dir", folder, "--steps", "2", "--cpu"]
    subprocess.run([sys.executable, "-m", "autotune", *command], env=ENVIRONMENT, check=True)
    project.config.write_text(whole)
    checked = built(project.config, checkpoint=folder)
    assert (checked.findings, checked.built) == ((), True)

    project.edit("depth_multiplier: 0.25", "depth_multiplier: 0.5")
    (finding,) = built(project.config, checkpoint=folder).findings
    assert re.search(r"does not fit this model.*shape", finding.message)


def test_nothing_that_downloads_weights_is_built(project, library):
    project.with_model("center_net { ... feature_extractor { type: 'mobilenet_v2_fpn' } }")
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert not build_rules.plan_of(inspection).with_model


def test_a_folder_whose_name_is_not_utf8_is_checked_and_not_written_into_a_config(project, library):
    write_checkpoint(project.folder / "model")
    project.edit("batch_size: 8", "fine_tune_checkpoint: 'model' fine_tune_checkpoint_version: V2")
    folder = project.folder.rename(project.folder.with_name(os.fsdecode(b"caf\xe9")))
    inspection = inspect(folder / project.config.name, library, Overrides(), Progress())
    plan = build_rules.plan_of(inspection)
    assert 'fine_tune_checkpoint: "/tmp/ckpt"' in plan.config_text("/tmp/")
    assert plan.checkpoint_files["ckpt.index"] == folder / "model.index"
    with pytest.raises(InputError, match=r"`caf\\xe9` is not UTF-8"):
        runnable(inspection, folder)


def test_a_download_is_stopped(tmp_path):
    (tmp_path / "weights").write_text("")
    with offline.no_downloads(), pytest.raises(offline.WouldDownload):
        urllib.request.urlretrieve((tmp_path / "weights").as_uri(), tmp_path / "copy")


def test_a_module_that_the_trainer_lacks_is_only_a_warning(parse):
    refusal = Refusal(("model",), "ModuleNotFoundError", "No module named 'nets'")
    finding = build_rules.finding(parse(DEMO_TEXT), refusal)
    assert finding.severity == "warning" and "--python" in finding.message


def test_a_plan_holds_only_what_a_build_depends_on(project, library):
    def plan():
        made = build_rules.plan_of(inspect(project.config, library, Overrides(), Progress()))
        return made.config_text(), made.files

    before = plan()
    project.edit("batch_size: 8", "batch_size: 4 # smaller")
    project.edit("learning_rate_base: 0.004", "learning_rate_base: 0.01")
    project.edit("_steps: 3000", "_steps: 5000")
    project.edit("demo_train.record", str(project.train.rename(project.folder / "moved")))
    assert plan() == before
    project.edit("height: 128", "height: 160")
    assert plan() != before
