import pytest

from autotune.core.units import GIB, MIB, Share, format_duration, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("20m", 1200), ("1h30m", 5400), ("90 s", 90), ("1.5 hours", 5400), (" 2H ", 7200)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (0.9994, "999 ms"), (0.9996, "1 s"), (1.5, "1.5 s"), (89.6, "90 s")],
)
def test_a_duration_keeps_two_digits_and_has_no_exponent(seconds, text):
    assert format_duration(seconds) == text


@pytest.mark.parametrize("text", ["20", "1:30", "1h30", "-5m", "0s", "", "m", "20 months", "1,5h"])
def test_an_ambiguous_duration_is_refused(text):
    with pytest.raises(ValueError, match="20m"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("6G", 6 * GIB),
        ("6 GiB", 6 * GIB),
        ("2.5gib", 2560 * MIB),
        ("6GB", 6 * 10**9),
        ("512Mi", 512 * MIB),
        ("80%", Share(0.8)),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["6", "0G", "120%", "0%", "-1G", "6 gigs", "2,5G"])
def test_an_ambiguous_size_is_refused(text):
    with pytest.raises(ValueError, match="6GiB"):
        parse_size(text)
