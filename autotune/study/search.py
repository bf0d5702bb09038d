"""One search, from the user's config to the run's folder."""

import contextlib
import glob
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from autotune.check import overrides
from autotune.check.inspected import Inspection
from autotune.core import interrupts
from autotune.core.errors import InputError, TrainerError
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.result import Machine, Result
from autotune.core.trial import Outcome
from autotune.core.units import counted, format_size
from autotune.data import excerpts
from autotune.data.demo import write_demo
from autotune.pipeline import knobs, paths
from autotune.pipeline.document import Document
from autotune.probe import limits as limits_module
from autotune.probe.pool import Pool
from autotune.probe.runner import Runner
from autotune.report.plot import write_plot
from autotune.report.table import write_table
from autotune.search import loops, proposals
from autotune.search.buffers import ReaderModel
from autotune.search.conclusion import conclude
from autotune.search.costs import Budget, Costs
from autotune.search.emit import Emitter
from autotune.search.lab import Lab, Materials
from autotune.search.options import Bounds, Length
from autotune.search.space import Space, space_of
from autotune.search.stages import run_stages
from autotune.search.standing import Standing
from autotune.store.run_folder import RunFolder
from autotune.study import preflight
from autotune.study.preflight import Source

_SCANNING_SHARE = 0.1


@dataclass(frozen=True)
class SearchRequest:
    """`demo` puts the demo's config in the place of `source.pipeline`."""

    source: Source
    budget_seconds: float
    demo: bool = False
    out: Path | None = None
    seed: int = 0
    keep_paths: bool = False
    memory: limits_module.Request = field(default_factory=limits_module.Request)
    bounds: Bounds = field(default_factory=Bounds)
    length: Length = field(default_factory=Length)


@dataclass(frozen=True)
class SearchRun:
    result: Result
    folder: RunFolder
    interrupted_by: int | None


def search(request: SearchRequest, progress: Progress, started: float) -> SearchRun:
    """`started` is when the budget began, on the monotonic clock."""
    RunFolder.refuse_if_used(request.out)
    limits = limits_module.resolve(request.memory)
    source, folder = request.source, None
    if request.demo:
        folder = RunFolder.create(request.out)
        source = replace(source, pipeline=write_demo(folder.path / "demo"))
    trainer = preflight.trainer_for(source, progress, started + request.budget_seconds)
    budget = Budget(request.budget_seconds, started + trainer.install_seconds)
    progress.deadline(budget.started + budget.seconds)

    with contextlib.ExitStack() as stack:
        fetched = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="autotune-")))
        inspection = preflight.inspect_source(
            source,
            trainer,
            fetched,
            progress,
            budget.seconds * _SCANNING_SHARE,
            time.monotonic() + budget.left,
        )
        launch, limits = preflight.in_generation(inspection, trainer, limits)
        findings = [*limits.findings, *preflight.findings_for_training(inspection, trainer)]
        assert inspection.train is not None
        data, loop = inspection.train.scanned.summary, loops.TF1 if inspection.tf1 else loops.TF2
        space = space_of(inspection.config, data, request.bounds, limits.replicas, loop.tf1)
        findings += (Finding(Severity.NOTE, note) for note in space.notes)

        folder = folder or RunFolder.create(request.out)
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=folder.path))
        )
        emitter = Emitter(request.length, loop.tf1)
        materials = _materials(inspection, request, space, emitter, folder, scratch, findings)
        for finding in findings:
            progress.finding(finding)
        progress.say(
            f"Host memory limit: {format_size(limits.host_bytes)}. Results go to {folder.path}"
        )

        study = folder.create_study(
            proposals.sampler(request.seed), proposals.pruner(), inspection.config.text
        )
        standing, interrupted_by = Standing(), None
        with Pool(launch, limits, folder.logs) as pool:
            lab = Lab(
                Runner(pool),
                proposals.Proposals(study, space),
                materials,
                emitter,
                Costs(budget, loop),
                progress,
                request.seed,
            )
            try:
                run_stages(lab, space, standing)
            except interrupts.Interrupted as interrupt:
                interrupted_by = interrupt.signal_number

        with contextlib.suppress(interrupts.Interrupted), interrupts.deferred():
            machine = Machine(
                limits.hardware, str(trainer), limits.host_bytes, limits.gpu_bytes, loop.script
            )
            result, emitted = conclude(lab, space, standing, machine, interrupted_by is not None)
            for finding in result.findings:
                progress.finding(finding)
            write_table(result.trials, folder.table)
            write_plot(result, folder.plots / "candidates.png")
            result = replace(
                result,
                elapsed_seconds=round(budget.elapsed, 1),
                findings=(*findings, *result.findings),
                train_command=_train_command(request, folder) if emitted else None,
            )
            folder.write_result(study, result, emitted.text if emitted else None)
    _raise_if_untrainable(result, source, loop.tf1 and trainer.built_in)
    return SearchRun(result, folder, interrupted_by)


def _raise_if_untrainable(result: Result, source: Source, tf1_on_built_in: bool) -> None:
    """Where not even the first probe could run, the fault is not one of memory or time."""
    outcomes = {trial.measured.outcome for trial in result.trials}
    if outcomes == {Outcome.INVALID}:
        raise InputError.of(
            f"the library refuses this config: {result.trials[-1].measured.reason}", source.pipeline
        )
    if outcomes == {Outcome.CRASHED}:
        cure = ". This TF1 config may need TensorFlow 1.15: name that environment with --python"
        reason = result.trials[-1].measured.reason
        raise TrainerError(f"the trainer does not work: {reason}{cure * tf1_on_built_in}")


def _materials(
    inspection: Inspection,
    request: SearchRequest,
    space: Space,
    emitter: Emitter,
    folder: RunFolder,
    scratch: Path,
    findings: list[Finding],
) -> Materials:
    train, evaluation = inspection.train, inspection.evaluation
    assert train is not None
    runnable = to_probe = preflight.runnable(inspection, folder.path)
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
        to_emit=inspection.config if request.keep_paths else runnable,
        to_confirm=runnable,
        to_probe=to_probe,
        reader=reader,
        worst_records=scratch / "worst.record",
        held_out_records=held_out,
        evaluates=evaluation is not None,
        scratch=scratch,
    )


def _on_split(config: Document, train: Path, held_out: Path) -> Document:
    """The evaluation reader is made anew, since whatever it held was of no use."""
    while config.get(paths.EVAL_READERS):
        config = config.remove((*paths.EVAL_READERS, 0))
    weights = (*knobs.TRAIN_READER, "sample_from_datasets_weights")
    while config.get(weights):
        config = config.remove((*weights, 0))
    config = config.set_all((*knobs.TRAIN_READER, *paths.INPUT_PATH), [glob.escape(str(train))])
    return overrides.with_eval_records(config, (glob.escape(str(held_out)),))


def _train_command(request: SearchRequest, folder: RunFolder) -> str:
    def words() -> Iterator[str]:
        here = Path.cwd()
        shown = folder.path.relative_to(here) if folder.path.is_relative_to(here) else folder.path
        yield from (
            "autotune",
            "train",
            str(shown / folder.config.name),
            "--model-dir",
            str(shown / "model"),
        )
        if request.source.python:
            yield from ("--python", request.source.python)
        if request.memory.cpu:
            yield "--cpu"

    return shlex.join(words())
