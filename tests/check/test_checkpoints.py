"""Tests reading checkpoints, and comparing them with the config."""

import gzip
import shutil

import cramjam
import pytest

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.data import checkpoint
from tests.support.inputs import OBJECT_GRAPH, write_checkpoint

SSD = [OBJECT_GRAPH, b"model/_feature_extractor/x", b"model/_box_predictor/x"]
CENTERNET = [OBJECT_GRAPH, b"model/_feature_extractor/x", b"model/_prediction_head_dict/x"]
V2 = "fine_tune_checkpoint_version: V2"
FPNLITE = "ssd_mobilenet_v2_fpnlite_320x320_coco17_tpu-8"
LFS = b"version https://git-lfs.github.com/spec/v1\n"


def name_checkpoint(project, setting):
    project.edit("  batch_size: 8", f"fine_tune_checkpoint: {setting} batch_size: 8")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        (f"'ckpt-3' {V2}", None),
        (f"'zoo/detector' {V2} fine_tune_checkpoint_type: 'full'", None),
        (f"'zoo/detector' {V2} from_detection_checkpoint: true", None),
        ("'ckpt-3'", V2),
        (f"'ckpt-3.index' {V2}", 'prefix that they share: "ckpt-3"'),
        ("'ckpt-3.data-00000-of-00001'", 'prefix that they share: "ckpt-3"'),
        ("'nowhere/ckpt-0'", "cannot be found"),
        ("'zoo/ckpt-0'", "zoo/detector"),
        ("'zoo'", "zoo/detector"),
        ("'old'", "not a TF2 checkpoint"),
        (f"'step-0' {V2}", "holds no weights"),
        (f"'zoo/detector' {V2}", 'fine_tune_checkpoint_type: "detection"'),
        (f"'zoo/detector' {V2} fine_tune_checkpoint_type: 'Detection'", '_type: "detection"'),
        (f"'ckpt-3' {V2} fine_tune_checkpoint_type: 'detection'", '_type: "classification"'),
        (f"'centernet' {V2} fine_tune_checkpoint_type: 'detection'", "is of a CenterNet"),
    ],
)
def test_a_checkpoint_must_suit_the_config(project, findings, setting, words):
    (project.folder / "zoo").mkdir()
    write_checkpoint(project.folder / "ckpt-3")
    write_checkpoint(project.folder / "old", [b"MobilenetV1/Conv2d_0/weights"])
    write_checkpoint(project.folder / "zoo/detector", SSD)
    write_checkpoint(project.folder / "centernet", CENTERNET)
    write_checkpoint(project.folder / "step-0", [OBJECT_GRAPH])
    name_checkpoint(project, setting)
    assert [(finding.severity, words in finding.message) for finding in findings()] == (
        [("error", True)] if words else []
    )


@pytest.mark.parametrize(
    ("suffix", "damage", "words"),
    [
        ("data-00000-of-00001", None, "no ckpt.data-00000-of-00001"),
        ("data-00000-of-00001", lambda data: data[:-1], "cut off, at 47 of 48 bytes"),
        ("data-00000-of-00001", lambda data: LFS, "git lfs pull"),
        ("data-00000-of-00001", lambda data: b"<!DOCTYPE html>", "web page"),
        ("index", lambda data: data[:-1], "cut off or corrupt"),
        ("index", lambda data: data.replace(b"kernel", b"kennel"), "cut off or corrupt"),
        ("index", lambda data: LFS, "git lfs pull"),
    ],
)
def test_a_damaged_checkpoint(project, findings, suffix, damage, words):
    write_checkpoint(project.folder / "ckpt")
    file = project.folder / f"ckpt.{suffix}"
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    name_checkpoint(project, f"'ckpt' {V2}")
    (finding,) = findings()
    assert finding.severity == "error" and words in finding.message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(b"model", mtime=0), "Unpack it"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"PK\x03\x04" + bytes(26) + b"archive/data.pkl", "PyTorch"),
        (b"\x1c\0\0\0TFL3", "TFLite"),
        (b"\x08\x01\x12graph", "not a TensorFlow checkpoint"),
    ],
)
def test_another_kind_of_model_file(project, findings, content, words):
    (project.folder / "model").write_bytes(content)
    (finding,) = findings(checkpoint="model")
    assert finding.severity == "error" and words in finding.message


@pytest.mark.parametrize("given", ["zoo/checkpoint/ckpt-0", "zoo/checkpoint/ckpt-0.index", "zoo"])
@pytest.mark.parametrize(
    ("model", "names", "written", "wanted"),
    [
        (None, SSD, "classification", "detection"),
        (None, SSD, "full", "full"),
        (None, [OBJECT_GRAPH, b"feature_extractor/x"], "detection", "classification"),
        ("center_net { ... feature_extractor { type: 'hourglass_10' } }", CENTERNET, "fine_tune", "detection"),
        ("center_net { ... feature_extractor { type: 'hourglass_10' } }", CENTERNET, "", "detection"),
    ],
)  # fmt: skip
def test_the_checkpoint_option_sets_version_and_type(
    project, library, given, model, names, written, wanted
):
    (project.folder / "zoo/checkpoint").mkdir(parents=True)
    write_checkpoint(project.folder / "zoo/checkpoint/ckpt-0", names, cramjam.snappy.compress_raw)
    if model:
        project.with_model(model)
    name_checkpoint(project, f"'x' fine_tune_checkpoint_type: '{written}'")
    inspection = inspect(project.config, library, Overrides(checkpoint=given), Progress())
    settings = inspection.config.message.train_config
    assert (inspection.findings, settings.fine_tune_checkpoint_type) == ([], wanted)
    assert V2 in inspection.config.text


def test_tf1s_type_follows_its_names(project, library):
    project.edit("ssd_mobilenet_v1_keras", "ssd_mobilenet_v1")
    name_checkpoint(project, "'x' from_detection_checkpoint: true")
    write_checkpoint(project.folder / "net", [b"MobilenetV1/Conv2d_0/weights"])
    config = inspect(project.config, library, Overrides(checkpoint="net"), Progress()).config
    assert config.message.train_config.fine_tune_checkpoint_type == "classification"
    assert V2 not in config.text


@pytest.mark.parametrize(
    ("model", "family", "variables"),
    [(FPNLITE, "ssd", 386), ("efficientdet*", "ssd", 877), ("mask_rcnn*", "faster_rcnn", 916)],
)
def test_the_zoos_compressed_indexes(shared, model, family, variables):
    (folder,) = (shared / "zoo/downloads").glob(model)
    saved = checkpoint.read_checkpoint(f"{folder}/checkpoint/ckpt-0")
    assert (saved.object_based, saved.type, saved.family) == (True, "detection", family)
    assert (len(saved.shapes), saved.has_data) == (variables, False)


def test_a_zoo_download_needs_nothing_but_the_options(shared, project, library, tmp_path):
    download = shutil.copytree(shared / "zoo/downloads" / FPNLITE, tmp_path / "zoo")
    prefix = download / "checkpoint/ckpt-0"
    prefix.parent.chmod(0o755)
    saved = checkpoint.read_checkpoint(str(prefix))
    assert (3, 3, 3, 32) in saved.shapes.values()
    for file, size in saved.data_bytes.items():
        file.write_bytes(bytes(size))
    given = (str(project.train),), (str(project.val),), str(project.label_map), str(prefix)
    inspection = inspect(download / "pipeline.config", library, Overrides(*given), Progress())
    assert not [finding for finding in inspection.findings if finding.severity == "error"]
    assert 'fine_tune_checkpoint_type: "detection"' in inspection.config.text


def test_the_hidden_files_that_macos_adds_are_not_checkpoints(tmp_path):
    write_checkpoint(tmp_path / "ckpt-0")
    (tmp_path / "._ckpt-0.index").write_bytes(b"\0\5\x16\7")
    assert checkpoint.latest_in(tmp_path) == str(tmp_path / "ckpt-0")


def test_the_latest_checkpoint_is_the_last_whole_one(tmp_path):
    for number in (9, 10):
        write_checkpoint(tmp_path / f"ckpt-{number}")
    assert checkpoint.latest_in(tmp_path) == str(tmp_path / "ckpt-10")
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "ckpt-9"\n')
    assert checkpoint.latest_in(tmp_path) == str(tmp_path / "ckpt-9")


@pytest.mark.parametrize(
    "trace",
    [
        "# fine_tune_checkpoint : 'zoo/ckpt-0'\n",
        "fine_tune_checkpoint: ''",
        f"{V2} fine_tune_checkpoint_type: 'detection'",
    ],
)
def test_a_fine_tuning_config_without_a_checkpoint_is_a_warning(project, findings, trace):
    project.edit("  batch_size: 8", f"{trace} batch_size: 8")
    (finding,) = findings()
    assert finding.severity == "warning" and "from scratch" in finding.message
    assert findings(checkpoint="") == []
