from autotune.core.result import same_digest
from autotune.data import digest
from autotune.data.record_problems import Expectations
from autotune.data.scan import scan
from tests.support.inputs import record, write_records


def test_a_box_that_moved_between_the_sampled_blocks_changes_the_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "_MAX_READ_BYTES", 1)
    monkeypatch.setattr(digest, "_BLOCK_BYTES", 64)

    def digests(ymin):
        records = [record(), record(boxes=[(ymin, 0.2, 0.5, 0.6)])]
        files = [write_records(tmp_path / "records", records)]
        scans = scan(files, Expectations()), scan(files, Expectations(), max_seconds=0)
        return [digest.digest_records(files, [scanned]) for scanned in scans]

    (before, sampled_before), (after, sampled_after) = digests(0.1), digests(0.3)
    assert sampled_before == sampled_after and not same_digest(before, after)
    assert same_digest(before, sampled_before)
