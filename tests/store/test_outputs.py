from autotune.store.outputs import Outputs


def test_a_file_written_after_the_manifest_was_cut_short_can_be_replaced(tmp_path):
    (tmp_path / ".autotune-files").write_text('["cut sh')
    Outputs(tmp_path).write("report.md", "first")
    assert Outputs(tmp_path).write("report.md", "second").read_text() == "second"
