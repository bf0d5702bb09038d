"""Tests `explain`, `report` and `compare` on model folders with event files written here."""

import json
from pathlib import Path

import pandas
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

import autotune
from autotune.core.training import StepScore, Training
from autotune.data import tfrecord
from autotune.diagnosis.model_config import config_in
from autotune.store.model_folder import ModelFolder
from autotune.training import model_reports

AP = "DetectionBoxes_Precision/mAP"
CONFIG = """
model { ssd { feature_extractor { type: 'ssd_mobilenet_v2_keras' }
              image_resizer { fixed_shape_resizer { height: 300 width: 200 } } } }
train_config { batch_size: 2 batch_size: 4 num_steps: %d
  optimizer { rms_prop_optimizer { learning_rate { constant_learning_rate { learning_rate: 4e-3 } } } } }
"""


def write_events(folder, started, reports):
    """Write one run's event file. `reports` maps each step to its values by tag."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{started}.host"
    with path.open("wb") as file:
        tfrecord.write(file, Event(file_version="brain.Event:2").SerializeToString())
        for step, report in reports.items():
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in report.items()]
            event = Event(wall_time=started + step / 1e6, step=step, summary=Summary(value=values))
            tfrecord.write(file, event.SerializeToString())
    return path


def trained(last, first=100, **tags):
    report = {"learning_rate": 0.004, "steps_per_sec": 2.5, **tags}
    return {s: {"Loss/total_loss": 0.4 + 200 / s, **report} for s in range(first, last + 1, 100)}


def model(folder, reports, aps=(), num_steps=2000):
    write_events(folder / "train", 1, reports)
    for step, ap in dict(aps).items():
        write_events(folder / "eval", 2 + step / 1e4, {step: {AP: ap, "Loss/total_loss": 99}})
    (folder / "pipeline.config").write_text(CONFIG % num_steps)
    return folder


@pytest.mark.parametrize(
    ("reports", "aps", "cause", "words"),
    [
        (trained(2000), {}, "unknown", "the AP is not known"),
        (trained(700), {}, "unknown", "at step 700 of 2,000"),
        ({}, {}, "unknown", "No step was logged"),
        ({}, {0: 0.0}, "unknown", "No step was logged"),
        (trained(2000), {2000: 0.003}, "not_learning", "Set `decay: 0`"),
        (trained(900, **{"Loss/localization_loss": 0}), {}, "not_learning", "no anchor matches"),
        (trained(900, **{"Loss/total_loss": float("nan")}), {}, "diverged", "NaN"),
        (trained(900, **{"Loss/regularization_loss": 80}), {}, "diverged", "blown up"),
        (trained(900, steps_per_sec=0.1), {}, "unknown", "a step takes 10.0 s"),
    ],
)
def test_event_files_get_the_same_diagnoses_as_a_log(tmp_path, reports, aps, cause, words):
    found = autotune.explain(model(tmp_path, reports, aps))
    assert found.cause == cause and words in found.advice
    assert all(str(item).startswith("step ") for item in found.evidence)


def test_a_schedule_that_a_flag_cut_short_is_named(tmp_path):
    reports = {s: r | {"learning_rate": min(s, 1000) / 12500} for s, r in trained(2000).items()}
    found = autotune.explain(model(tmp_path, reports, num_steps=50_000))
    assert not found.finished and "set total_steps to the real length" in found.advice


def test_a_restart_replaces_the_steps_and_scores_after_it(tmp_path):
    exploded = trained(1000) | trained(1500, 1100, **{"Loss/total_loss": 1e9})
    model(tmp_path, exploded, {1000: 0.3, 1500: 0})
    assert autotune.explain(tmp_path).cause == "diverged"
    write_events(tmp_path / "train", 5, trained(1300, 1100))
    found = autotune.explain(tmp_path)
    assert (found.cause, found.runs, found.best_step) == ("unknown", 2, 1000)
    write_events(tmp_path / "train", 6, trained(300))
    assert autotune.explain(tmp_path).best_ap is None


@pytest.mark.parametrize(
    ("loss", "learning_rate"),
    [("loss", "learning_rate"), ("Losses/TotalLoss", "LearningRate/LearningRate/learning_rate")],
)
def test_tf1_folders_are_read(tmp_path, loss, learning_rate):
    write_events(tmp_path, 1, {s: {loss: 900 / s, learning_rate: 0} for s in range(1, 2000, 100)})
    write_events(tmp_path / "eval_0", 2, {2000: {"PascalBoxes_Precision/mAP@0.5IOU": 0.5}})
    write_events(tmp_path / "eval_0_on_train", 2, {2000: {AP: 0.9}})
    (tmp_path / "model.ckpt-2000.index").touch()
    (tmp_path / "ssd.config").write_text(CONFIG % 2000, "utf-16")
    found = autotune.explain(tmp_path)
    assert (found.cause, found.finished, found.best_ap) == ("not_learning", True, 0.5)
    assert "learning rate is 0" in found.meaning and "decay" not in found.advice


@pytest.mark.parametrize("ending", [b"", b"wrong"], ids=["truncated", "checksum"])
def test_a_damaged_event_file_is_read_up_to_the_damage(tmp_path, ending):
    path = model(tmp_path, trained(700)) / "train/events.out.tfevents.1.host"
    path.write_bytes(path.read_bytes()[:-5] + ending)
    advice = autotune.explain(tmp_path).advice
    assert "at step 600 of 2,000" in advice and "is cut off or damaged" in advice


def test_a_config_that_is_cut_off_anywhere_can_be_read(tmp_path):
    for end in range(len(text := CONFIG % 2000)):
        (tmp_path / "pipeline.config").write_text(text[:end])
        assert ("300x200" in config_in(tmp_path).settings) == ("width: 200" in text[:end])


def test_the_losses_of_an_evaluation_are_not_the_trainings(tmp_path):
    write_events(model(tmp_path, trained(2000)) / "eval", 3, {1000: {"Loss/total_loss": 1e9}})
    found = autotune.explain(tmp_path)
    assert (found.cause, found.finished, found.runs) == ("unknown", True, 1)


def test_a_part_of_a_folder_can_be_given_and_a_parent_names_the_folder(tmp_path):
    folder = model(tmp_path / "run", trained(2000), {2000: 0.25})
    (folder / "train/._events.out.tfevents.1.host").write_bytes(b"\0\5\26\7 made by macOS")
    found = autotune.explain(folder / "train")
    assert (found.finished, found.best_ap, found.notes) == (True, 0.25, ())
    assert autotune.explain(folder / "train/events.out.tfevents.1.host").finished
    with pytest.raises(autotune.InputError, match=f"no event files.*such as {folder}"):
        autotune.explain(tmp_path)


def test_the_record_of_train_gives_the_scores_and_a_death_that_left_no_event(tmp_path):
    record = Training("host_oom", "over the limit", steps=700, scores=(StepScore(500, 0.2, 0.4),))
    ModelFolder(model(tmp_path, trained(700))).save(record)
    found = autotune.explain(tmp_path)
    assert (found.cause, found.best_step, found.best_ap) == ("host_oom", 500, 0.2)


def test_a_manual_run_is_plotted_beside_a_tuned_one_but_not_ranked(tmp_path):
    manual = model(tmp_path / "manual", trained(2000), {1000: 0.5, 2000: 0.25})
    document, lines = model_reports.report_model(manual)
    assert document["settings"] == "ssd_mobilenet_v2_keras, 300x200, batch 4, rmsprop 0.004"
    assert (document["outcome"], document["images_per_second"], document["ap"]) == ("ok", 10, 0.25)
    assert [point["step"] for point in document["curve"]] == list(range(100, 2001, 100))
    assert (
        "peaked at 0.500" in lines[0] and "peaked at 0.500" in Path(document["report"]).read_text()
    )
    assert not (manual / "training.json").exists()

    (tuned := tmp_path / "tuned").mkdir()
    ModelFolder(tuned).save(Training("ok", best_step=900, best_ap=0.6, held_out_digest="a"))
    document, _ = model_reports.compare_models([manual, tuned], tmp_path / "out")
    assert document["best"] is None and "validation set scored manual" in document["verdict"]
    table = pandas.read_csv(tmp_path / "out/trainings.csv")
    assert table[["best_step", "best_ap"]].values.tolist() == [[1000, 0.5], [900, 0.6]]


def test_the_report_of_a_diverged_run_is_valid_json(tmp_path):
    model(tmp_path, trained(500, **{"Loss/total_loss": float("nan")}), {500: -1})
    document = json.loads(json.dumps(model_reports.report_model(tmp_path)[0], allow_nan=False))
    assert (document["outcome"], document["scores"], document["best_ap"]) == ("diverged", [], None)


def test_the_settings_give_the_peak_of_a_manual_schedule(tmp_path):
    entries = "schedule { step: 500 learning_rate: .02 } schedule { step: 900 learning_rate: .002 }"
    manual = f"manual_step_learning_rate {{ initial_learning_rate: 0 warmup: true {entries} }}"
    config = model(tmp_path, trained(2000)) / "pipeline.config"
    constant = "constant_learning_rate { learning_rate: 4e-3 }"
    config.write_text(config.read_text().replace(constant, manual))
    assert model_reports.report_model(tmp_path)[0]["settings"].endswith("rmsprop 0.02")


def test_the_training_record_is_found_from_the_train_folder_or_an_event_file(tmp_path):
    ModelFolder(model(tmp_path, trained(700))).save(Training("host_oom", "over the limit"))
    for path in (tmp_path / "train", *(tmp_path / "train").iterdir()):
        assert autotune.explain(path).cause == "host_oom"


def test_an_interruption_before_the_first_step_is_not_blamed_on_memory(tmp_path):
    ModelFolder(model(tmp_path, {})).save(Training("interrupted"))
    assert autotune.explain(tmp_path).meaning == "The run was interrupted before its first step."
