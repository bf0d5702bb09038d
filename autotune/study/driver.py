"""One driver's part in a study: run its stages, keep its storage current, and write its folder."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.check.inspected import Inspection
from autotune.core import interrupts
from autotune.core.finding import Finding
from autotune.core.progress import Progress
from autotune.core.result import Fingerprint, Machine, Result
from autotune.core.units import format_size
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
from autotune.search.space import Space
from autotune.search.stages import run_stages
from autotune.search.standing import Standing
from autotune.store.ledger import Key
from autotune.store.run_folder import SCRATCH_PREFIX, RunFolder
from autotune.study import nightly
from autotune.study.joining import Membership
from autotune.study.materials import materials_of
from autotune.study.request import SearchRequest


@dataclass(frozen=True)
class SearchRun:
    result: Result
    folder: RunFolder
    interrupted_by: int | None


@dataclass(frozen=True)
class Inputs:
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


@dataclass(frozen=True)
class Driver:
    request: SearchRequest
    inputs: Inputs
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
