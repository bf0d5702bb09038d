from tests.support.inputs import record, write_records


def test_check_gives_findings_and_settings_even_with_errors(autotune, project):
    write_records(project.train, [record(), record(boxes=[(0.5, 0, 0.1, 1)])])
    code, document, _ = autotune("check", project.config)
    (finding,) = document["findings"]
    assert (code, finding["severity"], finding["line"], finding["record"]) == (2, "error", None, 1)
    assert document["settings"] == {
        "batch_size": 8,
        "height": 128,
        "width": 128,
        "augmentations": ["random_horizontal_flip"],
        "learning_rate": 0.004,
        "epsilon": 1.0,
    }


def test_check_of_a_missing_file(autotune):
    code, document, _ = autotune("check", "absent.config")
    assert (code, document["settings"], document["findings"][0]["file"]) == (
        2,
        None,
        "absent.config",
    )
