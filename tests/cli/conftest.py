import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fake_trainer(trainer, tmp_path_factory):
    """An interpreter that runs the fake worker whatever it is asked to run, with the real schema."""
    folder = tmp_path_factory.mktemp("fake-trainer")
    (folder / "description.json").write_text(json.dumps(dataclasses.asdict(trainer.description)))
    worker = Path(__file__).parents[1] / "support/fake_worker.py"
    (folder / "python").write_text(
        f"#!/bin/sh\nFAKE_DESCRIPTION='{folder}/description.json' exec '{sys.executable}' '{worker}'\n"
    )
    (folder / "python").chmod(0o755)
    return folder / "python"


@pytest.fixture
def launch(fake_trainer, tmp_path):
    def launch(*arguments, worker=None, **options):
        environment = {
            **os.environ,
            "AUTOTUNE_CACHE": str(fake_trainer.parent),
            "FAKE_WORKER": json.dumps(worker or {}),
        }
        trainer = {"explain": [], "check": ["--python", fake_trainer]}.get(
            arguments[0], ["--python", fake_trainer, "--cpu"]
        )
        command = [sys.executable, "-m", "autotune", *map(str, (*arguments, *trainer))]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, text=True, **pipes | options
        )

    return launch


@pytest.fixture
def autotune(launch):
    """Run a command with --json. Gives its exit code, its document and its standard error."""

    def run(*arguments, stdin="", worker=None):
        process = launch(*arguments, "--json", worker=worker)
        out, err = process.communicate(stdin, timeout=120)
        assert "Traceback" not in err, err
        return process.returncode, json.loads(out), err

    return run
