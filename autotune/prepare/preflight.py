"""Does what every command needs first: finds the trainer, and checks the inputs."""

import itertools
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check import trainer_rules
from autotune.check.inspected import Inspection
from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.files import write_text
from autotune.core.finding import Finding, errors
from autotune.core.progress import Progress
from autotune.pipeline import encoding, paths, schedule
from autotune.pipeline.document import Document
from autotune.runtime.trainer import Trainer, find_trainer


@dataclass(frozen=True)
class Source:
    """Names a config, the Python that trains it, and the options that override its fields."""

    pipeline: Path
    python: str | None = None
    overrides: Overrides = field(default_factory=Overrides)


def trainer_for(source: Source, progress: Progress, deadline: float | None = None) -> Trainer:
    """Find the trainer. The config is read first, so that a mistyped path starts no install."""
    encoding.read_text(source.pipeline, encoding.MAX_CONFIG_BYTES)
    trainer = find_trainer(source.python, progress, deadline)
    progress.say(f"Trainer: {trainer}")
    return trainer


def inspect_source(
    source: Source,
    trainer: Trainer,
    scratch: Path,
    progress: Progress,
    max_scan_seconds: float = math.inf,
    deadline: float | None = None,
) -> Inspection:
    """Run the checks that need no TensorFlow. Remote files are partly copied to `scratch`."""
    library = trainer.library(scratch, deadline, progress)
    return inspect(source.pipeline, library, source.overrides, progress, max_scan_seconds)


def unsupported_by(trainer: Trainer, inspection: Inspection) -> list[Finding]:
    """Return a finding for each part of the config that the trainer's TensorFlow cannot run."""
    version = trainer.description.tensorflow_version
    return list(trainer_rules.findings(inspection.config, inspection.generation, version))


def findings_for_training(inspection: Inspection, trainer: Trainer) -> list[Finding]:
    """Return the warnings and notes, or raise InputError if the config cannot be trained.

    autotune can train without a validation set, so errors in the evaluation become warnings.
    """
    config = inspection.config
    findings = unsupported_by(trainer, inspection)
    findings += [f if f.stops_training else f.as_warning() for f in inspection.findings]
    if not errors(findings) and (schedule.schedule_of(config) is None or inspection.train is None):
        message = "autotune does not know this optimizer, schedule or kind of input. Use one of the Object Detection API's standard ones"
        findings.insert(0, config.error(("train_config",), message))
    if errors(findings):
        raise InputError(findings)
    return findings


def runnable(inspection: Inspection, folder: Path) -> Document:
    """Return the config with absolute paths. A label map not in UTF-8 is copied into `folder`."""
    config = paths.with_resolved_paths(inspection.config, inspection.inputs)
    for named in inspection.inputs:
        label_map = inspection.label_maps.get(named.reader)
        if named.role is paths.Role.LABEL_MAP and label_map and label_map.source.saved_as:
            config = config.set(named.field, str(_utf8_copy(label_map.source.text, folder)))
    return config


def _utf8_copy(label_map: str, folder: Path) -> Path:
    """Write a label map under an unused name, or reuse an identical copy. Overwrite nothing."""
    names = (folder.absolute() / f"label_map.utf8-{n}.pbtxt" for n in itertools.count())
    for copy in names:
        if not os.path.lexists(copy):
            write_text(copy, label_map)
        if copy.is_file() and copy.read_bytes() == label_map.encode():
            break
    return copy
