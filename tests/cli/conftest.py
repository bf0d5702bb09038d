import dataclasses
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import forked
from tests.support.inputs import record, write_records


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
def unscored(project):
    """With so few validation images only one candidate is trained, which keeps a search short."""
    write_records(project.val, [record()] * 3)
    return project


@pytest.fixture
def launch(fake_trainer, tmp_path):
    """Start a command. `within` is a command that is to run it."""
    started = []

    def launch(*arguments, worker=None, within=(), **options):
        words, environment = forked.with_fake_trainer(fake_trainer, arguments, worker)
        command = map(str, (*within, sys.executable, "-m", "autotune", *words))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        # A shell starts its background jobs, these tests among them, with Ctrl-C ignored.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes | options)
        )
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def autotune(launch, fake_trainer, tmp_path):
    """Run a command with --json. Gives its exit code, its document and its standard error."""

    def run(*arguments, stdin="", worker=None, draws=False, **options):
        if not (stdin or options):
            words, environment = forked.with_fake_trainer(fake_trainer, arguments, worker)
            return forked.run(words, tmp_path, environment, draws)
        process = launch(*arguments, "--json", worker=worker, **options)
        out, err = process.communicate(stdin, timeout=120)
        assert "Traceback" not in err, err
        return process.returncode, json.loads(out), err

    return run
