"""The commands as real processes, around a fake worker."""

import json
import re
import shlex
import shutil
from pathlib import Path

import optuna
import pytest

from tests.store.test_formats import assert_holds
from tests.support.inputs import record, write_records


def test_a_search_writes_its_folder_and_touches_nothing_of_the_users(autotune, project, tmp_path):
    project.edit("decay: 0\n", "decay: 0.9  # why not\n")
    project.edit("demo_val.record", "PATH_TO_BE_CONFIGURED")
    text = project.config.read_text().replace("\n", "\r\n")
    project.config.write_bytes(text.encode("utf-16"))
    project.label_map.write_bytes(project.label_map.read_text().encode("utf-8-sig"))
    before = {path: path.read_bytes() for path in project.folder.iterdir()}

    code, document, err = autotune(
        "search",
        project.config,
        "--out",
        "run",
        "--host-memory",
        "2GiB",
        worker={"creep_mib": 0.7},
    )
    run = tmp_path / "run"
    assert (code, document["status"]) == (0, "confirmed")
    assert re.search(r"holds out \d training records", err)
    assert document == json.loads((run / "result.json").read_text())
    assert {path.name for path in run.iterdir()} == {
        "pipeline.config",
        "result.json",
        "trials.csv",
        "report.html",
        "report.md",
        "plots",
        "model",
        "paused-trials",
        ".autotune-files",
        "logs",
        "study.db",
        "label_map.utf8-0.pbtxt",
    }
    expected = (
        text.replace("decay: 0.9  #", "decay: 0  #")
        .replace("demo_train.record", str(project.train))
        .replace("demo_label_map.pbtxt", str(run / "label_map.utf8-0.pbtxt"))
    )
    assert (run / "pipeline.config").read_bytes() == expected.encode()
    assert {path: path.read_bytes() for path in project.folder.iterdir()} == before

    study = optuna.load_study(study_name="autotune", storage=f"sqlite:///{run}/study.db")
    assert_holds([trial.user_attrs["trial"] for trial in study.trials], document["trials"])
    assert study.trials[-1].user_attrs["config"] == expected
    assert autotune("search", project.config, "--out", "run")[0] == 2


def test_the_report_shows_what_winner_and_baseline_found_also_when_rebuilt(
    autotune, project, tmp_path
):
    project.edit("3000", "120")
    pinned = ("--batch-size", 8, "--resolution", 128, "--augmentations", "keep", "--epsilon", 1)
    pinned += ("--optimizer", "rmsprop", "--learning-rate", 0.07, "--knob", "anchor_scale=0.2")
    assert autotune("search", project.config, *pinned, "--out", "run")[0] == 0
    page = (tmp_path / "run/report.html").read_text()
    assert re.findall(r"<figcaption>([\w ]+), on val_", page) == ["The winner", "Your config"] * 2
    (tmp_path / "run/report.html").unlink()
    assert autotune("report", "run")[0] == 0 and (tmp_path / "run/report.html").read_text() == page


@pytest.mark.slow
def test_a_worker_that_really_leaks_is_not_confirmed(autotune, unscored):
    unscored.edit("3000", "200000")
    code, document, err = autotune(
        "search",
        unscored.config,
        "--host-memory",
        "2GiB",
        "--keep-paths",
        "--budget",
        "30s",
        "--train-steps",
        200_000,
        worker={"leak_mib": 1},
    )
    assert (code, document["status"], document["trials"][-1]["outcome"]) == (
        0,
        "unconfirmed",
        "host_oom",
    )
    assert document["memory"]["projected_bytes"] == pytest.approx(200_000 << 20, rel=0.2)
    assert "by step 200,000" in err


def test_a_hung_trainer_ends_with_the_budget_and_no_config(autotune, project, tmp_path):
    code, document, _ = autotune(
        "search", project.config, "--budget", "9s", "--out", "run", worker={"hang": True}
    )
    assert (code, document["status"], document["winner"]) == (3, "infeasible", None)
    assert "--budget" in document["verdict"] and not (tmp_path / "run/pipeline.config").exists()


def test_search_runs_the_checks_first(autotune, project, tmp_path):
    write_records(project.train, [record(boxes=[(0.5, 0, 0.1, 1)])])
    code, document, _ = autotune("search", project.config)
    assert code == 2 and "inverted" in document["findings"][0]["message"]
    assert not (tmp_path / "results").exists()


def test_bad_usage_is_one_json_document_too(autotune):
    code, document, _ = autotune("search", "--budget", "20")
    assert code == 2 and "20m" in document["error"]


def test_any_trials_config_can_be_exported(launch, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "store/run-1", tmp_path / "run")
    trial = json.loads((run / "result.json").read_text())["trials"][3]
    out, err = launch("export", run, 3).communicate()
    assert f"learning_rate_base: {trial['learning_rate']}" in out and "#3" in err
    assert launch("export", run, 3, "--out", "mine.config").wait() == 0
    assert (tmp_path / "mine.config").read_text() == out
    assert launch("export", run, 4, "--out", "mine.config").wait() == 2
    assert "no trial 999" in launch("export", run, 999).communicate()[1]


@pytest.mark.slow
def test_the_winners_training_is_a_model_folder_which_a_later_search_never_overwrites(
    autotune, unscored, tmp_path
):
    unscored.edit("3000", "200000")
    search = ("search", unscored.config, "--train-steps", 200_000, "--out", "run")
    _, first, _ = autotune(*search, "--budget", "30s", worker={"step_seconds": 0.01})
    model, step = tmp_path / "run/model", first["model"]["step"]
    assert (first["model"]["path"], first["model"]["finished"]) == (str(model), False)
    _, *words = shlex.split(first["next_command"])
    _, trained, _ = autotune(*words, "--steps", step + 5)
    assert (trained["resumed_from_step"], trained["steps"]) == (step, step + 5)

    users = {path: path.read_bytes() for path in model.rglob("*") if path.is_file()}
    _, second, _ = autotune(
        "search", "--resume", "--out", "run", "--budget", "60s", worker={"step_seconds": 0.01}
    )
    assert second["model"]["path"] == f"{model}-2" and second["model"]["step"] > step
    assert {path: path.read_bytes() for path in model.rglob("*") if path.is_file()} == users

    model.rename(tmp_path / "moved")
    assert autotune("report", "run")[1]["model"] == second["model"]


@pytest.mark.slow
def test_the_model_never_trains_on_records_that_were_held_out_to_score_it(autotune, project):
    project.edit("3000", "200000")
    project.val.unlink()
    options = "--train-steps", 200_000, "--budget", "30s", "--workers", 1
    _, result, _ = autotune("search", project.config, *options, worker={"step_seconds": 0.01})
    (confirmed,) = (trial["steps"] for trial in result["trials"] if trial["stage"] == "confirm")
    continued_from = [result["model"]["step"], *(t["first_step"] for t in result["trials"])]
    assert result["status"] == "confirmed" and confirmed not in continued_from


def test_after_a_finished_training_the_next_command_exports_it(autotune, unscored):
    _, result, _ = autotune("search", unscored.config, "--out", "run")
    assert [result["model"][key] for key in ("step", "steps", "finished")] == [3000, 3000, True]
    stored = json.loads(Path(result["model"]["path"], "training.json").read_text())
    assert all(Path(f"{stored[key]}.index").exists() for key in ("checkpoint", "best_checkpoint"))
    _, *words = shlex.split(result["next_command"])
    code, export, _ = autotune(*words)
    assert (words[0], code, export["ap"]) == ("export-model", 0, 1)


def test_a_first_loss_that_is_not_finite_is_not_blamed_on_the_learning_rate(autotune, project):
    worker = {"divergence": "the loss was nan at step 1", "last_step": 1}
    code, _, said = autotune("search", project.config, worker=worker)
    assert code == 2 and "the data or the checkpoint" in " ".join(said.split())
