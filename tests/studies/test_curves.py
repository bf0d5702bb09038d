"""The recorded table, and the policy replayed on it."""

import pytest

from studies.curves import matches, page, replay
from studies.curves.table import TABLE, rows_of
from studies.curves.tasks import TASKS

RECORDED = [task for task in TASKS if rows_of(task)]


@pytest.mark.parametrize("task", RECORDED)
@pytest.mark.parametrize("images_per_second", [5, 20, 100])
def test_a_replayed_search_is_confirmed_in_its_budget(shared, library, task, images_per_second):
    space, held_out = replay.prepared(TASKS[task], shared, library)
    run = replay.replay(space, held_out, rows_of(task), 1200, images_per_second)
    assert run.result.status == "confirmed" and run.result.elapsed_seconds < 1200
    assert run.result.trials[0].measured.images_per_second == pytest.approx(
        images_per_second, rel=0.2
    )
    assert sum(bool(trial.score) for trial in run.result.trials) <= run.curves.probes
    assert run.final_ap <= max(row.final_ap for row in rows_of(task))


@pytest.mark.parametrize("task", RECORDED)
def test_the_stored_matches_give_the_rows_scores_and_resamples(task):
    path, row = min(TABLE.glob(f"{task}/*.npz")), rows_of(task)[0]
    assert matches.load(path, "unseen").average_precision()[0] == pytest.approx(
        row.final_ap, abs=1e-4
    )
    probe = matches.load(path, f"probe-{row.scores[-1].images // row.candidate.batch_size}")
    assert probe.resampled_aps() == pytest.approx(row.scores[-1].resampled_aps, abs=6e-4)


def test_the_page_is_of_the_committed_table():
    assert (TABLE.parents[2] / "docs/curves.md").read_text() == page.page()
