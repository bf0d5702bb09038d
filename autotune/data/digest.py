"""Hashes data files by their contents alone, so that moving the files does not change the hash."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from autotune.core.units import MIB
from autotune.data.scan import Scan

# Larger data is sampled: about this much is read, in blocks that are spread evenly through it.
_MAX_READ_BYTES = 256 * MIB
_BLOCK_BYTES = 64 * 1024


def digest_files(paths: Iterable[Path], prefix: bytes = b"") -> str:
    """Hash `prefix` and the files' sizes and contents.

    Saved runs hold these hashes, so a change to the algorithm would make their data look changed.
    """
    digest, sizes = hashlib.sha256(prefix), [(path, path.stat().st_size) for path in paths]
    total = sum(size for _, size in sizes)
    stride = _BLOCK_BYTES * (1 + total // _MAX_READ_BYTES)
    for path, size in sizes:
        digest.update(size.to_bytes(8))
        with path.open("rb") as file:
            for offset in range(0, size, stride):
                file.seek(offset)
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:16]


def digest_records(paths: Iterable[Path], scans: Sequence[Scan]) -> str:
    """Hash the files, and append the records' checksum if the scans have read them all.

    The checksum notices edits between the sampled blocks. Compare results with `same_digest`.
    """
    checksum = f"{sum(scan.checksum for scan in scans) % 2**32:08x}"
    return digest_files(paths) + (checksum if all(scan.whole for scan in scans) else "")
