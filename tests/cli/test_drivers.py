"""Several drivers on one study: real processes and a real PostgreSQL server, with fake workers."""

import json
import os
import shutil
from collections import Counter

import optuna
import pytest

from tests.support import postgres
from tests.support.inputs import record, write_records
from tests.support.waiting import hanging, said, until

pytestmark = pytest.mark.slow

# So few candidates that a search ends when it has tried them all, and not by the clock.
SPACE = ("--batch-size", 8, "--resolution", 128, "--epsilon", 1, "--learning-rate", "0.068:0.07")
SPACE += ("--optimizer", "rmsprop", "--knob", "anchor_scale=0.25")


@pytest.fixture
def worker(project, tmp_path):
    """Return the behaviour of a fake worker with short probes, which wait for the file `go`."""
    project.edit("3000", "120")
    return {"step_seconds": 0.005, "wait_for": str(tmp_path / "go")}


@pytest.fixture(scope="session")
def url():
    if not postgres.programs():
        assert not os.environ.get("AUTOTUNE_TESTS_NEED_POSTGRES")
        pytest.skip("PostgreSQL's server (initdb and pg_ctl) is not installed")
    with postgres.server() as started:
        yield started


def ended(process):
    out, err = process.communicate(timeout=180)
    assert process.returncode == 0, err
    return json.loads(out), err


def assert_nothing_was_repeated(result):
    runs = Counter(
        repr((t["first_step"], t["settings"])) for t in result["trials"] if t["ap"] is not None
    )
    assert len(runs) > 5 and max(runs.values()) == 1
    assert [trial["number"] for trial in result["trials"]] == list(range(len(result["trials"])))
    assert [trial["stage"] for trial in result["trials"]].count("confirm") == 1


def test_two_drivers_share_the_work_and_one_winner_and_never_the_password(
    launch, autotune, project, url, worker, tmp_path
):
    search = ("--storage", url, "--history", "nights", *SPACE, "--json")
    elsewhere = shutil.copytree(project.folder, tmp_path / "elsewhere") / project.config.name
    drivers = [
        launch("search", config, *search, "--out", out, worker=worker)
        for config, out in ((project.config, "a"), (elsewhere, "b"))
    ]
    until(lambda: len(list(tmp_path.glob("?/shared-study.json"))) == 2)
    (tmp_path / "go").touch()
    (a, said_by_a), (b, said_by_b) = map(ended, drivers)
    assert a["status"] == "confirmed" and (a["winner"], a["trials"]) == (b["winner"], b["trials"])
    assert (tmp_path / "a/pipeline.config").read_text() == (
        tmp_path / "b/pipeline.config"
    ).read_text()
    assert {trial["driver"] for trial in a["trials"] if trial["ap"] is not None} == {0, 1}
    assert_nothing_was_repeated(a)

    assert "postgresql://tuner@127.0.0.1" in a["search_command"]
    assert "s3cret" not in said_by_a + said_by_b
    for path in [*tmp_path.glob("a/**/*"), *tmp_path.glob("b/**/*")]:
        assert path.is_dir() or b"s3cret" not in path.read_bytes(), path
    assert "another run" not in said_by_a + said_by_b
    assert len(autotune("compare", "nights")[1]["runs"]) == 1
    assert autotune("report", "b")[1] == b  # from its own copy, with no server


@pytest.mark.parametrize("victim", ["first", "second"])
def test_a_killed_drivers_trial_is_reclaimed_and_the_other_finishes(
    launch, autotune, project, url, worker, tmp_path, victim
):
    (tmp_path / f"{victim}.toml").write_text("")
    search = ("search", project.config, "--study", f"{victim}.toml", "--storage", url, *SPACE)
    drivers = {}
    for role in ("first", "second"):
        own = worker | ({"hang": "scored"} if role == victim else {})
        drivers[role] = launch(*search, "--out", role, "--json", worker=own)
        said(drivers[role], "Results go to")
    (tmp_path / "go").touch()
    hanging(tmp_path / victim)
    drivers.pop(victim).kill()

    result, _ = ended(*drivers.values())
    lost = [trial for trial in result["trials"] if trial["outcome"] == "crashed"]
    assert result["status"] == "confirmed" and lost  # one for each of the victim's workers
    keys = ("learning_rate", "epsilon", "augmentations", "batch_size")
    scored = [[trial[key] for key in keys] for trial in result["trials"] if trial["ap"] is not None]
    for trial in lost:
        assert "its driver was stopped" in trial["reason"]
        assert trial["driver"] == (victim == "second")
        assert [trial[key] for key in keys] in scored
    assert_nothing_was_repeated(result)
    study = optuna.load_study(study_name=f"{victim}-1", storage=url.replace(":", "+psycopg:", 1))
    assert all(trial.state.is_finished() for trial in study.trials)

    assert "s3cret" not in (tmp_path / victim / "shared-study.json").read_text()
    assert autotune("report", victim, "--storage", url)[1]["winner"] == result["winner"]


def test_a_driver_with_other_data_hardware_or_options_is_refused(
    launch, autotune, project, url, tmp_path
):
    (tmp_path / "strict.toml").write_text("")
    search = ("search", project.config, "--study", "strict.toml", "--storage", url)
    said(launch(*search, worker={"hang": True}), "Finding what fits")

    def refusal(*more, **options):
        code, document, _ = autotune(*search, "--out", "refused", *more, **options)
        assert code == 2 and not (tmp_path / "refused").exists()
        return document["error"]

    if len(cores := os.sched_getaffinity(0)) > 1:
        fewer = refusal(preexec_fn=lambda: os.sched_setaffinity(0, [min(cores)]))
        assert "another machine" in fewer and "1 core," in fewer
    write_records(project.train, [record()] * 5)
    several = refusal("--batch-size", 4, "--budget", "1m", "--host-memory", "2GiB")
    for reason in ("other data", "values to try", "other memory limits", "--budget is shorter"):
        assert reason in several


def test_a_wrong_password_is_reported_but_not_shown(autotune, project, url):
    wrong = url.replace(postgres.QUOTED_PASSWORD, "wr0ng")
    code, document, err = autotune("search", project.config, "--storage", wrong)
    assert code == 1 and "password authentication failed" in document["error"]
    assert "wr0ng" not in document["error"] + err
