"""Tests that a search removes or replaces only files that it made itself."""

import json
import os
import shutil
import signal

import pytest

from tests.support.waiting import hanging, until


def test_the_users_scratch_folders_stay(autotune, unscored, tmp_path):
    mine = [
        tmp_path / "run" / name / "notes.txt"
        for name in ("scratch-experiments", "scratch-20261226")
    ]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    assert autotune("search", unscored.config, "--out", "run", "--history", "nights")[0] == 0
    assert autotune("search", "--resume", "--out", "run")[0] == 0
    assert [path.read_text() for path in mine] == ["mine"] * 2


@pytest.mark.parametrize("name", ["demo/pipeline.config", "label_map.utf8-0.pbtxt"])
def test_a_folder_with_a_file_that_would_be_overwritten_is_refused(autotune, tmp_path, name):
    mine = tmp_path / "run" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    code, document, _ = autotune("search", "--out", "run")
    assert (code, mine.read_text()) == (2, "mine") and "would overwrite" in document["error"]


@pytest.mark.parametrize("flags", [("--study", "nightly.toml"), ("--history", "results/nightly")])
def test_the_demo_is_never_tuned_in_a_history(autotune, tmp_path, flags):
    (tmp_path / "nightly.toml").write_text('budget = "1m"')
    code, document, _ = autotune("search", *flags)
    assert code == 2 and "no pipeline.config" in document["error"]
    assert not (tmp_path / "results").exists()


def test_the_stable_config_outlives_its_run_and_an_edit_of_it_is_kept(autotune, unscored, tmp_path):
    unscored.label_map.write_bytes(unscored.label_map.read_text().encode("utf-16"))
    stable, search = (
        tmp_path / "nights/pipeline.config",
        ("search", unscored.config, "--history", "nights"),
    )
    assert autotune(*search, "--out", "first")[0] == 0
    shutil.rmtree(tmp_path / "first")
    assert autotune("check", stable, "--quick")[0] == 0

    stable.write_text(edited := stable.read_text() + "# mine\n")
    assert "pipeline.edited-1.config" in autotune(*search)[2]
    assert (
        (tmp_path / "nights/pipeline.edited-1.config").read_text() == edited != stable.read_text()
    )


def test_an_edited_config_survives_report_and_resume(launch, autotune, unscored, tmp_path):
    run = tmp_path / "run"
    process = launch("search", unscored.config, "--out", run, worker={"hang": "confirm"})
    hanging(run)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    (config := run / "pipeline.config").write_text(edited := config.read_text() + "# mine\n")

    code, _, err = autotune("report", run)
    assert (code, config.read_text()) == (0, edited) and "was edited" in err
    code, _, err = autotune("search", "--resume", "--out", run)
    assert (code, (run / "pipeline.edited-1.config").read_text()) == (0, edited)
    assert "pipeline.edited-1.config" in err and "# mine" not in config.read_text()


def test_a_studys_killed_run_is_resumed_by_any_path_and_listed_once(
    launch, autotune, unscored, tmp_path
):
    search = ("search", unscored.config, "--history", "results/nights")
    for resume in ((), ("--out", "results/../results/nights/{}")):
        before = set(tmp_path.glob("results/nights/2*"))
        process = launch(*search, worker={"hang": "confirm"})
        run = until(lambda before=before: set(tmp_path.glob("results/nights/2*")) - before).pop()
        hanging(run)
        process.kill()
        process.wait()
        code, result, _ = autotune(
            "search", "--resume", *(word.format(run.name) for word in resume)
        )
        assert (code, result["status"]) == (0, "confirmed")
    assert len(json.loads((tmp_path / "results/nights/history.json").read_text())["runs"]) == 2


def test_only_findings_that_the_search_did_not_fix_are_reported(autotune, unscored):
    unscored.edit("total_steps: 3000", "total_steps: 50000")
    for flags, warned in (((), False), (("--only-measured",), True)):
        _, result, _ = autotune("search", unscored.config, *flags)
        assert (
            any("never comes all the way down" in f["message"] for f in result["findings"])
            == warned
        )
        assert [change["basis"] for change in result["changes"]] == ["rule"] * (not warned)


def test_folders_whose_names_are_not_utf_8(autotune, unscored, tmp_path):
    latin = os.fsdecode(b"donn\xe9es")
    code, result, _ = autotune("search", unscored.config, "--out", latin)
    assert code == 2 and "UTF-8" in result["error"] and not (tmp_path / latin).exists()


def test_resuming_with_the_study_file_keeps_the_flags_that_overrode_it(
    autotune, unscored, tmp_path
):
    text = f'pipeline = "{unscored.config}"\nbudget = "2h"\n[space]\nbatch_size = [2, 16]\n'
    (tmp_path / "nightly.toml").write_text(text)
    search = "search", "--study", "nightly.toml"
    assert autotune(*search, "--budget", "20m", "--batch-size", 8)[0] == 0
    code, document, _ = autotune(*search, "--resume")
    assert (code, document["budget_seconds"]) == (0, 1200)
