"""Tests paths from other machines, and patterns as TensorFlow reads them."""

import json
import re
import subprocess

import pytest

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.pipeline import paths
from autotune.prepare import preflight
from autotune.prepare.check import check
from autotune.prepare.preflight import Source
from tests.support.inputs import record, write_checkpoint, write_records

TRAIN = 'input_path: "demo_train.record"'
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(60)


def checked(project, **overrides):
    return check(Source(project.config, overrides=Overrides(**overrides)), Progress())


def move(file, relative):
    (target := file.parent / relative).parent.mkdir(parents=True, exist_ok=True)
    return file.rename(target)


@pytest.mark.parametrize(
    "written",
    [
        "/content/gdrive/My Drive/fish/data/tf/train.rec",
        "/kaggle/input/fish/data/tf/train.r*",
        "C:/Users/Ana/Desktop/data/tf/train.rec",
        r"C:\\Users\\Jos\303\251\\Data\\TF\\Train.rec",
        r"Tensorflow\\workspace\\data\\tf\\train.rec",
        r"E:\fish\data\tf\train.rec",
        "PATH_TO_BE_CONFIGURED/data/tf/train.rec",
    ],
)
def test_a_moved_file_is_named_and_its_records_are_checked(project, written):
    moved = move(project.train, "data/tf/train.rec")
    write_records(moved, [record(), record(boxes=[(0.5, 0, 0.1, 1)])])
    write_records(project.folder / "train.rec", [record()])  # matches only a shorter tail
    project.edit("demo_train.record", written)
    path, inverted = checked(project).findings
    assert (path.severity, path.line) == ("error", project.line_of(written))
    assert f'Did you mean "{moved.parent}/train.r' in path.message
    assert ("is a tab" in path.message) == written.startswith("E:")
    assert (inverted.file, inverted.record) == (str(moved), 1)


def test_a_moved_label_map_and_checkpoint_are_checked(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "zoo/checkpoint").mkdir(parents=True)
    write_checkpoint(tmp_path / "zoo/checkpoint/ckpt-0")
    project.edit("demo_label_map", "/home/ubuntu/job/demo_label_map")
    project.edit("num_classes: 3", "num_classes: 7")
    project.edit("batch_size: 8", "fine_tune_checkpoint: '/content/zoo/checkpoint/ckpt-0'")
    messages = "\n".join(finding.message for finding in checked(project).findings)
    assert 'Did you mean "zoo/checkpoint/ckpt-0"?' in messages
    assert "fine_tune_checkpoint_version: V2" in messages and "num_classes is 7" in messages


def test_only_check_reads_a_guessed_file(project, library):
    project.edit("demo_val", "/content/demo_val")
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert [reader.for_evaluation for reader in inspection.readers] == [False]
    assert str(project.val) in inspection.validation_problems[0].message


def test_a_bare_wildcard_is_not_taken_for_a_moved_file(project):
    project.edit("demo_train.record", "/mnt/shards/*.record")
    (finding,) = checked(project).findings
    assert "Did you mean" not in finding.message


@pytest.mark.parametrize(
    "template", [r"D:\\sets\\birds\\shard-{}.rec", "/mnt/gone/day{}/images.tfrecord", "gone/{}.rec"]
)
def test_shards_in_one_missing_folder_are_one_finding(project, template):
    listed = ", ".join(f'"{template.format(number)}"' for number in range(12))
    project.edit(TRAIN, f"input_path: [{listed}]")
    (finding,) = checked(project).findings
    assert "11 more paths" in finding.message


def test_moved_shards_are_one_finding_and_are_all_read(project):
    for number in range(3):
        (project.folder / f"part{number}").write_bytes(project.train.read_bytes())
    project.edit(TRAIN, " ".join(f'input_path: "/content/part{n}"' for n in range(3)))
    result = checked(project)
    assert (len(result.findings), result.data[0].records) == (1, 36)


@pytest.mark.parametrize("name", ["._demo_train.record", ".~lock.demo_train.record"])
def test_a_hidden_file_that_a_pattern_matches_is_named(project, library, trainer, name):
    (project.folder / name).write_bytes(APPLE_DOUBLE)
    project.edit("demo_train.record", "*train.record")
    (finding,) = checked(project).findings
    assert (finding.severity, finding.file) == ("error", str(project.folder / name))
    with_no_time = inspect(project.config, library, Overrides(), Progress(), max_scan_seconds=0)
    with pytest.raises(InputError, match=re.escape(name) + ".*hidden file"):
        preflight.findings_for_training(with_no_time, trainer)


def test_a_folder_that_a_pattern_matches_is_named(project):
    (move(project.train, "shards/a").parent / ".ipynb_checkpoints").mkdir()
    project.edit("demo_train.record", "shards/*")
    (finding,) = checked(project).findings
    assert finding.severity == "error" and ".ipynb_checkpoints" in finding.message


@pytest.mark.parametrize(
    ("file", "written", "portable"),
    [
        ("t-00000-of-00001", "t@1", "t-?????-of-00001"),
        ("set [1]/t", "set [1]/t", "set [[]1]/t"),
    ],
)
def test_kept_paths_are_patterns_that_tensorflow_reads(project, library, file, written, portable):
    move(project.train, file)
    project.edit("demo_train.record", written)
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert inspection.config.text == project.config.read_text().replace(written, portable)
    (finding,) = inspection.findings
    assert finding.severity == "warning" and f'write "{portable}"' in finding.message
    assert checked(project, train_records=(written,)).findings == ()


@pytest.mark.trainer
@pytest.mark.slow
def test_patterns_match_what_tensorflow_matches(trainer, tmp_path):
    for name in ("a.rec", "b.rec", "._a.rec", "[x].rec", ".hidden/c.rec", "sub/d.rec"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    forms = (
        "*",
        "*.rec",
        "?_a.rec",
        "[^a].rec",
        "[!a].rec",
        r"\[x\].rec",
        "[[]x].rec",
        "**/*",
        "a@1",
    )
    patterns = [f"{tmp_path}/{form}" for form in forms]
    code = "import json, sys, tensorflow as tf; print(json.dumps([sorted(tf.io.gfile.glob(p)) for p in sys.argv[1:]]))"
    output = subprocess.check_output([trainer.launch.python, "-c", code, *patterns])
    assert json.loads(output) == [paths.matches(pattern) for pattern in patterns]


@pytest.mark.parametrize(("reader", "option"), [("train", "train"), ("val", "eval")])
def test_sampling_weights_stay_one_for_each_input_path(project, library, reader, option):
    file = project.folder / f"demo_{reader}.record"
    for name in ("a0", "a1", "b"):
        (project.folder / name).write_bytes(file.read_bytes())
    project.edit(f'"{file.name}"', '["a*", "b"]')
    block = f"{option}_input_reader {{"
    project.edit(block, f"{block} sample_from_datasets_weights: [0.7, 0.3]")

    def counts(**overrides):
        inspection = inspect(project.config, library, Overrides(**overrides), Progress())
        assert not [finding for finding in inspection.findings if paths.WEIGHTS in finding.message]
        config = preflight.runnable(inspection, project.folder)
        settings = config.get(paths.reader_paths(config)[option == "eval"])
        return len(settings.tf_record_input_reader.input_path), len(
            getattr(settings, paths.WEIGHTS)
        )

    assert counts() == (2, 2)
    assert counts(**{f"{option}_records": ("b", "a0")}) == (2, 2)
    assert counts(**{f"{option}_records": ("a*",)}) == (1, 0)
    project.edit("[0.7, 0.3]", "[0.5, 0.3, 0.2]")
    assert "3 values for 2 input_paths" in checked(project).findings[0].message


def test_records_with_a_weight_of_zero_are_not_read(project):
    project.edit('"demo_val.record"', '["absent", "demo_train.record", "demo_val.record"]')
    project.edit("eval_input_reader {", f"eval_input_reader {{ {paths.WEIGHTS}: [0, 0, 1]")
    result = checked(project)
    assert (result.findings, result.data[1].files) == ((), 1)


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (["train.record"], 'Did you mean "data/train.record"?'),
        (["test.record", "train.record"], 'It holds 2 record files, from "test.record" to'),
        ([f"train.record-0000{n}-of-00003" for n in range(3)], "It holds 3 record files"),
    ],
)
def test_one_of_the_record_files_in_a_folder_is_suggested_only_if_it_is_alone(
    project, names, advice
):
    (project.folder / "data").mkdir()
    for name in names:
        write_records(project.folder / "data" / name, [record()])
    project.edit("demo_train.record", "data")
    (finding,) = checked(project).findings
    assert advice in finding.message


def test_records_that_the_config_already_reads_are_not_suggested(project):
    move(project.train, "dataset_train.record")
    project.edit("demo_train", "dataset_train")
    project.edit("demo_val", "dataset_test")
    (finding,) = checked(project).findings
    assert finding.message.endswith("Fix the path, or pass --eval-records")
