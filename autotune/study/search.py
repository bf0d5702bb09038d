"""One search, from the user's config to the run's folder."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from autotune.core.errors import InputError, StorageError, TrainerError
from autotune.core.files import FULL_DISK
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.result import Result
from autotune.core.trial import Outcome
from autotune.core.units import format_duration
from autotune.data.demo import write_demo
from autotune.probe import limits as limits_module
from autotune.report.files import write_files
from autotune.search import loops
from autotune.search.costs import Budget
from autotune.search.space import space_of
from autotune.store.run_folder import RunFolder
from autotune.study import preflight
from autotune.study.driver import Driver, Inputs, SearchRun
from autotune.study.fingerprint import fingerprint_of
from autotune.study.joining import Admission, Membership, study_for
from autotune.study.request import RESULTS, SearchRequest
from autotune.study.settings import memory_of, source_of

_SCANNING_SHARE = 0.1


def search(request: SearchRequest, progress: Progress, started: float) -> SearchRun:
    """`started` is when the budget began, on the monotonic clock."""
    with _explaining_a_full_disk(request), contextlib.ExitStack() as stack:
        if request.resumed and (finished := _finished(request.resumed, request, progress)):
            return finished
        if not request.resumed:
            RunFolder.refuse_if_used(request.out)
        if history := request.history:
            history.refuse_if_foreign()
        limits = limits_module.resolve(memory_of(request.settings))

        def own_folder() -> RunFolder:
            parent = history.path if history else RESULTS
            made = request.resumed or RunFolder.create(request.out, parent)
            stack.enter_context(made.occupied())
            return made

        folder, pipeline = None, request["pipeline"]
        if pipeline is None:
            progress.say(
                "There is no pipeline.config here, so this tunes the built-in demo: a small SSD on generated images."
            )
            folder = own_folder()
            pipeline = write_demo(folder.path / "demo")
        fetched = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="autotune-")))
        inputs = _checked(request, Path(pipeline), limits, fetched, progress, started)
        if request.resumed or not request.storage:
            folder = folder or own_folder()
        address, name = study_for(request, folder)
        admission = Admission(request, inputs.fingerprint, inputs.inspection.config.text)
        membership = stack.enter_context(admission.to(address, name))
        folder = folder or own_folder()
        if address.shared:
            folder.point_to(address, membership.ledger.study.study_name)
        budget = _budget(membership, started + inputs.trainer.install_seconds, progress)
        run = Driver(request, inputs, membership, folder, progress).run(budget)
    _raise_if_untrainable(run.result, inputs)
    return run


@contextlib.contextmanager
def _explaining_a_full_disk(request: SearchRequest) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        place = error.filename or request.out or RESULTS
        raise StorageError(
            f"the disk is full at {place}. Earlier results and the trials so far are whole. Free some space, and go on with --resume"
        ) from error


def _finished(folder: RunFolder, request: SearchRequest, progress: Progress) -> SearchRun | None:
    """Its files are written again, as it may have died while it wrote them."""
    with folder.occupied(), folder.opened(request.storage) as ledger:
        if not ledger.finished:
            return None
        progress.say("This run has finished, so there is nothing to resume.")
        stored = ledger.stored()
        if folder.pointer.exists():
            folder.keep_copy(ledger)
        folder.remove_scratch()
        write_files(folder, stored)
    return SearchRun(stored.result, folder, None)


def _checked(
    request: SearchRequest,
    pipeline: Path,
    limits: limits_module.Limits,
    fetched: Path,
    progress: Progress,
    started: float,
) -> Inputs:
    source, seconds = source_of(pipeline, request.settings), request.budget_seconds
    trainer = preflight.trainer_for(source, progress, started + seconds)
    budget = Budget(seconds, started + trainer.install_seconds)
    if not request.resume:
        progress.deadline(budget.started + seconds)
    inspection = preflight.inspect_source(
        source,
        trainer,
        fetched,
        progress,
        seconds * _SCANNING_SHARE,
        time.monotonic() + budget.left,
    )
    launch, limits = preflight.in_generation(inspection, trainer, limits)
    findings = [*limits.findings, *preflight.findings_for_training(inspection, trainer)]
    assert inspection.train is not None
    data, loop = inspection.train.scanned.summary, loops.TF1 if inspection.tf1 else loops.TF2
    space = space_of(
        inspection.config, data, request.bounds, limits.replicas, loop.tf1, request.objective
    )
    findings += (Finding(Severity.NOTE, note) for note in space.notes)
    fingerprint = fingerprint_of(inspection, trainer, limits)
    return Inputs(pipeline, trainer, inspection, launch, limits, loop, space, fingerprint, findings)


def _budget(membership: Membership, started: float, progress: Progress) -> Budget:
    """The study's own clock, which stood still while no driver ran."""
    spent, seconds = membership.spent_seconds, membership.budget_seconds
    if spent is None:
        budget = Budget(seconds, started)
    else:
        budget = Budget(
            seconds, (time.monotonic() if membership.beside_others else started) - spent
        )
        doing = "Joining" if membership.beside_others else "Resuming"
        left = format_duration(max(0, seconds - budget.elapsed))
        progress.say(f"{doing} the study `{membership.ledger.study.study_name}`, with {left} left.")
    progress.deadline(budget.started + seconds)
    return budget


def _raise_if_untrainable(result: Result, inputs: Inputs) -> None:
    """Where not even the first probe could run, the fault is not one of memory or time."""
    outcomes = {trial.measured.outcome for trial in result.trials}
    reason = result.trials[-1].measured.reason if result.trials else None
    if outcomes == {Outcome.INVALID}:
        raise InputError.of(f"the library refuses this config: {reason}", inputs.pipeline)
    if outcomes == {Outcome.CRASHED}:
        cure = ". This TF1 config may need TensorFlow 1.15: name that environment with --python"
        tf1_on_built_in = inputs.loop.tf1 and inputs.trainer.built_in
        raise TrainerError(f"the trainer does not work: {reason}{cure * tf1_on_built_in}")
