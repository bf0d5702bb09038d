import json
import shutil
from pathlib import Path

import pytest

from autotune.core.errors import InputError
from autotune.study.comparing import compare

RUN = Path(__file__).parents[1] / "store/run-1"


@pytest.fixture
def history(tmp_path):
    names = ["first", "second", "third"]
    for name in names:
        shutil.copytree(RUN, tmp_path / name)
    (tmp_path / "history.json").write_text(json.dumps({"format": 1, "runs": names}))
    return tmp_path


def cut_off(path):
    path.write_bytes(path.read_bytes()[:5000])


def test_a_last_night_that_is_cut_off_is_not_called_free_of_regressions(history):
    cut_off(history / "third/result.json")
    with pytest.raises(InputError, match=r"third/result\.json.*damaged.*autotune report"):
        compare([history], None)


def test_an_earlier_night_that_is_cut_off_is_named(history):
    cut_off(history / "second/result.json")
    comparison = compare([history], None)
    assert [run.name for run in comparison.runs] == ["first", "third"]
    (left_out,) = comparison.left_out
    assert left_out.startswith("second cannot be read") and "autotune report" in left_out


def test_a_folder_whose_name_is_not_utf8_is_compared_again_and_again(history):
    odd = (history / "second").rename(history / "caf\udce9")
    for _ in range(2):
        compare([history / "first", odd], history / "out")
    for suffix in ("csv", "html"):
        assert r"caf\udce9" in (history / f"out/comparison.{suffix}").read_text()
