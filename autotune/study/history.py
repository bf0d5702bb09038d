"""Connects a nightly run to earlier runs: continues their trainings, and publishes the winner."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from autotune.core.errors import AutotuneError
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.result import Fingerprint, HistoryOutcome, PreviousBest, Result, Status
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted
from autotune.options.request import SearchRequest
from autotune.pipeline import paths
from autotune.pipeline.document import Document
from autotune.search.leaderboard import key_of
from autotune.search.result.summary import Summary
from autotune.search.view import View
from autotune.store.history import History
from autotune.store.run_folder import RunFolder
from autotune.store.trial_store import Key
from autotune.study.open_study import FILE_COUNTS, OpenStudy

_RECENT_RUNS = 7  # The memory measurements of this many earlier runs are reused.
_MAX_CARRIED_TRAININGS = 60  # The trainings that were scored most often are kept.
_NO_COSTS: dict[str, Any] = dict.fromkeys(
    (
        "images_per_second",
        "seconds_per_image",
        "latency_seconds",
        "peak_host_bytes",
        "peak_gpu_bytes",
    )
)
# These options decide how long a candidate's training is.
_length_options = attrgetter("objective", "length", "only_measured", "bounds.keep_schedule")


def take_over(
    history: History, folder: RunFolder, study: OpenStudy, now: Fingerprint, progress: Progress
) -> tuple[Trial, ...]:
    """If `study` is new, move the last run's paused trainings into it and delete older checkpoints.

    Return the trials that measured memory use in recent runs whose fingerprint equals `now`.
    """
    for run in history.runs:
        if run.path != folder.path and run.is_running and not run.shares_a_study_with(folder):
            message = "another run in this history folder is in progress, so both will measure slower speeds"
            progress.finding(Finding(Severity.WARNING, message, str(run.path)))
    runs, unreadable = history.results(_RECENT_RUNS)
    for message in unreadable:
        progress.finding(Finding(Severity.WARNING, f"an earlier run is ignored: {message}"))
    # A run that was killed before it stored a result has no fingerprint. It may already hold the
    # checkpoints of the run before it, but not their trials.
    known = [(run, result.fingerprint, result) for run, result in runs if result.fingerprint]
    with study.store.locked():
        study.store.sync()
        if known and not (study.store.trials or study.store.state):
            last_run, before, _ = known[-1]
            changed = now.differences(before)
            if {*changed} <= {"machine"}:
                _carry_over(last_run, study, progress, same_machine=not changed)
            carried = counted(len(study.store.trials), "training")
            since = f" Since then, this has changed: {', '.join(changed)}." if changed else ""
            progress.say(f"Continuing {carried} of the last run.{since}")
            needed = {trial.measured.checkpoint for trial in study.store.trials}
            for earlier, _ in runs:
                for name in earlier.checkpoints.names() & needed:
                    folder.checkpoints.add(earlier.checkpoints.path / name, name)
                earlier.checkpoints.keep_only([])
    unchanged = (result for _, before, result in known if not now.differences(before))
    return tuple(t for result in unchanged for t in result.trials if t.stage is Stage.FIT)


def _carry_over(run: RunFolder, study: OpenStudy, progress: Progress, same_machine: bool) -> None:
    """Copy each training's last trial from `run` into `study`."""
    try:
        with run.opened() as earlier:
            stored, spec = earlier.stored(), earlier.get(Key.SPEC)
        length_options = _length_options(SearchRequest.stored(spec).settings)
    except AutotuneError as error:
        progress.finding(Finding(Severity.WARNING, f"an earlier run is ignored: {error}"))
        return
    same_split = spec.get(FILE_COUNTS) in (None, study.spec.get(FILE_COUNTS))
    if not same_split or length_options != _length_options(study.request.settings):
        return
    for trial in carried_trials(stored.result.trials, run.path.name, same_machine):
        study.store.carry_over(
            replace(trial, driver=study.store.driver), stored.configs[trial.number]
        )


def carried_trials(
    trials: tuple[Trial, ...], run_name: str, same_machine: bool = True
) -> Iterator[Trial]:
    """Yield one trial per training, with all its scores and its last checkpoint or divergence.

    Speeds and memory peaks are left out if they were measured on another machine.
    """
    last: dict[object, Trial] = {}
    for trial in trials:
        measured = trial.measured
        is_useful = measured.checkpoint or measured.outcome is Outcome.DIVERGED
        if not (trial.length and trial.first_step is not None and is_useful):
            continue
        known = last.get(key := key_of(trial.candidate, trial.length))
        # A confirmation counts only after probes of the same training, and only if it resumed
        # their checkpoint or failed. One that began again at step 0 would lose their progress.
        if trial.stage is Stage.CONFIRM and not (known and (trial.first_step or not measured.ok)):
            continue
        if known and not measured.scores:
            fields = "outcome", "reason", "steps", "checkpoint"
            ending = {name: getattr(measured, name) for name in fields}
            trial = replace(known, measured=replace(known.measured, **ending))
        last[key] = trial
    # Of equals, the newest are kept, or every night would try the same new candidates again.
    furthest_first = sorted(
        last.values(), key=lambda t: (len(t.measured.scores), t.from_run or run_name), reverse=True
    )
    for trial in furthest_first[:_MAX_CARRIED_TRAININGS]:
        if not same_machine:
            trial = replace(trial, measured=replace(trial.measured, **_NO_COSTS))
        yield replace(
            trial, from_run=trial.from_run or run_name, started_seconds=0, ended_seconds=0
        )


def publish(
    history: History, folder: RunFolder, summary: Summary, config: Document, view: View
) -> Result:
    """Write a confirmed winner as the history's pipeline.config. Return the updated result."""
    result, choice = replace(summary.result, succession=summary.succession), summary.choice
    if result.status is not Status.CONFIRMED or not (choice and result.succession):
        return result
    previous, is_kept = view.state.previous_best, result.succession.decision is HistoryOutcome.KEPT
    since = previous.since if previous and is_kept else (result.started_at or "")[:10]
    settings = view.space.user.settings()
    best = PreviousBest(
        choice.candidate, choice.reasons, result.objective, since, choice.priors, settings
    )
    copies = {
        found.field: str(history.keep_label_map(found.files[0]))
        for found in paths.inputs_of(config, (folder.path,))
        if found.role is paths.Role.LABEL_MAP and Path(found.written).parent == folder.path
    }
    text = config.replace(copies).text
    written, note = history.publish(folder, best, text, previous.candidate if previous else None)
    findings = (*result.findings, note) if note else result.findings
    return replace(
        result, stable_config=str(history.config) if written else None, findings=findings
    )
