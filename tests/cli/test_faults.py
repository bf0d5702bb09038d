"""No work is lost when a real driver is interrupted, is killed, or loses its output or its disk."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from autotune.core.errors import InputError
from autotune.store.run_folder import RunFolder
from tests.support.waiting import gone, hanging, said, until

FILES = {"pipeline.config", "result.json", "trials.csv", "report.html", "report.md", "plots"}


def names(run):
    return {path.name for path in run.iterdir()}


@pytest.mark.parametrize(
    ("number", "code"),
    [
        (signal.SIGINT, 130),
        pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, 143, marks=pytest.mark.slow),
    ],
)
def test_a_signal_gives_the_best_so_far_and_a_report_and_leaves_no_worker(
    launch, unscored, tmp_path, number, code
):
    run = tmp_path / "run"
    process = launch(
        *("search", unscored.config, "--out", run),
        worker={"hang": "confirm"},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    hanging(run)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == code and workers and all(map(gone, workers))
    assert json.loads((run / "result.json").read_text())["status"] == "interrupted"
    assert names(run) == {*FILES, "study.db", "logs", "model", "paused-trials", ".autotune-files"}


def test_after_kill_9_no_worker_lives_on_and_report_and_resume_lose_nothing(
    launch, autotune, unscored, tmp_path, monkeypatch
):
    run, local_disk = tmp_path / "run", tmp_path / "local"
    local_disk.mkdir()
    monkeypatch.setenv("TMPDIR", str(local_disk))
    unscored.edit("decay: 0\n", "decay: 0.9\n")
    process = launch(
        *("search", unscored.config, "--out", run, "--budget", "10m", "--batch-size", 4),
        worker={"hang": "confirm"},
    )
    hanging(run)
    assert "running in this folder" in autotune("search", "--resume", "--out", run)[1]["error"]
    workers = psutil.Process(process.pid).children()
    process.kill()
    until(lambda: all(map(gone, workers)), seconds=10)
    assert {name for name in names(run) if ".partial" not in name} == {
        "study.db",
        "logs",
        "paused-trials",
    }
    # From here on, it is as if the machine and its disk had been lost.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert list(local_disk.glob(".*/study.db")) and list(local_disk.glob(".*/*.record"))

    code, crashed, _ = autotune("report", run)
    assert (code, crashed["status"], crashed["winner"]["decay"]) == (0, "interrupted", 0)
    assert names(run) > FILES and "decay: 0\n" in (run / "pipeline.config").read_text()
    code, refused, _ = autotune("search", unscored.config, "--out", run)
    assert code == 2 and "--resume" in refused["error"]

    unscored.edit("decay: 0.9\n", "decay: 0.8\n")
    code, refused, _ = autotune("search", "--resume", "--out", run)
    assert code == 2 and "another config" in refused["error"]
    unscored.edit("decay: 0.8\n", "decay: 0.9  # a comment changes nothing\n")

    code, resumed, err = autotune("search", "--resume", "--out", run, draws=True)
    assert (code, resumed["status"], resumed["budget_seconds"]) == (0, "confirmed", 600)
    assert resumed["trials"][:-1] == crashed["trials"] and resumed["winner"]["batch_size"] == 4
    assert resumed["trials"][-1]["started_seconds"] > crashed["elapsed_seconds"]
    assert "Resuming" in err and "Finding what fits" not in err
    assert names(run) == {*FILES, "study.db", "logs", "model", "paused-trials", ".autotune-files"}

    before = {name: (run / name).read_bytes() for name in FILES - {"plots"}}
    for name in before:
        (run / name).unlink()
    monkeypatch.setenv("TMPDIR", str(local_disk))
    assert autotune("search", "--resume", "--out", run, stdin="\n")[:2] == (0, resumed)
    assert not list(local_disk.glob(".*"))
    assert {name: (run / name).read_bytes() for name in before} == before


def test_a_search_that_was_killed_before_it_stored_anything_can_be_started_again(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/run.lock").touch()
    assert RunFolder.create(tmp_path, tmp_path).path == tmp_path
    (tmp_path / "logs/mine.txt").touch()
    with pytest.raises(InputError, match="already holds logs"):
        RunFolder.create(tmp_path, tmp_path)


def test_there_must_be_something_to_resume(autotune, project):
    code, document, _ = autotune("search", project.config, "--resume")
    assert code == 2 and "no run here to resume" in document["error"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["a broken pipe", "closed"])
def test_closed_standard_streams_lose_nothing(launch, unscored, tmp_path, how):
    def close():
        os.close(1)
        os.close(2)

    options = {"preexec_fn": close} if how == "closed" else {}
    process = launch("search", unscored.config, "--out", "run", **options)
    process.stdout.close()
    process.stderr.close()
    assert process.wait(timeout=60) == 0
    assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "confirmed"
    assert names(tmp_path / "run") > FILES


def test_a_worker_that_finds_the_disk_full_is_not_blamed_on_its_candidate(autotune, project):
    error = ["ResourceExhaustedError", "ckpt-1.data; No space left on device"]
    code, document, _ = autotune("search", project.config, worker={"error": error})
    assert code == 1 and "the disk is full" in document["error"]


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 4 MiB, and the command that runs another where it is mounted."""
    (tmp_path / "disk").mkdir()
    script = f"mount -t tmpfs -o size=4m small '{tmp_path}/disk' && echo mounted >&2 && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    try:
        holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", script], **pipes)
        said(holder, "mounted")
    except (OSError, AssertionError):
        pytest.skip("this system does not let a user mount a file system in a namespace")
    with holder:
        enter = [
            "nsenter",
            "-t",
            holder.pid,
            "-U",
            "-m",
            "--preserve-credentials",
            "env",
            "-C",
            tmp_path,
        ]
        yield tmp_path.joinpath(f"/proc/{holder.pid}/root", *tmp_path.parts[1:], "disk"), enter


@pytest.mark.slow
def test_a_full_disk_gives_a_clear_error_and_leaves_earlier_results_whole(
    launch, autotune, unscored, small_disk
):
    disk, within = small_disk
    search = ("search", unscored.config, "--history", "disk")
    assert autotune(*search, within=within)[0] == 0
    kept = (path for path in disk.rglob("*") if "paused-trials" not in path.parts)  # those move on
    before = {path: path.read_bytes() for path in kept if path.is_file()}
    del before[disk / "history.json"]

    process = launch(*search, "--out", "disk/second", worker={"step_seconds": 0.02}, within=within)
    said(process, "memory test")
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("wb", 0) as filler:
        while True:
            filler.write(bytes(4096))
    _, err = process.communicate(timeout=60)
    assert process.returncode == 1 and "the disk is full" in err and "Traceback" not in err
    code, document, _ = autotune(*search, within=within)
    assert code == 1 and "the disk is full" in document["error"]
    assert {path: path.read_bytes() for path in before} == before

    (disk / "filler").unlink()
    code, resumed, _ = autotune("search", "--resume", "--out", "disk/second", within=within)
    assert (code, resumed["status"], resumed["trials"][0]["driver"]) == (0, "confirmed", 0)
