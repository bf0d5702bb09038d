"""Make what a search's trials need: three forms of the config, and small record files."""

import glob
import os
from pathlib import Path

from autotune.check import overrides
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding, Severity
from autotune.core.units import counted
from autotune.data import excerpts
from autotune.pipeline import knobs, paths
from autotune.pipeline.document import Document
from autotune.search.buffers import ReaderModel
from autotune.search.emit import Emitter
from autotune.search.lab import Materials
from autotune.search.space import Space
from autotune.study import preflight


def materials_of(
    inspection: Inspection, space: Space, emitter: Emitter, scratch: Path, keep_paths: bool
) -> tuple[Materials, list[Finding]]:
    """`scratch` lies in the run's folder."""
    train, evaluation = inspection.train, inspection.evaluation
    assert train is not None
    runnable = to_probe = preflight.runnable(inspection, scratch.parent)
    findings = []
    if evaluation:
        held_out = evaluation.scanned.summary.total_records
    else:
        split = scratch / "train.record", scratch / "held-out.record"
        trained, held_out = excerpts.hold_out(train.files, *split)
        to_probe = _on_split(runnable, *split)
        findings.append(
            Finding(
                Severity.NOTE,
                f"with no usable evaluation input, the search holds out {counted(held_out, 'training record')} and probes on {trained:,} others. The emitted config trains on all",
            )
        )
    planned_images = emitter.planned_images(runnable, runnable.get(knobs.BATCH_SIZE), None)
    settings = runnable.get(knobs.TRAIN_READER)
    mask_slots = settings.max_number_of_boxes if settings.load_instance_masks else 0
    reader = ReaderModel(
        train.scanned.summary, os.cpu_count() or 1, planned_images, space.framing, mask_slots
    )
    excerpts.copy_frames(reader.worst_records(), scratch / "worst.record")
    return Materials(
        to_emit=inspection.config if keep_paths else runnable,
        to_confirm=runnable,
        to_probe=to_probe,
        reader=reader,
        worst_records=scratch / "worst.record",
        held_out_records=held_out,
        evaluates=evaluation is not None,
        scratch=scratch,
    ), findings


def _on_split(config: Document, train: Path, held_out: Path) -> Document:
    """The evaluation reader is made anew, since whatever it held was of no use."""
    while config.get(paths.EVAL_READERS):
        config = config.remove((*paths.EVAL_READERS, 0))
    weights = (*knobs.TRAIN_READER, "sample_from_datasets_weights")
    while config.get(weights):
        config = config.remove((*weights, 0))
    config = config.set_all((*knobs.TRAIN_READER, *paths.INPUT_PATH), [glob.escape(str(train))])
    return overrides.with_eval_records(config, (glob.escape(str(held_out)),))
