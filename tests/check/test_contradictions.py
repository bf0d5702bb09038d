"""Tests that contradictory schedule settings are reported and fixed."""

import re

import pytest

from autotune.check import contradictions
from autotune.check.contradictions import RULES, Context
from autotune.core.errors import InputError
from autotune.core.generation import TF1, TF2
from autotune.pipeline import schedule
from tests.support.inputs import DEMO_TEXT

COCO_RECORDS = 117_266
COSINE = re.search(r"cosine_decay_learning_rate \{.*?\}", DEMO_TEXT, re.S)[0]


def manual(*entries, warmup=False):
    steps = " ".join(f"schedule {{ step: {at} learning_rate: {rate} }}" for at, rate in entries)
    return f"manual_step_learning_rate {{ initial_learning_rate: 0.01 warmup: {warmup} {steps} }}"


@pytest.fixture
def fix(parse):
    """Return a function that fixes a config, checks the result, and returns the changes."""

    def fix(*edits, text=DEMO_TEXT, records=400, generation=TF2):
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        config, context = parse(text), Context(generation, records)
        fixed, changes = contradictions.fixed(config, context, RULES)
        assert bool(changes) == bool(contradictions.findings(config, context))
        assert not contradictions.findings(fixed, context)
        assert {change.basis for change in changes.values()} <= {"rule"}
        fix.config = fixed
        return {change.setting: change.after for change in changes.values()}

    return fix


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        (("total_steps: 3000", "total_steps: 3100"), {}),
        (("total_steps: 3000", "total_steps: 50000"), {"total_steps": "3000"}),
        (("total_steps: 3000", "total_steps: 1000"), {"total_steps": "3000"}),
        (("warmup_steps: 100", "warmup_steps: 1000"), {"warmup_steps": "300"}),
        (("decay: 0.95", "decay: 0.997"), {}),
        (("decay: 0.95", "decay: 0.9997"), {"batch norm's decay": "0.9977"}),
        (("decay: 0.95", ""), {"batch norm's decay": "0.9977"}),
        (("decay: 0.95", "decay: 0.9997 train: false"), {}),
        ((COSINE, manual((2000, 0.001), (2700, 0.0001))), {}),
        ((COSINE, manual((1000, 0.001), (1500, 0))), {"the last step boundary": "3000"}),
        (
            (COSINE, manual((2000, 0.1), (90000, 0.01), warmup=True)),
            {"the first step boundary": "300", "the last step boundary": "2700"},
        ),
    ],
)
def test_a_schedule_is_made_to_fit_its_run(fix, edit, changes):
    assert fix(edit) == changes


@pytest.mark.parametrize(("steps", "decay"), [(1600, 0.997), (4700, 0.9997), (47_000, 0.99997)])
def test_batch_norm_is_left_with_a_thousandth_of_its_initial_statistics(fix, steps, decay):
    changes = fix(("3000", str(steps)), ("decay: 0.95", f"decay: {decay}"), records=COCO_RECORDS)
    assert float(changes["batch norm's decay"]) ** steps == pytest.approx(0.001, rel=0.25)


def test_a_cosine_of_no_steps_that_holds_its_learning_rate_is_fixed(fix):
    held = ("warmup_steps: 100", "warmup_steps: 0 hold_base_rate_steps: 10")
    assert fix(("total_steps: 3000", "total_steps: 0"), held) == {"total_steps": "3000"}


def test_boundaries_keep_their_proportions(fix):
    fix((COSINE, manual((900_000, 0.001), (1_200_000, 0.0001))))
    rates = schedule.known_schedule(fix.config)
    assert [fix.config.get(path) for path in rates.steps] == [2025, 2700]


@pytest.mark.parametrize(
    ("generation", "used", "after"), [(TF1, 1, "0.9977"), (TF1, 0, None), (TF2, 1, None)]
)
def test_an_average_of_the_weights_lags_only_in_tf1_and_matters_only_if_used(
    fix, generation, used, after
):
    changes = fix(
        ("use_moving_average: false", "use_moving_average: true"),
        text=f"{DEMO_TEXT}\neval_config {{ use_moving_averages: {used} }}",
        generation=generation,
    )
    assert changes.get("moving_average_decay") == after


@pytest.mark.parametrize(
    ("records", "steps"), [(110, "5000"), (10, "2000"), (5000, None), (None, None)]
)
def test_an_absurd_length_is_cut_and_the_schedule_follows(fix, records, steps):
    changes = fix(("3000", "50000"), records=records)
    assert (changes.get("num_steps"), changes.get("total_steps")) == (steps, steps)


def test_a_tutorials_config_is_fixed(fix, shared):
    text = (shared / "cards/pipeline.config").read_text()
    assert fix(text=text, records=200) == {
        "learning_rate_base": "0.014",
        "warmup_steps": "200",
        "total_steps": "2000",
    }
    assert "warmup_learning_rate: 0.004667" in fix.config.text
    assert "learning_rate_base" in fix((".08", "0.07999999821186066"), text=text)
    for edit in ((".08", "0.05"), ("batch_size: 4", "batch_size: 32")):
        assert "learning_rate_base" not in fix(edit, text=text)


def test_no_rule_fires_on_a_zoo_config_with_data_of_cocos_size(parse, shared):
    checked = 0
    for path in shared.glob("zoo/**/*.config"):
        try:
            config = parse(path.read_text())
        except InputError:
            continue
        if schedule.schedule_of(config):
            checked += 1
            for generation in (TF1, TF2):
                assert not contradictions.findings(config, Context(generation, COCO_RECORDS)), path
    assert checked > 90
