"""Identify the data, model, TensorFlow installation and machine that a search's trials ran with.

Trials are reused only if these match. File paths and comments are ignored, so a project can move.
"""

from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core.result import Fingerprint
from autotune.core.units import GIB
from autotune.data.digest import digest_files, digest_records
from autotune.pipeline.document import Document
from autotune.pipeline.paths import Role
from autotune.runtime.host import HostMemory
from autotune.runtime.limits import Limits
from autotune.runtime.trainer import Trainer


def _files(inspection: Inspection, role: Role) -> list[Path]:
    return [path for found in inspection.inputs if found.role is role for path in found.files]


def model_digest(inspection: Inspection, config: Document) -> str:
    """Return the digest of a config without its paths, and of the inspected checkpoint."""
    without_paths = config.replace({found.field: "-" for found in inspection.inputs})
    # A checkpoint's index holds a checksum of every tensor, so its data files need not be read.
    checkpoint = [path for path in _files(inspection, Role.CHECKPOINT) if ".data-" not in path.name]
    return digest_files(checkpoint, without_paths.message.SerializeToString(deterministic=True))


def fingerprint_of(inspection: Inspection, trainer: Trainer, limits: Limits) -> Fingerprint:
    records = [path for reader in inspection.readers for path in reader.files]
    scans = [reader.scanned for reader in inspection.readers]
    installed = trainer.description
    python = installed.python_version.rpartition(".")[0]
    # The digest of the Object Detection API's .proto files stands in for a version of that API.
    protos = digest_files([], installed.descriptors_base64.encode())[:8]
    return Fingerprint(
        data=digest_records([*records, *_files(inspection, Role.LABEL_MAP)], scans),
        model=model_digest(inspection, inspection.config),
        trainer=f"Python {python}, TensorFlow {installed.tensorflow_version}, schema {protos}",
        machine=f"{limits.hardware}, {HostMemory().total_bytes / GIB:.0f} GiB",
    )
