import pytest


@pytest.mark.parametrize(
    ("worker", "code", "outcome"),
    [
        ({}, 0, "ok"),
        ({"mib": 2000}, 3, "host_oom"),
        ({"divergence": "the loss was nan at step 100"}, 3, "diverged"),
    ],
)
def test_train_names_how_it_ended(autotune, project, worker, code, outcome):
    found, document, _ = autotune(
        "train", project.config, "--model-dir", "model", "--host-memory", "300MiB", worker=worker
    )
    assert (found, document["outcome"], document["ap50"]) == (
        code,
        outcome,
        0.5 if outcome == "ok" else None,
    )
