"""Prepare what a search's trials read: the configs, a validation sample and the largest records."""

import glob
from pathlib import Path

from autotune.backend.jobs import TrialInputs
from autotune.check import overrides
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding, Severity
from autotune.core.limits import MemoryLimits
from autotune.core.units import counted
from autotune.costs.reader import reader_of
from autotune.data import excerpts
from autotune.pipeline import knobs, paths
from autotune.pipeline.document import Document
from autotune.prepare import preflight
from autotune.runtime import host
from autotune.search.view import Setup
from autotune.space.lengths import keeping_images
from autotune.space.space import Space

# Stored with each score, with the number of images.
# Change it whenever `excerpts.sample` would choose other records.
_SAMPLE_NAME = "stratified"
_MIN_SCORED, _MAX_SCORED = 100, 2000  # validation images for one score
_TRAINED_PER_SCORED_IMAGE = 128  # images trained on per image scored, which keeps scoring cheap


def prepare_trials(
    inspection: Inspection, space: Space, limits: MemoryLimits, run_folder: Path, scratch: Path
) -> tuple[TrialInputs, Setup, list[Finding]]:
    """Write record files to `scratch`. Return the inputs of the backend and the policy, and notes.

    A trial is scored on the first images of its validation file, so that file is ordered to make
    every prefix a stratified sample. A set small enough to be scored in full is used as it is.
    """
    train, evaluation = inspection.train, inspection.evaluation
    assert train is not None
    confirmation_config = probe_config = preflight.runnable(inspection, run_folder)
    validation, sample_name, notes = scratch / "validation.record", None, []
    trained = train.scanned.summary.total_records
    if evaluation is None:
        trained, scorable = excerpts.hold_out(train.files, scratch / "train.record", validation)
        probe_config = _on_split(confirmation_config, scratch / "train.record", validation)
        total, sample_name = scorable, _SAMPLE_NAME
        notes.append(
            f"with no usable evaluation input, the search holds out {counted(total, 'training record')} for validation and trains its candidates on {trained:,} others. The tuned config trains on all the records"
        )
    else:
        total = scorable = evaluation.scanned.summary.total_records
        if evaluation.scanned.summary.is_sample:
            notes.append(
                "remote validation records cannot be sampled, so probes score the first ones. Copy the files to this machine if the records are not in random order"
            )
        elif len(frames := excerpts.sample(evaluation.files, _MIN_SCORED + 1)) > _MIN_SCORED:
            frames = frames[:_MAX_SCORED]
            excerpts.copy_frames(frames, validation)
            probe_config = overrides.with_eval_records(
                confirmation_config, (glob.escape(str(validation)),)
            )
            scorable, sample_name = len(frames), _SAMPLE_NAME
    # Memory is measured on the records that need the most of it.
    reader, worst = reader_of(space, host.usable_cores()), scratch / "worst.record"
    excerpts.copy_frames(reader.worst_records(), worst)
    batch_size = space.user.batch_size
    trained_images = batch_size * keeping_images(space.problem, batch_size).allowed_steps
    wanted = max(_MIN_SCORED, trained_images // _TRAINED_PER_SCORED_IMAGE)
    scored, holds_out = min(wanted, _MAX_SCORED, scorable), evaluation is None
    sample_name = sample_name and f"{sample_name}-{scored}"
    return (
        TrialInputs(
            confirmation_config,
            probe_config,
            reader,
            worst,
            trained,
            total,
            scored,
            scratch,
            holds_out,
        ),
        Setup(space, reader, limits, scored, bool(evaluation), validation_sample=sample_name),
        [Finding(Severity.NOTE, note) for note in notes],
    )


def _on_split(config: Document, train: Path, validation: Path) -> Document:
    """Make the config read these two files, replacing its unusable evaluation readers."""
    while config.get(paths.EVAL_READERS):
        config = config.remove((*paths.EVAL_READERS, 0))
    config = paths.with_records(config, knobs.TRAIN_READER, [glob.escape(str(train))])
    return overrides.with_eval_records(config, (glob.escape(str(validation)),))
