"""What a search's report says in words."""

import pytest

from autotune.core.result import (
    AugmentationCost,
    Basis,
    Change,
    MemoryUse,
    Model,
)
from autotune.core.units import GIB
from autotune.report import pages, words
from autotune.store.trial_store import Stored
from tests.report.results import ADAM, run, summary, trial
from tests.support.simulation import simulate


def test_a_prior_is_never_worded_as_a_measurement():
    change = Change("optimizer", "momentum", "adam", "best on 3 of 4 data sets", Basis.PRIOR)
    result = run(changes=(change,), gain=None)
    page = pages.run_page(Stored(result, "", "", {}), {})
    for text in (page, summary(result), "\n".join(words.result_lines(result))):
        assert "other data, and was not shown to be better on yours" in text
        assert "measured" not in text.lower() and "interval" not in text


def test_a_schedule_that_differed_between_probes_is_listed_as_compared():
    result = run(*(trial(ADAM.but(schedule=name), 0.5) for name in ("cosine", "held_cosine")))
    assert "schedule (2 values)" in summary(result)


def test_the_report_defines_the_terms_that_it_uses(project, library):
    result = simulate(project, library, budget=500).result
    assert '"Confirmed" means' in summary(result)
    assert f"the limit is {result.winner.length.allowed_steps:,} steps" in summary(result)
    assert "held_cosine is" in summary(run(trial(ADAM.but(schedule="held_cosine"), 0.5)))
    assert "held_cosine" not in summary(run(trial(ADAM, 0.5)))


@pytest.mark.parametrize("finished", [True, False])
def test_the_report_says_whether_training_is_left(finished):
    result = run(model=Model("model", 2000 if finished else 500, 2000, finished, 0.5))
    assert ("No training is left" in summary(result)) == finished


def test_an_augmentations_cost_says_whether_the_tuned_config_has_it():
    names = "random_crop_image", "random_adjust_hue"
    costs = tuple(AugmentationCost((name,), -GIB, 0.25) for name in names)
    *_, used, unused = words.fact_lines(run(memory=MemoryUse(1, 1, 1), augmentation_costs=costs))
    assert "random_crop_image, which the tuned config uses, showed +25% training time" in used
    assert "does not use" in unused and "MiB" not in unused
