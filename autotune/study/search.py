"""One search, from the user's config to the run's folder."""

import contextlib
import shlex
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core import interrupts
from autotune.core.errors import InputError, StorageError, TrainerError
from autotune.core.files import FULL_DISK
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.result import Fingerprint, Machine, Result
from autotune.core.trial import Outcome
from autotune.core.units import format_duration, format_size
from autotune.data.demo import write_demo
from autotune.probe import limits as limits_module
from autotune.probe.pool import Pool
from autotune.probe.runner import Runner
from autotune.probe.trainer import Trainer
from autotune.probe.worker_process import Launch
from autotune.report.files import write_files
from autotune.search import loops
from autotune.search.conclusion import conclude
from autotune.search.costs import Budget, Costs
from autotune.search.earlier import Earlier
from autotune.search.emit import Emitter
from autotune.search.lab import Lab
from autotune.search.proposals import Proposals
from autotune.search.reign import succession
from autotune.search.space import Space, space_of
from autotune.search.stages import run_stages
from autotune.search.standing import Standing
from autotune.store.ledger import Key
from autotune.store.run_folder import SCRATCH_PREFIX, RunFolder
from autotune.study import nightly, preflight
from autotune.study.fingerprint import fingerprint_of
from autotune.study.joining import Admission, Membership, study_for
from autotune.study.materials import materials_of
from autotune.study.request import RESULTS, SearchRequest
from autotune.study.settings import memory_of, source_of

_SCANNING_SHARE = 0.1


@dataclass(frozen=True)
class SearchRun:
    result: Result
    folder: RunFolder
    interrupted_by: int | None


@dataclass(frozen=True)
class _Inputs:
    """Checked, and ready to be probed."""

    pipeline: Path
    trainer: Trainer
    inspection: Inspection
    launch: Launch
    limits: limits_module.Limits
    loop: loops.Loop
    space: Space
    fingerprint: Fingerprint
    findings: list[Finding]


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
        run = _Driver(request, inputs, membership, folder, progress).run(budget)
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
) -> _Inputs:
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
    return _Inputs(
        pipeline, trainer, inspection, launch, limits, loop, space, fingerprint, findings
    )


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


@dataclass(frozen=True)
class _Driver:
    request: SearchRequest
    inputs: _Inputs
    membership: Membership
    folder: RunFolder
    progress: Progress

    def run(self, budget: Budget) -> SearchRun:
        folder, history, ledger = self.folder, self.request.history, self.membership.ledger
        folder.remove_scratch()
        earlier, standing = Earlier(), Standing()
        if history:
            history.enrol(folder)
            history.tidy()
            earlier = nightly.recall(history, folder, self.inputs.fingerprint, self.progress)
            standing.champion = history.champion

        interrupted_by = None
        with self._lab(budget, earlier) as lab:
            lab.on_checkpoint = lambda: self._store(lab, standing, interrupted=True)
            try:
                lab.checkpoint()
                run_stages(lab, self.inputs.space, standing)
            except interrupts.Interrupted as interrupt:
                interrupted_by = interrupt.signal_number
            except KeyboardInterrupt:  # in a program that keeps its own signal handlers
                interrupted_by = interrupts.CTRL_C

        with contextlib.suppress(interrupts.Interrupted), interrupts.deferred():
            if ledger.leads and not ledger.finished:
                self._store(lab, standing, interrupted=interrupted_by is not None)
            if folder.pointer.exists():
                folder.keep_copy(ledger)
            result = self._write_files(budget)
        return SearchRun(result, folder, interrupted_by)

    @contextlib.contextmanager
    def _lab(self, budget: Budget, earlier: Earlier) -> Iterator[Lab]:
        inputs, folder, ledger = self.inputs, self.folder, self.membership.ledger
        seed = SearchRequest(self.membership.terms["settings"], "")["seed"] or 0
        emitter = Emitter(self.request.length, inputs.loop.tf1)
        with (
            tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder.path) as scratch,
            Pool(inputs.launch, inputs.limits, folder.logs) as pool,
        ):
            materials, findings = materials_of(
                inputs.inspection, inputs.space, emitter, Path(scratch), self.request["keep_paths"]
            )
            inputs.findings.extend(findings)
            for finding in inputs.findings:
                self.progress.finding(finding)
            self.progress.say(
                f"Host memory limit: {format_size(inputs.limits.host_bytes)}. Results go to {folder.path}"
            )
            proposals, costs = Proposals(ledger, inputs.space, seed), Costs(budget, inputs.loop)
            yield Lab(
                Runner(pool),
                ledger,
                proposals,
                materials,
                emitter,
                costs,
                self.progress,
                seed,
                earlier,
            )

    def _store(self, lab: Lab, standing: Standing, interrupted: bool) -> None:
        """While the search runs, what is stored is what an interrupt would give."""
        inputs, limits, terms = self.inputs, self.inputs.limits, self.membership.terms
        machine = Machine(
            *(limits.hardware, str(inputs.trainer), limits.host_bytes, limits.gpu_bytes),
            inputs.loop.script,
        )
        result, emitted = conclude(lab, inputs.space, standing, machine, interrupted)
        config, history = emitted.text if emitted else None, self.request.history
        if not interrupted:
            for finding in result.findings:
                self.progress.finding(finding)
        result = replace(
            result,
            elapsed_seconds=round(result.elapsed_seconds, 1),
            findings=(*inputs.findings, *result.findings),
            train_command=_train_command(self.request, self.folder) if config else None,
            search_command=terms["command"],
            started_at=terms["started_at"],
            fingerprint=inputs.fingerprint,
        )
        if history and config:
            decided = succession(standing, len(lab.earlier.learnt), result.objective)
            result = replace(result, succession=decided)
            result = nightly.publish(history, self.folder, result, config, standing)
        standing.users_batch_fits = lab.emitter.users_batch_fits
        lab.ledger.put(Key.STANDING, standing.as_json())
        lab.ledger.put(Key.SPENT_SECONDS, result.elapsed_seconds)
        lab.ledger.put_result(result, config)

    def _write_files(self, budget: Budget) -> Result:
        """From this folder's own storage, as `autotune report` would."""
        with self.folder.opened(self.request.storage) as own:
            stored = own.stored()
            result = stored.result
            if own.finished:  # and so this folder's alone
                result = replace(
                    result,
                    elapsed_seconds=round(budget.elapsed, 1),
                    train_command=_train_command(self.request, self.folder)
                    if result.winner
                    else None,
                )
                own.put_result(result, stored.emitted_config)
        write_files(self.folder, replace(stored, result=result))
        return result


def _raise_if_untrainable(result: Result, inputs: _Inputs) -> None:
    """Where not even the first probe could run, the fault is not one of memory or time."""
    outcomes = {trial.measured.outcome for trial in result.trials}
    reason = result.trials[-1].measured.reason if result.trials else None
    if outcomes == {Outcome.INVALID}:
        raise InputError.of(f"the library refuses this config: {reason}", inputs.pipeline)
    if outcomes == {Outcome.CRASHED}:
        cure = ". This TF1 config may need TensorFlow 1.15: name that environment with --python"
        tf1_on_built_in = inputs.loop.tf1 and inputs.trainer.built_in
        raise TrainerError(f"the trainer does not work: {reason}{cure * tf1_on_built_in}")


def _train_command(request: SearchRequest, folder: RunFolder) -> str:
    here = Path.cwd()
    shown = folder.path.relative_to(here) if folder.path.is_relative_to(here) else folder.path
    words = [
        "autotune",
        "train",
        str(shown / folder.config.name),
        "--model-dir",
        str(shown / "model"),
    ]
    if request["python"]:
        words += ["--python", request["python"]]
    return shlex.join([*words, *["--cpu"] * bool(request["cpu"])])
