import os
import signal

import pytest

from autotune.core import interrupts
from autotune.core.files import replacing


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
