"""The documented Colab recipe and the Python API, in a real Jupyter kernel with the fake trainer."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
INLINE = "module://matplotlib_inline.backend_inline"


@pytest.fixture
def apart(tmp_path):
    """The command of a Python with our packages and without the notebook's, as uv's tool has."""
    packages = tmp_path / "packages"
    packages.mkdir()
    for entry in Path(matplotlib.__file__).parents[1].iterdir():
        if not entry.name.startswith("matplotlib_inline"):
            (packages / entry.name).symlink_to(entry)
    return ["env", f"PYTHONPATH={ROOT}:{packages}", sys.executable, "-S"]


@pytest.mark.slow
def test_the_colab_recipe_and_the_api_run_in_a_kernel(
    apart, fake_trainer, unscored, tmp_path, monkeypatch
):
    tool = tmp_path / "autotune"
    flags = f"--python {fake_trainer} --cpu --batch-size 4"
    tool.write_text(f'#!/bin/sh\nexec {" ".join(apart)} -m autotune "$@" {flags}\n')
    tool.chmod(0o755)
    monkeypatch.setenv("AUTOTUNE_CACHE", str(fake_trainer.parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    recipe = re.search(r"^!~/\.local/bin/autotune (search .*)", docs, re.MULTILINE)[1]
    recipe = recipe.replace("/content", str(unscored.folder))
    cells = [
        f"import os; assert os.environ['MPLBACKEND'] == '{INLINE}'",
        f"!{tool} {recipe}",
        "assert _exit_code == 0",
        f"import autotune\nrun = autotune.tune('{unscored.config}', python='{fake_trainer}', cpu=True, batch_size=4, out='{tmp_path}/api', log=print)",
        f"assert os.environ['MPLBACKEND'] == '{INLINE}'\nimport matplotlib.pyplot as plt\nplt.plot([1, 2]);",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=180, resources={"metadata": {"path": tmp_path}}).execute()

    for run in (Path(re.search(r"--out (\S+)", recipe)[1]), tmp_path / "api"):
        assert json.loads((run / "result.json").read_text())["status"] == "confirmed"
        assert list((run / "plots").glob("*.png"))
    assert notebook.cells[-1].outputs[0].data["image/png"]  # the user's own plots still show


@pytest.mark.parametrize(("backend", "kept"), [(INLINE, "None"), ("svg", "svg")])
def test_a_program_that_a_notebook_starts_can_plot_and_keeps_its_backend(
    apart, tmp_path, backend, kept
):
    run = ROOT / "tests/store/run-1"
    program = (
        f"import os, autotune; autotune.compare('{run}', '{run}', out='.')\n"
        "import matplotlib; print(os.environ['MPLBACKEND'], matplotlib.get_backend(auto_select=False))"
    )
    said = subprocess.check_output(
        [*apart, "-c", program], cwd=tmp_path, env=os.environ | {"MPLBACKEND": backend}, text=True
    )
    assert said.split() == [backend, kept] and (tmp_path / "comparison.png").exists()
