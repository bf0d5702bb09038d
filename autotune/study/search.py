"""The `search` command: check the inputs, open the run's folder and Optuna study, and search."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from autotune.core.errors import InputError, StorageError, TrainerError
from autotune.core.files import FULL_DISK, remove_leftovers, scratch_folder
from autotune.core.finding import Finding, Severity
from autotune.core.generation import TF1
from autotune.core.progress import Progress
from autotune.core.result import Objective, Result
from autotune.core.trial import Outcome
from autotune.core.units import format_duration
from autotune.data.demo import write_demo
from autotune.options.request import RESULTS, SearchRequest
from autotune.options.settings import memory_of, source_of
from autotune.prepare import preflight
from autotune.runtime import host
from autotune.runtime.limits import Limits, resolve
from autotune.runtime.session import prepare_workers
from autotune.runtime.trainer import Trainer
from autotune.space.problem import Problem
from autotune.space.space import Space
from autotune.store.database import Address
from autotune.store.run_folder import STUDY_NAME, RunFolder
from autotune.study.driver import Driver, Inputs, SearchRun
from autotune.study.fingerprint import fingerprint_of
from autotune.study.open_study import OpenStudy, extended_budget, open_study
from autotune.study.reporting import write_report
from autotune.worker import messages

_SCANNING_SHARE = 0.1  # Checking the records may take this share of the budget.


def search(request: SearchRequest, progress: Progress, started: float) -> SearchRun:
    """Run or resume a search. `started` is the monotonic time at which its budget began."""
    try:
        if request.resumed and (finished := _if_finished(request.resumed, request, progress)):
            return finished
        with contextlib.ExitStack() as stack:
            return _search(request, progress, started, stack)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        places = f"{error.filename or request.out or RESULTS} and {tempfile.gettempdir()}"
        message = f"the disk is full. Earlier results and the trials so far are safe. Check the space in {places}, and continue with --resume"
        raise StorageError(message) from error


def _search(
    request: SearchRequest, progress: Progress, started: float, stack: contextlib.ExitStack
) -> SearchRun:
    pipeline, history, resumed = request.settings.pipeline, request.history, request.resumed
    if request.out and not resumed:
        RunFolder(request.out).refuse_if_used(for_demo=pipeline is None)
    if history:
        history.refuse_if_users_files()
        if pipeline is None and not resumed:
            message = f"there is no pipeline.config in {Path.cwd()}, and the built-in demo cannot be tuned in a history of nightly runs. Name your config, as an argument or as `pipeline` in the study file"
            raise InputError.of(message)
    limits = resolve(memory_of(request.settings))

    @functools.cache
    def folder() -> RunFolder:
        """Make the folder only when it is needed, so that refused inputs leave none behind."""
        made = resumed or RunFolder.create(request.out, history.path if history else RESULTS)
        stack.enter_context(made.occupied())
        remove_leftovers(made.path)
        return made

    if pipeline is None:
        progress.say(
            "There is no pipeline.config here, so this tunes the built-in demo: a small SSD on generated images."
        )
        if not Path(pipeline := str(folder().demo / "pipeline.config")).exists():
            write_demo(folder().demo)
    scratch = stack.enter_context(scratch_folder())
    inputs = _check(request, Path(pipeline), limits, scratch, progress, started)
    name: str | None
    if resumed:
        address, name = folder().study_at(request.settings.storage)
    elif request.settings.storage:
        address, name = request.settings.storage, None
    else:
        address, name = Address.of_file(folder().storage), STUDY_NAME
    opened = open_study(address, name, request, inputs.fingerprint, inputs.inspection)
    study = stack.enter_context(opened)
    if address.shared:
        folder().point_to(address, study.store.name)
    origin = _start_clock(study, started + inputs.trainer.install_seconds, progress)
    run = Driver(request, inputs, study, folder(), progress).run(origin)
    _raise_if_untrainable(run.result, inputs, Path(pipeline))
    return run


def _if_finished(folder: RunFolder, request: SearchRequest, progress: Progress) -> SearchRun | None:
    """If the run is finished and gets no more time, rewrite its files and return it."""
    with folder.occupied(), folder.opened(request.settings.storage) as store:
        if not store.finished or extended_budget(store, request):
            return None
        more = format_duration(2 * request.settings.budget).replace(" ", "")
        message = f"This run has finished, so there is nothing to resume. To give it more time, add --budget {more}."
        progress.say(message)
        folder.keep_copy(store)
        remove_leftovers(folder.path)
        return SearchRun(write_report(folder, store.stored(), progress), folder, None)


def _check(
    request: SearchRequest,
    pipeline: Path,
    limits: Limits,
    scratch: Path,
    progress: Progress,
    started: float,
) -> Inputs:
    """Find the trainer, check the config and its data, and build the search space."""
    settings = request.settings
    source, seconds = source_of(pipeline, settings), settings.budget
    trainer = preflight.trainer_for(source, progress, started + seconds)
    deadline = started + trainer.install_seconds + seconds
    if not request.resume:
        progress.deadline(deadline)
    inspection = preflight.inspect_source(
        source, trainer, scratch, progress, seconds * _SCANNING_SHARE, deadline
    )
    launch, limits = prepare_workers(trainer, inspection.generation, limits)
    findings = [*limits.findings, *preflight.findings_for_training(inspection, trainer)]
    assert inspection.train is not None
    problem = Problem(
        inspection.config,
        inspection.train.scanned.summary,
        inspection.generation,
        settings.bounds,
        settings.length,
        settings.objective,
        settings.only_measured,
        limits.replicas,
        settings.max_latency,
    )
    launch = replace(launch, probe_environment=probe_speedups(problem, trainer, limits))
    space = Space(problem)
    findings += (Finding(Severity.NOTE, note) for note in space.notes)
    fingerprint = fingerprint_of(inspection, trainer, limits)
    return Inputs(trainer, inspection, launch, limits, space, fingerprint, findings, scratch)


def probe_speedups(problem: Problem, trainer: Trainer, limits: Limits) -> Mapping[str, str]:
    """Return environment variables that speed up probes, on the CPUs where a gain was measured.

    If an option limits or optimizes speed, return none: probes must then run at the user's speed.
    """
    seconds = problem.max_latency_seconds or problem.length.seconds
    asks_about_speed = seconds or problem.objective is Objective.THROUGHPUT
    if asks_about_speed or limits.gpus or not (trainer.built_in and host.is_x86()):
        return {}
    threads = messages.ONE_THREAD_PER_OPERATION if host.usable_cores() == 2 else {}
    return messages.FAST_KERNELS | threads


def _start_clock(study: OpenStudy, started: float, progress: Progress) -> float:
    """Announce the deadline. Return the budget's monotonic start, set back by any time spent."""
    spent, seconds = study.spent_seconds, study.request.settings.budget
    origin = (time.monotonic() if study.has_other_drivers else started) - (spent or 0)
    if spent is not None:
        doing = "Joining" if study.has_other_drivers else "Resuming"
        left = format_duration(max(0, origin + seconds - time.monotonic()))
        progress.say(f"{doing} the search `{study.store.name}`, with {left} left.")
    progress.deadline(origin + seconds)
    return origin


def _raise_if_untrainable(result: Result, inputs: Inputs, pipeline: Path) -> None:
    """Raise an error if all trials were invalid or all crashed, as no other candidate would work."""
    outcomes = {trial.measured.outcome for trial in result.trials}
    reason = result.trials[-1].measured.reason if result.trials else None
    if outcomes == {Outcome.INVALID}:
        message = f"the Object Detection API cannot train this config: {reason}"
        raise InputError.of(message, pipeline)
    if outcomes == {Outcome.CRASHED}:
        hint = ". This TF1 config may need TensorFlow 1.15: name that environment with --python"
        tf1_on_built_in = inputs.inspection.generation is TF1 and inputs.trainer.built_in
        raise TrainerError(f"the trainer does not work: {reason}{hint * tf1_on_built_in}")
