"""Nights of one study, as real processes around a fake worker."""

import json

import pytest

from autotune.data import tfrecord
from tests.support.inputs import write_records
from tests.support.waiting import hanging


@pytest.mark.slow
def test_nights_keep_a_stable_config_which_a_failed_one_leaves_alone(autotune, unscored, tmp_path):
    study = tmp_path / "nights.toml"
    study.write_text(f'pipeline = "project/{unscored.config.name}"\n[space]\nbatch_size = 4\n')
    history = tmp_path / "results/nights"
    # The default limit follows what other programs leave free, and would count as a change.
    stable, search = (
        history / "pipeline.config",
        ("search", "--study", study, "--host-memory", "3GiB"),
    )

    _, first, _ = autotune(*search)
    assert (first["succession"]["decision"], first["stable_config"]) == ("first", str(stable))
    (run,) = history.glob("2*")
    assert stable.read_text() == (run / "pipeline.config").read_text()
    assert "yours was not run, as it could not be compared" in first["verdict"]
    assert first["search_command"].startswith(f"autotune search --study {study} ")

    confirmed = stable.stat().st_ino
    code, failed, _ = autotune(*search, "--host-memory", "100MiB", worker={"mib": 400})
    assert (code, failed["stable_config"], stable.stat().st_ino) == (3, None, confirmed)
    code, compared, _ = autotune("compare", history)
    assert (code, compared["regressions"]) == (4, ["no config was emitted (infeasible)"])

    write_records(unscored.train, list(tfrecord.records(unscored.train))[:9])
    _, third, err = autotune(*search)
    assert third["succession"]["decision"] == "kept" and "this has changed: data" in err
    _, fourth, _ = autotune(*search, "--batch-size", 2)
    assert fourth["succession"]["decision"] == "replaced"
    assert "batch_size: 2" in stable.read_text()

    assert [bool(list(run.glob("logs/*.log"))) for run in sorted(history.glob("2*"))] == [
        False,
        *[True] * 3,
    ]
    code, compared, _ = autotune("compare", *sorted(history.glob("2*"))[:3], "--out", "compared")
    assert (code, compared["runs"][2]["changes"]) == (0, ["the data changed"])
    assert {path.suffix for path in (tmp_path / "compared").iterdir()} == {
        ".png",
        ".html",
        ".md",
        ".csv",
    }


@pytest.mark.slow
def test_overlapping_runs_do_not_harm_each_other(launch, autotune, unscored, tmp_path, monkeypatch):
    (local_disk := tmp_path / "local").mkdir()
    monkeypatch.setenv("TMPDIR", str(local_disk))
    search = ("search", unscored.config, "--history", "nights")
    slow = launch(*search, "--out", "slow", "--batch-size", 2, worker={"hang": "confirm"})
    hanging(tmp_path / "slow")
    scratch = list(local_disk.glob(".*/*.record"))

    code, _, err = autotune(*search, "--batch-size", 4)
    assert code == 0 and "another run in this history folder" in err
    assert scratch and all(path.exists() for path in scratch)

    slow.kill()
    slow.wait()
    code, late, _ = autotune("search", "--resume", "--out", "slow")
    assert (code, late["status"], late["stable_config"]) == (0, "confirmed", None)
    assert "batch_size: 4" in (tmp_path / "nights/pipeline.config").read_text()
    assert len(json.loads((tmp_path / "nights/history.json").read_text())["runs"]) == 2


def test_a_history_never_takes_over_the_users_own_config(autotune, project, tmp_path):
    (tmp_path / "pipeline.config").write_text("mine")
    code, document, _ = autotune("search", project.config, "--history", ".")
    assert code == 2 and "not a study's history" in document["error"]
