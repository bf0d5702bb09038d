import pytest

from autotune.pipeline import encoding, knobs
from tests.support.inputs import DEMO_TEXT


@pytest.mark.parametrize(
    ("codec", "comment"),
    [
        ("cp1251", "Привет"),
        ("cp1251", "размер батча"),
        ("cp1251", "Путь к контрольной точке, изменить перед обучением"),
        ("gbk", "类别数"),
        ("gbk", "预训练模型的路径"),
        ("gbk", "修改为自己的类别数量，不包括背景"),  # noqa: RUF001
        ("shift_jis", "クラス数を変更する"),
        ("cp949", "클래스 수를 변경"),
        ("cp1252", "número de clases, año"),
        ("cp1252", "Größe der Bilder ändern"),
        ("utf-16-le", "类别数"),
        ("utf-16", "число классов"),
    ],
)
def test_one_comment_survives_among_pages_of_ascii(codec, comment):
    text = DEMO_TEXT.replace("batch_size: 8", f"batch_size: 8  # {comment}")
    decoded = encoding.decode(text.encode(codec))
    assert decoded.text == text and decoded.saved_as


@pytest.mark.parametrize("comment", ["Ã©Ã¨ â€™", "¤§¶†‡ ░▒▓ \x7f\x01", "coding: koi8-r, Привет"])
def test_an_edited_utf8_config_keeps_its_other_bytes_however_odd(parse, comment):
    raw = f"# {comment}\n{DEMO_TEXT}".replace("\n", "\r\n").encode()
    decoded = encoding.decode(raw)
    edited = parse(decoded.text).set(knobs.BATCH_SIZE, 4).text.encode()
    assert decoded.saved_as is None and edited == raw.replace(b"batch_size: 8", b"batch_size: 4")
