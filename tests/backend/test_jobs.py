import pytest

from autotune.backend.jobs import first_record


@pytest.mark.parametrize(
    ("reader", "step", "records", "expected"),
    [
        ("", 100, 2048, None),
        ("", 0, 10_000, 0),
        ("", 100, 10_000, 800),
        ("", 1500, 10_000, 2000),
        ("shuffle: false", 100, 1000, 800),
        ("shuffle_buffer_size: 64", 100, 1000, 800),
        ("sample_1_of_n_examples: 2", 100, 10_000, 1600),
    ],
)
def test_a_probe_reads_on_from_where_an_unbroken_training_would_be(
    parse, reader, step, records, expected
):
    config = parse(f"train_config {{ batch_size: 8 }} train_input_reader {{ {reader} }}")
    assert first_record(config, step, records) == expected
