"""A log is read the same whatever its encoding, compression or size."""

import gzip
import io
import random
import tracemalloc

import pytest

from autotune.diagnosis.explain import explain_log
from tests.support.inputs import DEMO_TEXT, image_bytes
from tests.support.logs import START, of_bytes, of_text, steps


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_logs_in_any_encoding_with_colours_and_endless_lines(codec):
    raw = ("é" * 50_000 + "\r\n\x1b[31mKilled\x1b[0m\r\n").encode(codec)
    found = of_bytes(raw)
    assert (found.cause, found.evidence[0].line) == ("host_oom", 2)


@pytest.mark.parametrize("before", [0, 3990, 65530, 300_000])
def test_a_sign_is_found_anywhere_in_a_line_of_any_length(before):
    found = of_text("a", "x" * before + " DataLossError: corrupted record at 0 " + "y" * 100_000)
    assert (found.cause, found.evidence[0].line) == ("bad_data", 2)
    assert "corrupted record" in found.evidence[0].text


def test_a_log_pasted_from_a_web_page_reads_the_same():
    assert of_text("corrupted record at 0".replace(" ", "\N{NO-BREAK SPACE}")).cause == "bad_data"


def test_gzip_is_read_even_when_cut_off():
    whole = gzip.compress(f"{START}\nKilled\n".encode("utf-16"))
    assert of_bytes(whole).evidence[0].line == 4
    cut = of_bytes(whole[:-8])
    assert cut.cause == "host_oom" and "cut off" in cut.advice


@pytest.mark.parametrize("zeros", [1, 2, 5000, 100_001])
def test_zeros_in_a_log_hide_nothing(zeros):
    assert of_bytes(b"\0" * zeros + f"{START}\nKilled\n".encode()).cause == "host_oom"


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"", "is empty"),
        (b" \r\n\n", "is empty"),
        (gzip.compress(b"", mtime=0), "is empty"),
        (DEMO_TEXT.encode(), "but a pipeline config"),
        (image_bytes(), "but a binary file"),
        (random.Random(0).randbytes(100_000), "but a binary file"),
        (b"\x18\0\0\0\x1a\rbrain.Event:2", "but a TensorBoard event file"),
        (b"milk, eggs\n", "not a log"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_empty_file_or_one_that_is_no_log_is_named_as_such(raw, words):
    found = of_bytes(raw)
    assert (found.cause, found.runs) == ("unknown", 0) and words in found.advice


def test_memory_does_not_grow_with_the_log():
    of_text(START)
    stream = io.BufferedReader(io.BytesIO(steps(500_000).encode() + b"x" * 4_000_000))
    tracemalloc.start()
    explain_log(stream)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_500_000
