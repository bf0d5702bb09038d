"""Every flag, JSON key and API name of commit 6c85f9e still exists. More may have been added."""

import json
from pathlib import Path

from tests.support import forked, interface

RELEASED = json.loads(Path(__file__).with_name("released-interface.json").read_text())


def missing(kind, found):
    return sorted(set(RELEASED[kind]) - set(found))


def test_every_released_flag_exists():
    assert missing("flags", interface.flags()) == []


def test_every_released_api_name_exists():
    assert missing("api", interface.api_names()) == []


def test_every_released_json_key_is_printed(fake_trainer, tmp_path):
    autotune = forked.command_line(fake_trainer, tmp_path)
    printed = interface.json_keys(lambda *words: autotune(*words)[1], tmp_path)
    assert missing("json", printed) == []
