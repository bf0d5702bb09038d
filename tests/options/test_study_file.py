import pytest

from autotune.core.errors import InputError
from autotune.options.study_file import read_study


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "study.toml").write_text(f'budget = "5m"\n{text}\n')
        return read_study(tmp_path / "study.toml")

    return read


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        ("pipeline = " + "[" * 5000 + "]" * 5000, "nested too deeply", None),
        ("seed = " + "{a = " * 3000 + "1" + "}" * 3000, "nested too deeply", None),
        ("seed" + ".a" * 1500 + " = 1", "nested too deeply", None),
        ("seed = " + "9" * 5000, "not TOML", None),
        (r'pipeline = "C:\Users\me\pipeline.config"', "forward slashes, or in single quotes", 2),
        (r'pipeline = "data\new\train.config"', "forward slashes, or in single quotes", 2),
        (r"pipeline = 'C:\models\pipeline.config'", "is a Windows path", 2),
        (r"train_records = ['a.record', '\\server\b.record']", "is a Windows path", 2),
        ("```", "Remove the ``` lines", 2),
        ('pipeline = ["a.config", "b.config"]', "a study file for each", 2),
        ('label_map = ["a.pbtxt", "b.pbtxt"]', "Give one value", 2),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_says_how_to_fix_it(read, text, words, line):
    with pytest.raises(InputError, match=words) as raised:
        read(text)
    assert [finding.line for finding in raised.value.findings] == [line]


def test_an_environment_beside_the_study_file_is_found_from_any_folder(read, tmp_path, monkeypatch):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    monkeypatch.setenv("CONDA_PREFIX", "/opt/tf")
    assert read('python = ".venv"').python == str(tmp_path / ".venv")
    assert read('python = "$CONDA_PREFIX"').python == "/opt/tf"
    assert read('python = "python3"').python == "python3"


def test_a_relative_path_with_backslashes_is_the_same_path(read, tmp_path):
    found = read("pipeline = 'configs\\a.config'\ntrain_records = ['data\\train.record']")
    assert found.pipeline == str(tmp_path / "configs/a.config")
    assert found.train_records == (str(tmp_path / "data/train.record"),)
