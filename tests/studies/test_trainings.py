import json
from dataclasses import replace
from operator import attrgetter
from unittest import mock

import numpy as np
import pytest

from autotune.check.contradictions import batch_norm_decays
from autotune.pipeline import family, schedule
from autotune.space.portfolio import PORTFOLIO
from studies.benchmarks.trainings import analysis, fit, page, plan, playback, replay, rivals
from studies.benchmarks.trainings.table import TABLE, Row, recorded_rows
from studies.benchmarks.trainings.tasks import FINE_TUNING_TASKS, Task
from studies.benchmarks.trainings.training import exact_mean


def row(data_set, name, test_ap, rung_ap=0.1, **run):
    return Row(
        plan.Run(Task(data_set), name, plan.REFERENCE, **run), (rung_ap,) * 4, test_ap, test_ap
    )


def test_the_committed_page_shows_the_committed_table():
    assert page.PAGE.read_text() == page.page(recorded_rows())


def test_every_recorded_run_is_planned_and_has_the_planned_recipe():
    planned = {run.path(TABLE): run for run in plan.planned()}
    recorded = list(TABLE.glob("*/*.json"))
    assert recorded
    for path in recorded:
        recipe = json.dumps(vars(planned[path].recipe), default=attrgetter("value"))
        assert json.loads(path.read_bytes())["recipe"] == json.loads(recipe), path


def test_every_fine_tuning_task_plans_the_same_recipes():
    by_task = analysis.grids(Row(run, (), 0, 0) for run in plan.planned())
    assert all(by_task[task].keys() == plan.FINE_TUNING.keys() for task in FINE_TUNING_TASKS)


def test_the_best_single_recipe_has_the_least_regret_of_those_recorded_everywhere():
    rows = [row("a", "x", 0.5), row("a", "y", 0.4), row("a", "z", 0.9)]
    rows += [row("b", "x", 0.2), row("b", "y", 0.4), row("b", "x", 0.9, seed=1)]
    by_task = analysis.grids(rows)
    assert analysis.best_single_recipe(by_task) == "y"
    assert analysis.regret(by_task[Task("a")], "y") == pytest.approx(0.5)


def test_a_rung_that_reverses_the_final_order_correlates_negatively():
    grid = {
        name: row("a", name, ap, 1 - ap) for name, ap in zip("xyz", (0.1, 0.2, 0.4), strict=True)
    }
    assert analysis.rank_correlations(grid) == pytest.approx([-1, -1, -1, -1, 1])
    del grid["z"]
    assert analysis.rank_correlations(grid) == [None] * 5


def test_a_diverged_training_scores_zero_from_there_on(tmp_path):
    path = next(plan.planned()).path(tmp_path)
    path.parent.mkdir()
    figures = {"rungs": [{"ap": 0.2, "resampled": [200]}], "divergence": "the loss was nan"}
    path.write_text(json.dumps(figures | {"makes_boxes_tiny": False}))
    (found,) = recorded_rows(tmp_path)
    assert (found.rung_aps, found.test_ap) == ((0.2, 0, 0, 0), 0)


def test_a_recipe_holds_its_learning_rate_for_half_of_the_run(shared, library, tmp_path):
    given = Task("signs").given(shared, tmp_path, library)
    config = replace(plan.REFERENCE, resolution=0.7).applied_to(given, 1300)
    cosine = config.get(schedule.known_schedule(config).path)
    assert (cosine.warmup_steps + cosine.hold_base_rate_steps, cosine.total_steps) == (650, 1300)
    assert family.size_of(config) == (224, 224)
    decays = [config.get(path) for path in batch_norm_decays(config.message.model, ("model",))]
    assert decays == pytest.approx([0.98, 0.98])


def made_up(data_set, **final_aps):
    """Return a task's rows. Each training has a fixed share of its final AP at each rung."""
    rows = []
    for name, ap in final_aps.items():
        name, curve = name.replace("_", "-"), [ap * share for share in (0.3, 0.5, 0.7, 0.9, 1)]
        run = plan.Run(Task(data_set), name, plan.FINE_TUNING[name])
        rows.append(Row(run, tuple(curve[:4]), ap, ap, tuple((value,) for value in curve)))
    return rows


def test_the_portfolio_adds_the_recipe_that_helps_where_the_first_does_not():
    rows = made_up("a", adam_1e_3=0.8, adam_3e_4=0.79, batch_8=0.2)
    rows += made_up("b", adam_1e_3=0.4, adam_3e_4=0.39, batch_8=0.6)
    rows += made_up("hardly-begun", adam_1e_3=0.1)
    assert fit.members(analysis.complete_grids(rows)) == ["adam-1e-3", "batch-8", "adam-3e-4"]


def test_a_recipe_that_makes_boxes_tiny_is_judged_and_replayed_at_a_higher_resolution():
    rows = made_up("large", adam_1e_3=0.8, batch_8=0.85, **{"320px": 0.5})
    rows += made_up("small", **{"320px": 0.6})
    tiny = made_up("small", adam_1e_3=0.1, batch_8=0.5)
    grids = analysis.complete_grids(rows + [replace(one, makes_boxes_tiny=True) for one in tiny])
    assert fit.members(grids) == ["adam-1e-3", "batch-8", "320px"]
    assert fit.members_for(grids[Task("small")], grids) == ["320px"]


@pytest.mark.parametrize(("budget", "emitted"), [(0.2, "adam-1e-3"), (3, "batch-8")])
def test_a_replay_leaves_the_first_member_only_if_it_has_time_to_compare(budget, emitted):
    (grid,) = analysis.grids(made_up("a", adam_1e_3=0.3, adam_3e_4=0.2, batch_8=0.8)).values()
    members, case = ["adam-1e-3", "batch-8"], playback.Case(grid, budget, seed=0)
    ending = playback.search(case, PORTFOLIO, members)
    assert (ending.name, ending.progress == 1) == (emitted, budget == 3)
    assert rivals.tpe_with_hyperband(case, members) == emitted


def test_nothing_of_a_data_set_is_fitted_for_its_own_replay():
    rows = made_up("a", adam_1e_3=0.8, batch_8=0.2) + made_up("b", adam_1e_3=0.2, batch_8=0.8)
    first, second = replay.held_out(analysis.complete_grids(rows))
    assert (first.members[0], first.portfolio.data_sets) == ("batch-8", ("b",))
    assert (second.members[0], second.portfolio.data_sets) == ("adam-1e-3", ("a",))


@pytest.mark.slow
@pytest.mark.parametrize(("data_sets", "share"), [("abc", 0.3), ("abcde", 0.2)])
def test_a_parameter_is_fitted_only_on_enough_tasks(data_sets, share):
    """All members are equally good, so the least exploring gives the best model."""
    aps = {"adam_1e_3": 0.8, "adam_3e_4": 0.8, "batch_8": 0.8}
    rows = [row for data_set in data_sets for row in made_up(data_set, **aps)]
    assert fit.fitted(analysis.complete_grids(rows)).exploration_share == share


@pytest.mark.slow
def test_the_committed_portfolio_is_the_one_that_the_table_gives():
    assert fit.fitted(analysis.complete_grids(recorded_rows())) == PORTFOLIO


def test_spare_time_goes_to_a_sound_rival_before_the_tutorials_config():
    (grid,) = analysis.grids(made_up("a", adam_1e_3=0.8, tutorial=0.7, batch_8=0.6)).values()
    case, score = playback.Case(grid, 2.8, seed=0), playback.Case.score
    with mock.patch.object(playback.Case, "score", autospec=True, side_effect=score) as scored:
        playback.search(case, PORTFOLIO, ["adam-1e-3", "batch-8"])
    trained = [call.args[1] for call in scored.call_args_list if call.args[2] == 1]
    assert trained == ["adam-1e-3", "batch-8"]


def test_averaging_leaves_the_statistics_of_a_frozen_layer_exactly_as_they_were():
    frozen = np.random.default_rng(0).random(100, np.float32)
    assert np.array_equal(exact_mean([frozen] * 9), frozen)


def test_the_tutorials_config_does_not_take_the_time_for_an_early_lead():
    (grid,) = analysis.grids(made_up("a", adam_1e_3=0.7, tutorial=0.9, batch_8=0.5)).values()
    ending = playback.search(playback.Case(grid, 1.6, seed=0), PORTFOLIO, ["adam-1e-3", "batch-8"])
    assert ending == playback.Ending("adam-1e-3", progress=1)
