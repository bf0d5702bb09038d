"""Tests the checks on a config's settings and paths."""

from dataclasses import replace

import pytest

from autotune.check.inspected import Library, RemoteCopy
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides, with_eval_records
from autotune.core.errors import InputError
from autotune.core.progress import Progress
from autotune.pipeline import paths
from autotune.runtime.outcomes import explosion_factor
from tests.support.inputs import record, write_records

TRAIN = '"demo_train.record"'
IN_TRAIN_CONFIG = "  batch_size: 8"


def test_a_valid_project_has_no_finding(findings):
    assert findings(notes=True) == []


@pytest.mark.parametrize(
    ("old", "new", "severity", "words"),
    [
        ("decay: 0\n", "decay: 0.9\n", "warning", "901 times smaller"),
        ("      decay: 0\n", "", "warning", "its default"),
        ("warmup_steps: 100", "warmup_steps: 3000", "warning", "inside its warm-up"),
        ("total_steps: 3000", "total_steps: 500", "warning", "last 2500 of 3000"),
        ("total_steps: 3000", "total_steps: 50", "error", "below warmup_steps"),
        (
            "warmup_learning_rate: 0.0004",
            "warmup_learning_rate: 0.4",
            "error",
            "above learning_rate_base",
        ),
        ("learning_rate_base: 0.004", "learning_rate_base: nan", "error", "positive"),
        ("epsilon: 1.0", "epsilon: 0", "error", "epsilon"),
        ("num_steps: 3000", "num_steps: 2900", "warning", "last 900 steps would be lost"),
        ("num_steps: 3000", "", "warning", "not set"),
        ("batch_size: 8", "batch_size: 0", "error", "at least 1"),
        ("batch_size: 8", "batch_size: 1", "warning", "batch norm"),
        ("batch_size: 8", "batch_size: 2 batch_size: 8", "warning", "set again"),
        (
            "batch_size: 8",
            "batch_size: 8 freeze_variables: '.*'",
            "warning",
            "ignores freeze_variables",
        ),
        (
            "batch_size: 8",
            "batch_size: 8 max_number_of_boxes: 500",
            "warning",
            "train_input_reader counts",
        ),
        (
            "batch_size: 8",
            "batch_size: 8 load_all_detection_checkpoint_vars: true",
            "error",
            "refuses",
        ),
        (
            "random_horizontal_flip {}",
            "random_horizontal_flip {} ssd_random_crop {}",
            "warning",
            "its own data_augmentation_options",
        ),
        ("random_horizontal_flip {}", "", "error", "empty"),
        (
            "ssd_mobilenet_v1_keras",
            "ssd_mobilnet_v1_keras",
            "error",
            "Did you mean `ssd_mobilenet_v1_keras`",
        ),
        (
            "fixed_shape_resizer { height: 128 width: 128 }",
            "keep_aspect_ratio_resizer {}",
            "warning",
            "pad_to_max_dimension",
        ),
        ("num_classes: 3", "num_classes: 90", "warning", "num_classes: 3"),
        (
            "demo_val.record",
            "demo_train.record",
            "warning",
            "evaluation reads the training records",
        ),
        (TRAIN, '"demo_trian.record"', "error", 'Did you mean "demo_train.record"'),
        (TRAIN, '"PATH_TO_BE_CONFIGURED/a"', "error", "PATH_TO_BE_CONFIGURED"),
        (TRAIN, '"$NOT_SET_ANYWHERE/a"', "error", "not set"),
        (TRAIN, r'"D:\tf\a.record"', "error", "backslash"),
        (TRAIN, '"."', "error", "is a folder"),
    ],
)
def test_what_parses_but_is_wrong(project, findings, old, new, severity, words):
    project.edit(old, new)
    (finding,) = findings()
    assert (finding.severity, finding.file) == (severity, str(project.config))
    assert words in finding.message
    assert finding.line


@pytest.mark.parametrize(("side", "fails"), [(200, True), (300, True), (250, False), (320, False)])
def test_a_feature_pyramid_needs_sides_that_halve_evenly(project, findings, side, fails):
    project.edit("ssd_mobilenet_v1_keras", "ssd_mobilenet_v2_fpn_keras")
    project.edit("height: 128", f"height: {side}")
    assert [finding.severity for finding in findings()] == ["error"] * fails


def test_rmsprop_decay_is_fine_in_tf1(project, findings):
    project.edit("ssd_mobilenet_v1_keras", "ssd_mobilenet_v1")
    project.edit("decay: 0\n", "decay: 0.9\n")
    assert findings() == []


def test_a_copy_of_the_training_records_is_not_a_validation_set(project, findings):
    project.val.write_bytes(project.train.read_bytes())
    assert "training records" in findings()[0].message


@pytest.mark.parametrize(
    "written",
    ["my data/t-?????-of-00002", "my data/t-*", "my data/t@2", "~/t-*", "$DATA/t-*", "${DATA}/t-*"],
)
def test_patterns_shards_spaces_and_variables(project, library, monkeypatch, written):
    data = project.folder / "my data"
    data.mkdir()
    shards = tuple(
        write_records(data / f"t-0000{index}-of-00002", [record()]) for index in range(2)
    )
    monkeypatch.setenv("HOME", str(data))
    monkeypatch.setenv("DATA", str(data))
    project.edit("demo_train.record", written)
    assert inspect(project.config, library, Overrides(), Progress()).train.files == shards


def test_the_working_directory_comes_before_the_configs_folder(project, tmp_path):
    here = write_records(tmp_path / "demo_train.record", [record()])
    folders = (tmp_path, project.folder)
    assert paths.resolve("demo_train.record", paths.Role.RECORDS, folders) == (str(here), (here,))
    assert paths.resolve("demo_val.record", paths.Role.RECORDS, folders)[1] == (project.val,)


def test_brackets_in_a_folders_name_are_not_taken_for_a_pattern(tmp_path):
    (tmp_path / "set [1]").mkdir()
    file = write_records(tmp_path / "set [1]" / "a.record", [record()])
    assert paths.resolve("a.record", paths.Role.RECORDS, (file.parent,)) == (
        f"{tmp_path}/set [[]1]/a.record",
        (file,),
    )


def test_remote_records_are_sampled_and_keep_their_name(project, library, tmp_path):
    sample = write_records(tmp_path / "0", [record(), record(boxes=[(0.5, 0, 0.1, 1)]), record()])
    sample.write_bytes(sample.read_bytes()[:-10])
    remote = Library(
        library.schema,
        library.extractors,
        lambda pattern: [RemoteCopy("gs://b/t-0", sample, whole=False)],
    )
    project.edit("demo_train.record", "gs://b/t-*")
    inspection = inspect(project.config, remote, Overrides(), Progress())
    inverted, sampled = inspection.findings
    assert (inverted.file, inverted.record) == ("gs://b/t-0", 1)
    assert "2 records were checked" in sampled.message
    assert '"gs://b/t-*"' in paths.with_resolved_paths(inspection.config, inspection.inputs).text


def test_overrides_make_a_zoo_config_run(project, library):
    project.edit("demo_", "PATH_TO_BE_CONFIGURED/")
    project.edit("num_classes: 3", "num_classes: 90")
    project.edit(IN_TRAIN_CONFIG, "fine_tune_checkpoint: 'PATH_TO_BE_CONFIGURED' batch_size: 8")
    overrides = Overrides(
        (str(project.train),), (str(project.val),), str(project.label_map), checkpoint=""
    )
    inspection = inspect(project.config, library, overrides, Progress())
    assert inspection.findings == []
    assert inspection.config.message.model.ssd.num_classes == 3


def test_a_remote_label_map_sets_num_classes(project, library):
    project.edit("num_classes: 3", "num_classes: 90")
    remote = replace(library, fetch=lambda path: [RemoteCopy(path, project.label_map, whole=True)])
    inspection = inspect(project.config, remote, Overrides(label_map="gs://b/map"), Progress())
    assert inspection.config.message.model.ssd.num_classes == 3


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("input_type: TF_SEQUENCE_EXAMPLE", 2),
        ("use_keypoint_label_map: true", True),
        ("expand_labels_hierarchy: true", True),
        ("max_number_of_boxes: 500", 500),
        ("max_number_of_boxes: 10", 100),
    ],
)
def test_an_added_evaluation_reader_reads_all_the_labels(parse, setting, expected):
    config = with_eval_records(parse(f"train_input_reader {{ {setting} }}"), ("val.record",))
    assert config.get((*paths.EVAL_READER, setting.partition(":")[0])) == expected


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        ("item { id: 0 name: 'disc' }", "from 1", 1),
        ("", "empty", None),
        ("\nitem { id: 1 name: disc }", "quotes", 2),
    ],
)
def test_label_maps(project, findings, text, words, line):
    project.label_map.write_text(text)
    (finding,) = findings()
    assert (finding.severity, finding.file, finding.line) == ("error", str(project.label_map), line)
    assert words in finding.message


def test_the_files_are_checked_even_if_the_config_has_mistakes(project, findings):
    project.edit("batch_size: 8", "batchsize: 8 fine_tune_checkpoint = 'absent'")
    project.edit('"demo_val.record"', "'demo_val.record\u2019")
    write_records(project.train, [record(boxes=[(0.5, 0, 0.1, 1)])])
    with pytest.raises(InputError) as raised:
        findings()
    expected = ["`batch_size`", "colon", "curly", "checkpoint 'absent' cannot be found", "inverted"]
    for finding, words in zip(raised.value.findings, expected, strict=True):
        assert words in finding.message
    assert raised.value.findings[3].line == project.line_of("absent")


def test_centernets_own_label_map_is_an_input_like_the_others(project, findings):
    task = "keypoint_estimation_task {} keypoint_label_map_path: 'PATH_TO_BE_CONFIGURED'"
    project.with_model(f"center_net {{ ... feature_extractor {{ type: 'hourglass_10' }} {task} }}")
    assert ["num_keypoints" in f.message or "placeholder" in f.message for f in findings()] == [
        True
    ] * 2
    project.edit("train_input_reader {", "train_input_reader { num_keypoints: 2")

    def messages():
        return str([finding.message for finding in findings(label_map=str(project.label_map))])

    assert (
        "List all 2 in keypoint_flip_permutation" in messages() and "placeholder" not in messages()
    )
    project.edit("flip {}", "flip { keypoint_flip_permutation: [1, 0] }")
    assert "keypoint_flip_permutation" not in messages()


def test_a_keypoint_task_without_its_label_map_names_the_missing_field(project, findings):
    task = "keypoint_estimation_task {}"
    project.with_model(f"center_net {{ ... feature_extractor {{ type: 'hourglass_10' }} {task} }}")
    assert any("needs keypoint_label_map_path. Add it" in found.message for found in findings())


def test_frozen_batch_norm_from_scratch_is_a_warning_and_allows_a_high_loss(
    project, findings, parse
):
    assert explosion_factor(parse(project.config.read_text())) == 10
    project.edit("num_classes: 3", "num_classes: 3 freeze_batchnorm: true")
    (finding,) = findings()
    assert finding.severity == "warning" and "no checkpoint" in finding.message
    assert 1.2 * explosion_factor(parse(project.config.read_text())) > 2e8


@pytest.mark.parametrize("num_steps", ["num_steps: 3000", ""])
def test_train_steps_replaces_num_steps_and_leaves_the_schedule(project, findings, num_steps):
    project.edit("num_steps: 3000", num_steps)
    assert findings(train_steps=3000) == []
    project.edit("eval_config {", "eval_config { num_examples: 5")
    ignored, cosine = findings(train_steps=1000)[::-1]
    assert "step 1,000 of a cosine schedule of 3,000" in cosine.message
    assert (cosine.line, ignored.line) == tuple(
        map(project.line_of, ("total_steps", "num_examples"))
    )


def test_unsaved_steps_have_their_own_kind(findings):
    assert [finding.kind for finding in findings(train_steps=2900)] == ["unsaved_steps"]


@pytest.mark.parametrize(("steps", "lost"), [(2950, None), (901, None), (2850, 850), (900, 900)])
def test_tf2_trains_to_a_whole_hundred_steps_which_may_reach_a_checkpoint(findings, steps, lost):
    messages = [f.message for f in findings(train_steps=steps) if f.kind == "unsaved_steps"]
    assert len(messages) == bool(lost)
    assert all(f"the last {lost} steps" in message for message in messages)
