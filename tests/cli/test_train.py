"""Tests `train` with the fake worker. tests/trainer tests it with the real one."""

import hashlib
import json
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import waiting
from tests.support.inputs import OBJECT_GRAPH, record, write_checkpoint, write_records


@pytest.fixture
def train(autotune, project):
    def run(steps, *options, folder="model", **worker):
        arguments = ("--model-dir", folder, "--steps", steps, *options)
        return autotune("train", project.config, *arguments, worker=worker)

    return run


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.read_bytes() for path in files if path.suffix != ".lock"}


def step_of(prefix):
    return int(Path(f"{prefix}.data-00000-of-00001").read_text())


@pytest.mark.parametrize(
    ("worker", "code", "outcome"),
    [
        ({"mib": 400, "start_seconds": 1}, 3, "host_oom"),
        ({"divergence": "the loss was nan at step 1"}, 3, "diverged"),
        ({"evaluation_error": ["RuntimeError", "no luck"]}, 1, "crashed"),
    ],
)
def test_train_names_how_it_failed(train, worker, code, outcome):
    found, document, _ = train(5, "--host-memory", "300MiB", **worker)
    assert (found, document["outcome"], document["ap"]) == (code, outcome, None)
    assert (document["checkpoint"] is None) == (outcome != "crashed")
    assert document["next_command"] is None


def test_a_used_folder_refuses_another_model_and_keeps_every_config(train, project, model):
    first = project.config.read_text()
    assert train(10)[0] == 0
    before = contents(model)

    project.edit("depth_multiplier: 0.25", "depth_multiplier: 0.5")
    code, document, _ = train(20)
    assert code == 2 and "depth_multiplier: 0.25 -> 0.5" in document["error"]

    project.config.write_text(first.replace("batch_size: 8", "batch_size: 4"))
    code, document, _ = train(10)
    assert code == 2 and "would train nothing" in document["error"]
    assert contents(model) == before

    code, document, said = train(20)
    assert (code, document["resumed_from_step"], document["steps"]) == (0, 10, 20)
    assert "train_config.batch_size: 8 -> 4" in said
    assert "batch_size: 8" in (model / "logs/run-1.config").read_text()
    for name in ("logs/run-2.config", "logs/as-trained.config", "pipeline.config"):
        assert "batch_size: 4" in (model / name).read_text()


def test_replaced_records_are_never_called_trained(train, project, model):
    assert train(10)[0] == 0
    before = contents(model)
    write_records(project.train, [record()] * 7)
    write_records(project.val, [record()] * 5)
    code, document, _ = train(10)
    assert code == 2 and "the training records have changed" in document["error"]
    assert contents(model) == before

    code, document, said = train(20)
    assert (code, document["resumed_from_step"]) == (0, 10)
    assert "the training records have changed" in said
    code, _, said = train(20)
    assert code == 0 and "have changed" not in said


def test_moved_and_renamed_records_are_the_same_records(train, project):
    assert train(10)[0] == 0
    moved = shutil.move(project.train, project.train.with_name("renamed.record"))
    code, document, said = train(10, "--train-records", moved)
    assert (code, document["outcome"]) == (0, "ok") and "have changed" not in said


def test_a_folder_without_a_digest_of_its_records_resumes(train, model):
    _, document, _ = train(10)
    del document["train_digest"]
    (model / "training.json").write_text(json.dumps(document))
    assert train(10)[1]["train_digest"] is None
    code, document, said = train(20)
    assert (code, document["resumed_from_step"]) == (0, 10) and "have changed" not in said
    assert document["train_digest"]


def test_interrupting_a_rerun_leaves_a_finished_training_finished(train, launch, project, model):
    _, finished, _ = train(10)
    arguments = ("train", project.config, "--model-dir", "model", "--steps", "10", "--json")
    process = launch(*arguments, worker={"import_seconds": 2})
    waiting.said(process, "Evaluating step 10")
    process.send_signal(signal.SIGINT)
    printed = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130
    assert printed == json.loads((model / "training.json").read_text()) == finished


def test_a_cut_off_checkpoint_is_refused(train, model):
    model.mkdir()
    write_checkpoint(model / "ckpt-2")
    (model / "ckpt-2.data-00000-of-00001").write_bytes(b"cut")
    code, document, _ = train(10)
    assert code == 2 and "ckpt-2.data-00000-of-00001" in document["error"]


def test_a_checkpoint_without_weights_is_never_called_good(launch, project, model):
    model.mkdir()
    write_checkpoint(model / "ckpt-1", [OBJECT_GRAPH])
    process = launch("train", project.config, "--model-dir", model, worker={"start_seconds": 60})
    waiting.said(process, "Starting the training loop")
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "No checkpoint was saved." in out


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_saves_the_last_finished_step(launch, project, sent, code):
    arguments = ("train", project.config, "--model-dir", "model", "--json")
    process = launch(*arguments, worker={"step_seconds": 0.05})
    waiting.said(process, "Step 1 of")
    process.send_signal(sent)
    document = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, document["outcome"]) == (code, "interrupted")
    assert 1 <= document["steps"] == step_of(document["checkpoint"]) < 3000


def test_the_best_checkpoint_outlives_the_rotation_a_move_and_a_resume(train, project, model):
    aps = {"10": 0.2, "20": 0.6, "30": 0.4, "40": 0.3, "50": 0.5, "60": 0.4, "70": 0.3}
    (model / "report.html").parent.mkdir()
    (model / "pipeline.config").write_text("# the user's own")
    _, first, _ = train(50, "--eval-every", 10, aps=aps)
    assert [round(score["ap"], 1) for score in first["scores"]] == [0.2, 0.6, 0.4, 0.3, 0.5]
    assert (first["best_step"], first["ap"], step_of(first["checkpoint"])) == (20, 0.5, 50)
    assert not (model / "ckpt-20.index").exists()
    assert (model / "pipeline.config").read_text() == "# the user's own"
    assert (model / "label_map.pbtxt").read_text() == project.label_map.read_text()
    assert json.loads((model / "training.json").read_text()) == first

    moved = Path(shutil.move(model, model.with_name("moved")))
    _, second, _ = train(60, "--eval-every", 10, folder=moved, aps=aps)
    assert second["best_checkpoint"] == str(moved / "best/step-20")
    assert step_of(second["best_checkpoint"]) == 20 and len(second["scores"]) == 6
    assert len(list((moved / "best").glob("*.index"))) == 1
    assert [point["step"] for point in second["curve"]] == list(range(1, 61))

    write_records(project.val, [record()] * 5)
    _, third, said = train(70, folder=moved, aps=aps | {"20": 0.1})
    assert "the validation set has changed" in said
    assert [(score["step"], score["ap"]) for score in third["scores"]] == [(20, 0.1), (70, 0.3)]
    assert step_of(third["best_checkpoint"]) == 70


def scores(document):
    return [(score["step"], round(score["ap"], 1)) for score in document["scores"]]


def write_validation_set(project, left):
    """Write over a MiB of records, which depend on `left` only in the last box."""
    last = record(boxes=[(0.1, left, 0.5, 0.6)])
    write_records(project.val, [record({"padding": [bytes(1 << 20)]}), last])


def test_a_box_moved_late_in_the_validation_set_changes_it(train, autotune, project):
    write_validation_set(project, left=0.2)
    train(20, "--eval-every", 10, aps={"10": 0.6})
    train(10, folder="other")
    write_validation_set(project, left=0.3)
    _, document, said = train(20, aps={"10": 0.1, "20": 0.3})
    assert scores(document) == [(10, 0.1), (20, 0.3)] and "validation set has changed" in said
    assert "different validation sets" in autotune("compare", "model", "other")[1]["verdict"]


def test_a_folder_with_the_released_digests_keeps_its_scores(train, autotune, project, model):
    aps = {"10": 0.2, "20": 0.6, "30": 0.4}
    _, document, _ = train(30, "--eval-every", 10, aps=aps)
    data = project.val.read_bytes()
    document["held_out_digest"] = hashlib.sha256(b"%d:" % len(data) + data).hexdigest()[:16]
    del document["scoring_digest"]
    (model / "training.json").write_text(json.dumps(document))
    train(10, folder="other")
    assert autotune("compare", "model", "other")[1]["best"] == "model"
    assert scores(train(30, aps=aps)[1]) == [(10, 0.2), (20, 0.6), (30, 0.4)]


def test_scores_are_kept_only_while_the_post_processing_is_the_same(train, project, model):
    _, document, _ = train(20, "--eval-every", 10, aps={"10": 0.2, "20": 0.6})
    del document["scoring_digest"]  # A search's folder has none.
    (model / "training.json").write_text(json.dumps(document))
    for old, new, ap in ((20, 1, 0.3), (1, 1, 0.3), (1, 20, 0.6), (20, 1, 0.3)):
        project.edit(f"max_total_detections: {old}\n", f"max_total_detections: {new}\n")
        _, document, said = train(20, aps={"20": ap})
        assert (document["ap"], document["best_ap"], scores(document)) == (ap, ap, [(20, ap)])
        assert ("scores are dropped" in said) == (old != new)


def test_a_training_that_patience_stopped_goes_on_only_if_something_changes(train, project):
    project.edit("warmup_steps: 100", "warmup_steps: 0")

    def ending(patience):
        code, document, _ = train(100, "--eval-every", 10, "--patience", patience, aps={"10": 0.9})
        assert (code, document["outcome"], document["stopped_early"]) == (0, "ok", True)
        return document["resumed_from_step"], document["steps"], document["ap"]

    assert [ending(2)[:2], ending(2), ending(3)[:2]] == [(None, 30), (30, 30, 0.5), (30, 40)]
    write_records(project.train, [record()] * 7)
    assert ending(3)[:2] == (40, 50)


@pytest.mark.parametrize(("total_steps", "last_step"), [(3000, 30), (100, 80)])
def test_patience_stops_on_a_plateau_but_waits_for_the_decay(
    train, project, total_steps, last_step
):
    project.edit("warmup_steps: 100", "warmup_steps: 0")
    project.edit("total_steps: 3000", f"total_steps: {total_steps}")
    code, document, _ = train(100, "--eval-every", 10, "--patience", 2)
    assert (code, document["stopped_early"], document["best_step"]) == (0, True, 10)
    assert document["steps"] == step_of(document["checkpoint"]) == last_step
    assert document["ap"] == document["scores"][-1]["ap"]


@pytest.mark.parametrize("worker", [{"scoring_mib": 400}, {"scoring_failure": "no room"}])
def test_scoring_that_does_not_fit_beside_the_training_takes_turns_with_it(train, worker):
    code, document, said = train(30, "--eval-every", 10, "--host-memory", "300MiB", **worker)
    assert (code, document["steps"], document["resumed_from_step"]) == (0, 30, None)
    assert [score["step"] for score in document["scores"]] == [10, 20, 30]
    assert "take turns" in said


def test_each_command_prints_the_next(train, autotune):
    _, document, _ = train(5)
    for key in ("pictures", "seconds_per_image", "detections"):
        code, document, _ = autotune(*shlex.split(document["next_command"])[1:])
        assert code == 0 and document[key]


def test_the_next_command_works_after_a_run_that_only_scored(train, autotune, project):
    train(5)
    moved = shutil.move(project.val, project.val.with_name("moved.record"))
    _, training, _ = train(5, "--eval-records", moved)
    code, evaluation, _ = autotune(*shlex.split(training["next_command"])[1:])
    assert code == 0, evaluation
    assert evaluation["step"] == 5


def test_after_training_with_no_validation_set_the_latest_checkpoint_is_used(train, project, model):
    assert train(20, "--eval-every", 10, aps={"10": 0.6, "20": 0.2})[1]["best_step"] == 10
    aside = project.val.rename(project.val.with_suffix(".aside"))
    _, later, _ = train(30)
    assert (later["best_checkpoint"], step_of(later["checkpoint"])) == (None, 30)
    assert step_of(model / "best/step-10") == 10 and not (model / "best/checkpoint").exists()

    aside.rename(project.val)
    assert train(40, aps={"10": 0.6, "40": 0.3})[1]["best_step"] == 10
