import json

import pandas
import pytest

from autotune.core.units import MIB, format_duration
from autotune.report import table, words
from autotune.store.formats import result_json
from tests.support.inputs import record, write_records
from tests.support.simulation import World, simulate

TRIAL_KEYS = {
    *(
        "number",
        "outcome",
        "reason",
        "batch_size",
        "height",
        "width",
        "augmentations",
        "learning_rate",
        "epsilon",
    ),
    *(
        "peak_host_bytes",
        "peak_gpu_bytes",
        "images_per_second",
        "ap",
        "ap50",
        "steps",
        "startup_seconds",
        "train_seconds",
    ),
}


@pytest.fixture
def result(project, library):
    return simulate(
        project, library, World(bytes_per_pixel=12_000, diverges_above=1.0), gib=2.5
    ).result


def test_the_json_has_the_contracts_keys_and_null_for_what_was_not_measured(result):
    document = json.loads(json.dumps(result_json(result), allow_nan=False))
    assert document["format"] == 1
    assert {"status", "budget_seconds", "elapsed_seconds", "baseline", "winner", "trials"} <= set(
        document
    )
    assert all(set(trial) >= TRIAL_KEYS for trial in (document["winner"], *document["trials"]))
    killed = document["trials"][0]
    assert killed["outcome"] == "host_oom"
    assert [killed[key] for key in ("ap", "steps", "images_per_second", "peak_gpu_bytes")] == [
        None
    ] * 4


def test_the_table_has_a_row_for_each_trial(result, tmp_path):
    table.write_table(result.trials, tmp_path / "trials.csv")
    rows = pandas.read_csv(tmp_path / "trials.csv")
    assert set(rows.columns) >= TRIAL_KEYS
    assert rows["peak_host_bytes"].tolist() == [
        trial.measured.peak_host_bytes for trial in result.trials
    ]


def test_the_words_give_the_verdict_each_reason_the_plan_and_the_memory(result):
    text = "\n".join(words.result_lines(result))
    assert text.startswith(result.verdict) and all(
        change.reason in text for change in result.changes
    )
    time = f"an estimated {format_duration(result.plan.hours * 3600)}"
    assert all(
        word in text for word in ("epochs", time, "buffers an estimated", "Evaluate afterwards")
    )


def test_the_memory_is_split_as_the_made_up_machine_holds_it(project, library):
    write_records(project.train, [record({"padding": [bytes(200_000)]})] * 12)
    memory = simulate(project, library, held_out=4).result.memory
    model_bytes = (1000 - 700 + 500) * MIB + 8 * (12 * MIB + 128 * 128 * 900)
    assert memory.runtime_bytes == 700 * MIB
    assert memory.reader_bytes == pytest.approx(2048 * 200_000, rel=0.1)
    assert memory.model_bytes == pytest.approx(model_bytes, rel=0.03)
