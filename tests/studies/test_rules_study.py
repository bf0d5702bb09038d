"""The configs of the rules benchmark make the changes that their names say."""

from studies.benchmarks import rules


def test_the_batch_norm_parts_set_every_decay(shared, library, tmp_path):
    given = rules.given_config("cards", shared, tmp_path, library.schema)
    for part, decay in (("slow-batch-norm", "0.999"), ("quick-batch-norm", "0.98")):
        assert rules._PARTS[part](given, tmp_path).text.count(f"decay: {decay},") == 2
