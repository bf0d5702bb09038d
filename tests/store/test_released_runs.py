"""What released versions left on users' disks opens and resumes, through the command line alone.

Each archive was made by the make.py beside it. Only the paths and the machine's name are rewritten.
"""

# ruff: noqa: F401, F811

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import optuna
import pytest

from autotune.store.export_folder import description_of
from autotune.store.outputs import digest
from tests.cli.conftest import fake_trainer
from tests.cli.test_drivers import SPACE, url
from tests.store.test_formats import assert_holds
from tests.support import forked
from tests.support.inputs import Project, image_bytes, record, write_records

MADE_IN = "/tmp/sample"
STAGES = (
    *("fit", "baseline", "champion", "speed", "rate", "augmentations", "batch", "resolution"),
    *("proposals", "margin", "repeat", "confirm"),
)
_this_machine = {}


@pytest.fixture
def autotune(fake_trainer, tmp_path):
    return forked.command_line(fake_trainer, tmp_path)


@pytest.fixture
def samples(autotune, tmp_path):
    """Return a function that unpacks folders of an archive, as if they had been made here."""
    if not _this_machine:
        project = Project(tmp_path / "first")
        write_records(project.val, [record()] * 3)
        _, result, _ = autotune("search", project.config, *SPACE, "--out", "first/run")
        _this_machine.update({key: result["fingerprint"][key] for key in ("machine", "trainer")})

    def unpack(*names, archive="format-1"):
        with tarfile.open(Path(__file__).with_name(archive) / "samples.tar.xz") as tar:
            made_on = json.load(tar.extractfile(max(tar.getnames(), key=is_a_nights_result)))
            wanted = [m for m in tar if m.name.split("/")[0] in ("project", *names)]
            tar.extractall(tmp_path, wanted, filter="data")
        here = {made_on["fingerprint"][key]: value for key, value in _this_machine.items()}
        for member in wanted:
            rewrite(tmp_path / member.name, here | {MADE_IN: str(tmp_path)})
        for index in tmp_path.glob("*/history.json"):  # Its config's digest covers the paths.
            history = json.loads(index.read_text())
            if history.get("published_digest"):
                history["published_digest"] = digest(
                    index.with_name("pipeline.config").read_bytes()
                )
                index.write_text(json.dumps(history))

    return unpack


def is_a_nights_result(name):
    return name.startswith("nights/") and name.endswith("result.json")


def rewrite(path, replacements):
    for old, new in replacements.items():
        if path.suffix in (".json", ".config"):
            path.write_text(path.read_text().replace(old, new))
        elif path.suffix == ".db":
            with contextlib.closing(sqlite3.connect(path)) as database, database:
                for table in ("study_user_attributes", "trial_user_attributes"):
                    database.execute(
                        f"UPDATE {table} SET value_json = replace(value_json, ?, ?)", (old, new)
                    )


def stored_trials(storage):
    """Read the trials with plain SQL. Bootstrap resamples are dropped, as result.json has none."""
    with contextlib.closing(sqlite3.connect(storage)) as database:
        rows = database.execute("SELECT value_json FROM trial_user_attributes WHERE key = 'trial'")
        trials = sorted((json.loads(text) for (text,) in rows), key=lambda trial: trial["number"])
    for score in (score for trial in trials for score in trial["scores"]):
        del score["resampled_aps"]
    assert trials
    return trials


def assert_opens_and_resumes(autotune, run, earlier, *flags):
    code, report, err = autotune("report", run, *flags)
    assert (code, report["status"]) == (0, "interrupted"), err
    assert_holds(report["trials"], earlier)

    code, result, err = autotune("search", "--resume", "--out", run, *flags)
    assert (code, result["status"]) == (0, "confirmed"), err
    assert_holds(result["trials"][: len(earlier)], earlier)
    assert [trial["number"] for trial in result["trials"]] == list(range(len(result["trials"])))
    assert ("confirm", "ok") in {(t["stage"], t["outcome"]) for t in result["trials"]}
    assert f"batch_size: {result['winner']['batch_size']}" in (run / "pipeline.config").read_text()
    return result


@pytest.mark.slow
@pytest.mark.parametrize("stage", STAGES)
def test_a_killed_run_of_format_1_opens_and_resumes(autotune, samples, tmp_path, stage):
    samples(stage, f"{stage}-history")
    run = tmp_path / stage
    result = assert_opens_and_resumes(autotune, run, stored_trials(run / "study.db"))
    assert result["objective"] == ("throughput" if stage == "speed" else "accuracy")
    if stage == "champion":
        assert result["stable_config"] == str(tmp_path / "champion-history/pipeline.config")


@pytest.mark.slow
def test_a_shared_study_whose_drivers_were_killed_opens_and_resumes(
    autotune, samples, url, tmp_path
):
    samples("shared.db", "shared-b")
    optuna.copy_study(
        from_study_name="autotune-1",
        from_storage=f"sqlite:///{tmp_path}/shared.db",
        to_storage=url.replace(":", "+psycopg:", 1),
    )
    earlier = stored_trials(tmp_path / "shared.db")
    assert {trial["driver"] for trial in earlier} == {0, 1}
    assert_opens_and_resumes(autotune, tmp_path / "shared-b", earlier, "--storage", url)


@pytest.mark.slow
def test_a_history_of_format_1_gets_a_further_night(autotune, samples, tmp_path):
    samples("nights")
    nights = sorted((tmp_path / "nights").glob("2*"))
    earlier = [stored_trials(night / "study.db") for night in nights]
    assert len(nights) == 2
    assert_holds(autotune("report", nights[-1], draws=True)[1]["trials"], earlier[-1])

    code, result, err = autotune("search", "project/pipeline.config", *SPACE, "--history", "nights")
    assert (code, result["status"]) == (0, "confirmed"), err
    assert result["succession"]["decision"] in ("kept", "replaced")
    assert result["stable_config"] == str(tmp_path / "nights/pipeline.config")
    assert [stored_trials(night / "study.db") for night in nights] == earlier
    assert len(autotune("compare", "nights")[1]["runs"]) == 3


@pytest.mark.slow
def test_a_killed_run_resumes_and_scores_its_config_again_on_the_new_sample(
    autotune, samples, tmp_path
):
    samples("killed-run", archive="format-2")
    run = tmp_path / "killed-run"
    earlier = stored_trials(run / "study.db")
    result = assert_opens_and_resumes(autotune, run, earlier)
    assert any(trial["stage"] == "baseline" and trial["ap"] for trial in earlier)
    for role in ("baseline", "winner"):
        assert result[role]["number"] >= len(earlier)
        assert result[role]["validation_sample"].startswith("stratified-")


def test_a_finished_run_opens_whole(autotune, samples, tmp_path):
    samples("nights", archive="format-2")
    run = tmp_path / "nights/finished"
    stored, config = json.loads((run / "result.json").read_text()), run / "pipeline.config"
    emitted = config.read_text()
    config.unlink()
    code, report, _ = autotune("report", run)
    assert code == 0 and config.read_text() == emitted
    assert_holds(report, stored)


@pytest.mark.slow
def test_a_killed_night_resumes_in_its_history(autotune, samples, tmp_path):
    samples("nights", archive="format-2")
    run = tmp_path / "nights/killed"
    result = assert_opens_and_resumes(autotune, run, stored_trials(run / "study.db"))
    assert result["succession"]["decision"] == "kept"
    assert result["succession"]["earlier_trials"] == 0  # Their validation images were others.
    assert [path.name for path in tmp_path.glob("nights/*.config")] == ["pipeline.config"]
    assert len(autotune("compare", "nights")[1]["runs"]) == 2


def test_an_edit_since_an_old_historys_last_night_stands(autotune, samples, tmp_path):
    samples("nights", archive="format-2")
    config = tmp_path / "project/pipeline.config"
    config.write_text(config.read_text().replace("base: 0.004", "base: 0.02"))
    write_records(tmp_path / "project/demo_val.record", [record()] * 3)  # so nothing can beat it
    code, result, err = autotune("search", config, "--history", "nights")
    assert (code, result["winner"]["learning_rate"]) == (0, 0.02), err
    assert "edited learning_rate" in result["succession"]["reason"]
    assert "learning_rate_base: 0.02" in (tmp_path / "nights/pipeline.config").read_text()


@pytest.mark.parametrize(("folder", "step"), [("model", 30), ("killed-model", 20)])
def test_a_model_folder_opens_and_trains_on(autotune, samples, tmp_path, folder, step):
    samples(folder, archive="format-2")
    stored = json.loads((tmp_path / folder / "training.json").read_text())
    code, report, err = autotune("report", folder)
    assert code == 0, err
    kept = ("steps", "scores", "curve", "best_step", "best_checkpoint")
    assert_holds(report, {key: stored[key] for key in kept})

    train = ("train", "project/pipeline.config", "--model-dir", folder, "--eval-every", 10)
    code, resumed, err = autotune(*train, "--steps", 60)
    assert (code, resumed["resumed_from_step"], resumed["steps"]) == (0, step, 60), err
    assert_holds(resumed["scores"][: len(stored["scores"])], stored["scores"])


def test_an_export_opens_and_predicts(autotune, samples, tmp_path):
    samples("export", archive="format-2")
    description = description_of(tmp_path / "export/saved_model")
    assert (description.step, description.classes[1]) == (20, "disc")
    (tmp_path / "photo.jpg").write_bytes(image_bytes())
    code, _, err = autotune("predict", "export", "photo.jpg", "--out", "found")
    assert code == 0 and list(tmp_path.glob("found/*.jpg")), err
