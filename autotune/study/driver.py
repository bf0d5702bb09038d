"""Run one driver's part of a search: start the loop, store each result, and write the files.

The driver is the process that the user starts. It hands the training itself to worker processes.
"""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.backend.trainer import TrainerBackend
from autotune.check.inspected import Inspection
from autotune.check.inspection import findings_after_edit
from autotune.core import interrupts
from autotune.core.finding import Finding
from autotune.core.progress import Progress
from autotune.core.result import Fingerprint, Machine, Result
from autotune.core.units import format_size
from autotune.options.request import SearchRequest
from autotune.pipeline.knobs import TRAIN_READER
from autotune.runtime.limits import Limits
from autotune.runtime.pool import Pool
from autotune.runtime.runner import Runner
from autotune.runtime.slots import slots_of
from autotune.runtime.trainer import Trainer
from autotune.runtime.worker_process import Launch
from autotune.search.result.summary import Summary, summarize
from autotune.search.state import SearchState, Snapshot
from autotune.search.view import View
from autotune.space.emit import Emitter
from autotune.space.space import Space
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Key
from autotune.study import history, reporting, winners_model
from autotune.study.loop import Loop
from autotune.study.open_study import OpenStudy
from autotune.study.search_pictures import pictures_of
from autotune.study.trial_inputs import prepare_trials


@dataclass(frozen=True)
class SearchRun:
    """The outcome of a search. `interrupted_by` is the number of the signal that stopped it."""

    result: Result
    folder: RunFolder
    interrupted_by: int | None


@dataclass(frozen=True)
class Inputs:
    """The user's inputs once they have passed the checks. `scratch` is a folder on local disk."""

    trainer: Trainer
    inspection: Inspection
    launch: Launch
    limits: Limits
    space: Space
    fingerprint: Fingerprint
    findings: list[Finding]
    scratch: Path


class Driver:
    """Runs the search loop for one Optuna study, and writes the result into one run folder."""

    def __init__(
        self,
        request: SearchRequest,
        inputs: Inputs,
        study: OpenStudy,
        folder: RunFolder,
        progress: Progress,
    ) -> None:
        self._request, self._inputs, self._study = request, inputs, study
        self._folder, self._progress, self._store = folder, progress, study.store
        self._trial_inputs, setup, notes = prepare_trials(
            inputs.inspection, inputs.space, inputs.limits, folder.path, inputs.scratch
        )
        self._setup, self._state = replace(setup, seed=study.request.settings.seed), SearchState()
        self._findings = [*inputs.findings, *notes]
        keep_paths = request.settings.keep_paths
        self._base = (
            inputs.inspection.config if keep_paths else self._trial_inputs.confirmation_config
        )
        if runs := request.history:
            runs.add_run(folder)
            fits = history.take_over(runs, folder, study, inputs.fingerprint, progress)
            fits = tuple(replace(t, candidate=inputs.space.completed(t.candidate)) for t in fits)
            self._setup = replace(
                self._setup, earlier_memory_tests=fits
            )  # trials that measured memory
            if best := runs.previous_best:
                best = replace(best, candidate=inputs.space.completed(best.candidate))
                self._state = SearchState(previous_best=best)

    def run(self, origin: float) -> SearchRun:
        """Search until the end or an interrupt. The budget began at the monotonic time `origin`."""
        inputs, folder, store, progress = self._inputs, self._folder, self._store, self._progress
        for finding in self._findings:
            progress.finding(finding)
        limit = format_size(inputs.limits.host_bytes)
        progress.say(f"Host memory limit: {limit}. Results go to {folder.path}")
        emitter, interrupted_by = Emitter(inputs.space), None
        slots = slots_of(inputs.limits, self._request.settings.workers)
        with Pool(inputs.launch, inputs.limits, folder.logs, slots) as pool:
            loop = Loop(
                self._setup,
                TrainerBackend(
                    Runner(pool), inputs.space, self._trial_inputs, folder.checkpoints, progress
                ),
                store,
                progress,
                self._study.request.settings.budget,
                origin,
                self._state,
                config_of=lambda t: emitter.config(self._base, t.candidate, t.length).text,
                on_decision=self._store_result,
            )
            try:
                with store.keeping_time(loop.elapsed_seconds):
                    loop.run()
            except interrupts.Interrupted as interrupt:
                interrupted_by = interrupt.signal_number
            except KeyboardInterrupt:  # in a program that keeps its own signal handlers
                interrupted_by = interrupts.CTRL_C

        with contextlib.suppress(interrupts.Interrupted), interrupts.deferred():
            with store.locked():
                snapshot = loop.snapshot()
                if not store.finished:
                    self._store_result(snapshot, over=False)
            self._write_model(snapshot)
            folder.keep_copy(store)
            result = self._write_files(loop.elapsed_seconds())
        return SearchRun(result, folder, interrupted_by)

    def _store_result(self, snapshot: Snapshot, over: bool) -> None:
        """Store the result so far, and publish a confirmed winner to the history, if there is one.

        Until the search is `over`, the stored status is "interrupted", in case the driver is killed.
        """
        inputs, spec, view = self._inputs, self._study.spec, View(self._setup, snapshot)
        summary, config, findings = self._summary(view, over), None, self._findings
        if winner := summary.winner:
            config = view.emitter.config(self._base, winner.candidate, winner.length)
            findings = findings_after_edit(findings, inputs.inspection, config)
        result = replace(
            summary.result,
            findings=tuple(dict.fromkeys((*findings, *summary.result.findings))),
            train_command=self._train_command() if config else None,
            search_command=spec["command"],
            started_at=spec["started_at"],
            fingerprint=inputs.fingerprint,
        )
        if result.winner and result.winner.score:
            self._progress.best(result.winner)
        if (runs := self._request.history) and config:
            result = history.publish(
                runs, self._folder, replace(summary, result=result), config, view
            )
        if over:
            for finding in (new for new in result.findings if new not in self._findings):
                self._progress.finding(finding)
            if label_map := inputs.inspection.label_maps.get(TRAIN_READER):
                drawn = pictures_of(result, self._trial_inputs, label_map.names)
                self._store.put(Key.PICTURES, drawn)
        self._store.put(Key.SPENT_SECONDS, result.elapsed_seconds)
        self._store.put_result(result, config.text if config else None)

    def _summary(self, view: View, over: bool) -> Summary:
        inputs, limits = self._inputs, self._inputs.limits
        machine = Machine(
            limits.hardware,
            str(inputs.trainer),
            limits.host_bytes,
            limits.gpu_bytes,
            inputs.inspection.generation.script,
        )
        return summarize(view, machine, interrupted=not over)

    def _write_model(self, snapshot: Snapshot) -> None:
        """Write the model folder, and delete the checkpoints that no later run will continue."""
        view, is_over = View(self._setup, snapshot), self._store.finished
        trial_inputs, inspection = self._trial_inputs, self._inputs.inspection
        summary = self._summary(view, is_over)
        if winner := summary.winner:
            config = view.emitter.config(
                trial_inputs.confirmation_config, winner.candidate, winner.length
            )
            scores_all = trial_inputs.scored_images == trial_inputs.validation_records
            in_full = self._setup.evaluates and scores_all
            winners_model.write(self._folder, summary.result, winner, config, inspection, in_full)
        if is_over and not self._request.history:
            needed = [winner.checkpoint] if winner and winner.checkpoint else []
            self._folder.checkpoints.keep_only(needed)

    def _write_files(self, elapsed_seconds: float) -> Result:
        """Write the config and the reports from the Optuna study, and return the final result."""
        folder = self._folder
        with folder.opened(self._request.settings.storage) as store:
            stored = store.stored()
            if store.finished:  # `store` is then this folder's study.db, and is no longer shared.
                command = self._train_command() if stored.result.winner else None
                elapsed = round(elapsed_seconds, 1)
                result = replace(stored.result, elapsed_seconds=elapsed, train_command=command)
                stored = replace(stored, result=result)
                with store.locked():
                    store.put_result(result, stored.emitted_config)
        # The user may have edited the config that an earlier interrupt left here.
        if warning := folder.outputs(stored).set_aside_if_edited(folder.config.name):
            self._progress.finding(warning)
        return reporting.write_report(folder, stored, self._progress)

    def _train_command(self) -> str:
        settings = self._request.settings
        python = ["--python", settings.python] if settings.python else []
        cpu = ["--cpu"] if settings.cpu else []
        return reporting.train_command(self._folder, python + cpu)
