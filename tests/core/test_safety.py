"""Files survive failed writes, signals and kill -9, and the user's edits are never overwritten."""

import hashlib
import json
import os
import signal
import subprocess
import sys

import pytest

from autotune.core import interrupts
from autotune.core.errors import InputError
from autotune.core.files import remove_leftovers, replacing, scratch_folder, write_text
from autotune.store.outputs import Outputs, digest

WRITER = """
import pathlib, sys
from autotune.core.files import replacing, scratch_folder
folder = pathlib.Path(sys.argv[1])
with scratch_folder(folder) as scratch, replacing(folder / "train.record"):
    (scratch / "weights").write_text("large")
    print(flush=True)
    input()
"""


def use_a_scratch_folder(folder):
    with scratch_folder(folder):
        pass


@pytest.mark.parametrize(
    "next_run",
    [
        remove_leftovers,
        use_a_scratch_folder,
        lambda folder: write_text(folder / "notes.partial", "text"),
        lambda folder: Outputs(folder).claim([]),
    ],
)
def test_temporary_files_are_removed_once_their_owner_is_killed(tmp_path, next_run):
    kept = {"notes.partial", ".notes.partial", ".autotune-files", ".autotune-settings"}
    for name in kept:
        (tmp_path / name).touch()
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        in_use = set(tmp_path.rglob("*"))
        next_run(tmp_path)
        assert set(tmp_path.rglob("*")) == in_use and len(in_use) > len(kept)
        writer.kill()
    (tmp_path / ".eval.record.4321.partial").touch()  # This one has no lock file.
    next_run(tmp_path)
    assert set(os.listdir(tmp_path)) == kept


def test_a_file_with_the_longest_possible_name_can_be_written(tmp_path):
    write_text(tmp_path / ("a" * 255), "text")
    assert os.listdir(tmp_path) == ["a" * 255]


def test_an_edited_file_is_refused_or_set_aside(tmp_path):
    path = Outputs(tmp_path).write("pipeline.config", "first")
    assert Outputs(tmp_path).set_aside_if_edited(path.name) is None
    for number in (1, 2):
        path.write_text(f"edit {number}")
        with pytest.raises(InputError, match="has been edited since"):
            Outputs(tmp_path).write(path.name, "second")
        assert f"edited-{number}" in Outputs(tmp_path).set_aside_if_edited(path.name).message
        assert (tmp_path / f"pipeline.edited-{number}.config").read_text() == f"edit {number}"


def test_files_are_recognised_by_full_digests_and_by_digests_stored_elsewhere(tmp_path):
    (tmp_path / "file").write_bytes(b"text")
    assert not Outputs(tmp_path).may_write("file")
    assert Outputs(tmp_path, {"file": [digest(b"text")]}).may_write("file")
    line = json.dumps(["file", hashlib.sha256(b"text").hexdigest()])
    (tmp_path / ".autotune-files").write_text(line + '\n["cut sh')
    assert Outputs(tmp_path).may_write("file")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"ne")
        raise OSError("full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_signal_waits_for_the_end_of_a_deferred_block():
    previous = signal.signal(signal.SIGTERM, interrupts._handle)
    finished = []
    try:
        with pytest.raises(interrupts.Interrupted, match="SIGTERM"), interrupts.deferred():
            os.kill(os.getpid(), signal.SIGTERM)
            finished.append(True)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert finished
