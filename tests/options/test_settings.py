"""Tests flags, study files and the Python API's options."""

import json
import shlex
import typing
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.cli.search import search as search_command
from autotune.core.errors import InputError
from autotune.core.units import GIB, Share
from autotune.options import settings, values
from autotune.options.request import SearchRequest, request_of
from autotune.options.study_file import read_study
from autotune.options.table import OPTIONS
from autotune.space.bounds import Length, Range

STUDIES = Path(__file__).parents[2] / "studies"


@pytest.fixture
def study(tmp_path):
    def study(text, encoding="utf-8", **flags):
        path = tmp_path / "my study.toml"
        path.write_bytes(text.encode(encoding))
        return request_of(settings.checked(flags), path, None, False)

    return study


@pytest.mark.parametrize(("name", "minutes"), [("quick", 5), ("nightly", 120), ("low-memory", 15)])
def test_the_shipped_studies_read(name, minutes):
    request = request_of(settings.checked({}), STUDIES / f"{name}.toml", None, False)
    assert (request.settings.budget, request.history.path.name) == (60 * minutes, name)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_study_holds_everything_and_its_paths_are_relative_to_it(
    study, tmp_path, encoding, newline
):
    text = """
        pipeline = "models/a.config"
        budget = "1h30m"
        python = "python3.9"
        train_records = ["a-*.record", "gs://b/c"]
        [limits]
        host_memory = "6 GiB"
        gpu_memory = "80%"
        [space]
        batch_size = [4, 32]
        resolution = 320
        learning_rate = "1e-4:"
        [augmentation_sets]
        bare = []
    """
    request = study(text.replace("\n", newline), encoding)
    assert (request.settings.pipeline, request.settings.python) == (
        f"{tmp_path}/models/a.config",
        "python3.9",
    )
    assert request.settings.train_records == (f"{tmp_path}/a-*.record", "gs://b/c")
    assert (request.settings.budget, request.settings.host_memory, request.settings.gpu_memory) == (
        5400,
        6 * GIB,
        Share(0.8),
    )
    bounds = request.settings.bounds
    assert (bounds.range("batch_size"), bounds.range("resolution")) == (
        Range(4, 32),
        Range(320, 320),
    )
    assert (bounds.range("learning_rate"), bounds.augmentation_sets) == (
        Range(low=1e-4),
        (("bare", ()),),
    )
    assert request.history.path.name == "my_study"


def test_flags_override_a_study_and_the_options_that_conflict_with_them(study):
    text = 'budget = "2h"\ntrain_time = "1d"\nseed = 3\n[augmentation_sets]\nhue = ["random_adjust_hue"]'
    request = study(text, budget="90 s", train_steps=5000, seed=0, augmentations="hue")
    assert (request.settings.budget, request.settings.length, request.settings.seed) == (
        90,
        Length(5000),
        0,
    )
    assert request.settings.bounds.get("augmentations").given == (("hue",),)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('seed = 1\nbudgte = "1h"', 2, "Did you mean `budget`"),
        ("# budget = 20\n\nbudget = 20", 3, "with its unit"),
        ('budget = "1h30"', 1, "with its unit"),
        ("budget = 20m", 1, "need quotes"),
        ('[limits]\ncpu = true\nhost_memory = "6"', 3, "with its unit"),
        ('[limits]\ncpu = "yes"', 2, "true nor false"),
        ('host_memory = "6G"', 1, "under [limits]"),
        ('[space]\nbudget = "1h"', 2, "above the first table"),
        ('[augmentation_sets]\na = []\nbudget = "1h"', 3, "above the first table"),
        ("[limit]\ncpu = true", 1, "Did you mean `limits`"),
        ("limits = 3", 1, "is a table"),
        ("seed = true", 1, "whole number"),
        ("[space]\nresolution = [240, 320]", 2, "could be a range of heights or one size"),
        ("seed = 0\nspace.batch_size = [\n32,\n4]", 2, "LOW:HIGH"),
        ("[augmentation_sets]\na = []\nb = [1]", 3, "not text"),
        ('train_steps = 5\ntrain_time = "1h"', 2, "both set the length"),
        ('objective = "speed"', 1, "accuracy, throughput"),
        ('name = "../up"', 1, "cannot be a folder's name"),
        ('seed = 1\nbudget =\u00a0"1h"', 2, "no-break space"),
        ("budget = \u201c1h\u201d", 1, "left double quotation mark"),
        ('format = "1"', None, "bare whole number"),
        ("format = 2", None, "Upgrade autotune"),
    ],
)
def test_an_error_in_a_study_names_its_line(study, text, line, words):
    with pytest.raises(InputError) as raised:
        study(text)
    (finding,) = raised.value.findings
    assert (Path(finding.file).name, finding.line) == ("my study.toml", line)
    assert words in finding.message


def test_every_error_in_a_study_is_given_at_once(tmp_path):
    (tmp_path / "s.toml").write_text("a = 1\nb = 2")
    with pytest.raises(InputError) as raised:
        read_study(tmp_path / "s.toml")
    assert [finding.line for finding in raised.value.findings] == [1, 2]


def test_the_flags_the_api_and_the_study_file_have_the_same_settings():
    flags = {option.name for option in search_command.params} - {
        "study",
        "out",
        "resume",
        "as_json",
    }
    assert set(OPTIONS) == flags | {"name", "augmentation_sets"}
    assert set(OPTIONS) == {"pipeline", *typing.get_type_hints(autotune.Options)}


def test_the_command_that_repeats_a_run_is_one_that_the_cli_reads():
    given = {
        "pipeline": Path("my model.config"),
        "batch_size": (4, 8),
        "augmentations": [],
        "eval_records": ["a", "b"],
        "cpu": True,
        "keep_paths": False,
        "storage": "postgresql://me:hunter2@db/x",
    }
    command = settings.command(settings.checked(given), Path("s.toml"))
    parsed = search_command.make_context("search", shlex.split(command)[2:]).params
    assert (parsed["pipeline"], parsed["batch_size"]) == (given["pipeline"], "4:8")
    assert (parsed["augmentations"], parsed["eval_records"]) == ("none", ("a", "b"))
    assert (parsed["cpu"], parsed["storage"]) == (True, "postgresql://me@db/x")


def test_settings_are_stored_as_written_and_read_back_the_same(study):
    text = "[space]\nbatch_size = [4, 32]\nmodel.ssd.loss.localization_weight = [1, 2, 3]"
    request = study(text, budget="90 s", knob=["anchor_scale=2,3", "epsilon=1"])
    stored = json.loads(json.dumps(request.settings_to_store()))
    assert (stored["budget"], stored["batch_size"], stored["epsilon"]) == ("90 s", [4, 32], "1")
    assert stored["knob"] == {
        "model.ssd.loss.localization_weight": [1, 2, 3],
        "anchor_scale": "2,3",
    }
    again = SearchRequest.stored({"settings": stored, "command": ""}).settings
    assert (again.bounds, again.budget) == (request.settings.bounds, 90)


def test_a_switch_that_is_off_leaves_the_option_that_it_conflicts_with(study, tmp_path):
    text = 'checkpoint = "ckpt-0"'
    assert study(text, no_checkpoint=False).settings.checkpoint == str(tmp_path / "ckpt-0")
    assert study(text, no_checkpoint=True).settings.checkpoint is None


def test_numpy_numbers_are_read_and_stored_as_numbers(study):
    request = study("", seed=np.int64(3), batch_size=np.int64(8), epsilon=np.array([1.0, 2, 4]))
    stored = json.loads(json.dumps(request.settings_to_store()))
    assert (stored["seed"], stored["batch_size"], stored["epsilon"]) == (3, 8, [1, 2, 4])
    assert request.settings.bounds.range("epsilon").values == (1, 2, 4)


def test_a_tilde_in_an_option_is_the_home_folder(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    request = study("", pipeline="~/a.config", history="~/nights", storage="sqlite:///~/a.db")
    assert request.settings.storage.file == tmp_path / "a.db"
    assert request.settings.pipeline == str(tmp_path / "a.config")
    assert request.history.path == tmp_path / "nights"


def test_knob_values():
    assert values.positive_integers("8") == Range(8, 8)
    assert values.positive_numbers("1e-4:") == Range(low=1e-4)
    assert values.resolution("240x320") == ((240, 320),)
    assert values.resolution(":256") == Range(high=256)
    for text in ("0", "8:4", ":", "8.5", "-1:4", "a"):
        with pytest.raises(ValueError, match="LOW:HIGH"):
            values.positive_integers(text)
