"""The commands as a user runs them, on the real trainer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import waiting

pytestmark = [pytest.mark.trainer, pytest.mark.slow]


def autotune(folder, *arguments):
    command = [sys.executable, "-m", "autotune", *map(str, arguments), "--cpu", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "tensorflow" not in done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_demo_is_tuned_in_an_empty_folder_killed_resumed_and_confirmed(tmp_path):
    command = [sys.executable, "-m", "autotune", "search", "--budget", "4m", "--cpu"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        # A slow machine has no time for a baseline, but every search begins with a fit.
        assert "built-in demo" in waiting.said(first, "#0 memory test:")
        workers = psutil.Process(first.pid).children()
        first.kill()
    waiting.until(lambda: all(map(waiting.gone, workers)))

    result, said = autotune(tmp_path, "search", "--resume")
    assert [result["trials"][end]["driver"] for end in (0, -1)] == [0, 1]
    assert result["status"] == "confirmed", said
    assert result["winner"]["decay"] == 0 and result["winner"]["peak_host_bytes"]
    (run,) = (tmp_path / "results").iterdir()
    assert "decay: 0\n" in (run / "pipeline.config").read_text()
    assert (run / "plots/timeline.png").stat().st_size and (run / "trials.csv").stat().st_size

    # A very slow machine has no time for a probe, but the confirmation always trains some steps.
    model = result["model"]
    assert Path(model["path"]) == run / "model" and 0 < model["step"] <= model["steps"]
    evaluated, _ = autotune(tmp_path, "evaluate", model["path"])
    assert evaluated["ap"] == pytest.approx(model["ap"] or evaluated["ap"], abs=0.002)
    options = ("--model-dir", model["path"], "--steps", model["step"] + 10)
    trained, _ = autotune(tmp_path, "train", run / "pipeline.config", *options)
    assert (trained["resumed_from_step"], trained["steps"]) == (model["step"], model["step"] + 10)
    assert trained["ap"] > (model["ap"] or 0) / 4


def test_scoring_leaves_the_librarys_weights_as_they_are(trainer, demo, tmp_path):
    demo.edit("data_augmentation_options { random_horizontal_flip {} }", "")
    demo.edit("batch_size: 8", "batch_size: 2")
    script = Path(waiting.__file__).with_name("same_weights.py")
    environment = {**os.environ, **trainer.launch.on_cpu().environment}
    command = [trainer.launch.python, script, demo.config, tmp_path]
    compared = json.loads(subprocess.check_output(command, env=environment))
    assert compared["scored"] == [2, 4, 6] and compared["tensors"] > 100
    assert compared["difference"] == 0
