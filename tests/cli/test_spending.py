"""How a search uses the cores and the time that it is given, around a fake worker."""

import itertools

import pytest

from autotune.runtime import host

pytestmark = pytest.mark.slow

SPACE = ("--batch-size", 8, "--resolution", 128, "--epsilon", 1, "--optimizer", "rmsprop")


@pytest.mark.skipif(host.usable_cores() < 2, reason="takes two cores")
def test_probes_run_side_by_side_and_the_winners_speed_is_from_one_alone(autotune, project):
    worker = {"step_seconds": 0.002}
    search = ("search", project.config, *SPACE, "--budget", "40s", "--workers", 2)
    code, result, _ = autotune(*search, worker=worker)
    assert (code, result["status"]) == (0, "confirmed")
    before = itertools.takewhile(lambda trial: trial["stage"] != "confirm", result["trials"])
    probes = [trial for trial in before if trial["ap"] is not None]
    assert {(trial["cores"], trial["alone"]) for trial in probes} == {
        (host.usable_cores() // 2, False)
    }
    assert any(
        later["started_seconds"] < first["ended_seconds"]
        for first, later in itertools.pairwise(probes)
    )
    # Neither slot takes over the fit's worker, which has the whole machine's threads.
    first_two = sorted(probes, key=lambda trial: trial["started_seconds"])[:2]
    assert all(trial["cold_start_seconds"] for trial in first_two)
    alone = [trial["images_per_second"] for trial in result["trials"] if trial["alone"]]
    assert result["trials"][0]["alone"] and result["winner"]["images_per_second"] in alone


def test_more_time_confirms_a_finished_run_that_had_none_left_for_it(autotune, unscored):
    search = ("search", unscored.config, *SPACE, "--out", "run", "--budget", "32s")
    _, short, _ = autotune(*search, worker={"import_seconds": 9})
    assert short["status"] == "unconfirmed"

    code, longer, _ = autotune("search", "--resume", "--out", "run", "--budget", "3m")
    assert (code, longer["status"], longer["budget_seconds"]) == (0, "confirmed", 180)
    assert longer["trials"][: len(short["trials"])] == short["trials"]


def test_a_probe_that_runs_out_of_time_while_it_is_scored_keeps_its_steps(autotune, project):
    search = ("search", project.config, *SPACE, "--budget", "35s", "--workers", 1)
    _, result, _ = autotune(*search, worker={"scoring_seconds": 600})
    (stopped,) = (trial for trial in result["trials"] if trial["first_step"] == 0)
    assert (stopped["outcome"], stopped["ap"]) == ("timeout", None)
    assert result["model"]["step"] >= stopped["steps"] > 0
