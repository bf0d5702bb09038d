"""The Python API takes the arguments that a notebook gives it, and checks them before it works."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autotune
from autotune.api import nightly
from autotune.api.common import read_value
from autotune.options import values
from tests.importer.conftest import model as model
from tests.importer.exports import some_photos, write_each


def test_a_tilde_in_a_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(__file__).parents[1] / "store/run-1", tmp_path / "home/run")
    run = autotune.load("~/run")
    config = autotune.export_config("~/run", run.trials.index[-1], out="~/last.config")
    assert (tmp_path / "home/last.config").read_text() == config
    assert not (tmp_path / "~").exists()


def test_a_numpy_integer_is_a_whole_number():
    assert read_value("steps", np.int64(8), values.whole(1)) == 8


def test_nightly_refuses_a_bad_budget_before_it_reads_the_photos(tmp_path):
    with pytest.raises(autotune.InputError, match="budget: '20' is not"):
        autotune.nightly(tmp_path / "absent", tmp_path / "project", budget="20")


def test_an_unconfirmed_night_suggests_a_larger_budget_than_it_had(model, tmp_path, monkeypatch):
    write_each(some_photos(10), tmp_path / "photos")
    run = SimpleNamespace(status="unconfirmed", folder=tmp_path, verdict="")
    monkeypatch.setattr(nightly, "tune", lambda **options: run)
    night = autotune.nightly(tmp_path / "photos", tmp_path / "project", model=model, budget="20m")
    assert night.verdict.endswith("--budget 40m`.")


@pytest.mark.parametrize("in_study_file", [False, True])
def test_nightly_imports_the_photos_with_the_python_it_was_given(
    model, tmp_path, monkeypatch, in_study_file
):
    def find_trainer(python, _progress):
        raise LookupError(python)

    write_each(some_photos(10), tmp_path / "photos")
    autotune.init(tmp_path / "photos", tmp_path / "project", model=model)
    monkeypatch.setattr("autotune.importer.project.find_trainer", find_trainer)
    (tmp_path / "project/nightly.toml").write_text('python = "tf2"' * in_study_file)
    options = {} if in_study_file else {"python": "tf2"}
    with pytest.raises(LookupError, match="tf2"):
        autotune.nightly(tmp_path / "photos", tmp_path / "project", **options)
