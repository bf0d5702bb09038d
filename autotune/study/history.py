"""Connects a run to its study's history: it continues the last run's trainings, and publishes the winner."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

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
from autotune.store.trial_store import Key, TrialStore
from autotune.study.open_study import OpenStudy

_RECENT_RUNS = 7  # Their memory tests are reused.
_MAX_CARRIED_TRAININGS = 60  # Those with the most scores are kept.


def recall(
    history: History, folder: RunFolder, study: OpenStudy, now: Fingerprint, progress: Progress
) -> tuple[Trial, ...]:
    """Carry the last run's trainings into a new study, and return the memory tests that still hold."""
    for run in history.runs:
        if run.path != folder.path and run.is_running and not run.shares_a_study_with(folder):
            message = "another run of this study is in progress, so both will measure slower speeds"
            progress.finding(Finding(Severity.WARNING, message, str(run.path)))
    runs, unreadable = history.results(_RECENT_RUNS)
    for message in unreadable:
        progress.finding(Finding(Severity.WARNING, f"an earlier run is ignored: {message}"))
    with study.store.locked():
        study.store.sync()
        for run, result in runs[-1:] if not (study.store.trials or study.store.state) else ():
            changed = now.differences(result.fingerprint) if result.fingerprint else ["model"]
            carried = _carry_over(run, folder, study, progress) if {*changed} <= {"machine"} else 0
            since = f" Since then, this has changed: {', '.join(changed)}." if changed else ""
            progress.say(f"Continuing {counted(carried, 'training')} of the last run.{since}")
            for earlier, _ in runs:
                earlier.checkpoints.keep_only([])
    unchanged = (result for _, result in runs if result.fingerprint == now)
    return tuple(t for result in unchanged for t in result.trials if t.stage is Stage.FIT)


def _carry_over(run: RunFolder, folder: RunFolder, study: OpenStudy, progress: Progress) -> int:
    """Copy the last trials of an earlier run, and move their checkpoints. Return how many."""
    try:
        with run.opened() as earlier:
            stored, settings = earlier.stored(), _length_settings(earlier)
    except AutotuneError as error:
        progress.finding(Finding(Severity.WARNING, f"an earlier run is ignored: {error}"))
        return 0
    trials = list(carried_trials(stored.result.trials, run.path.name))
    if settings != _length_settings(study.store):
        return 0
    for trial in trials:
        study.store.carry_over(
            replace(trial, driver=study.store.driver), stored.configs[trial.number]
        )
        if (name := trial.measured.checkpoint) and name in run.checkpoints.names():
            folder.checkpoints.add(run.checkpoints.path / name, name)
    return len(trials)


def _length_settings(store: TrialStore) -> tuple[object, ...]:
    """Return the options that decide how long a candidate's training is."""
    settings = SearchRequest.stored(store.get(Key.SPEC)).settings
    return (
        settings.objective,
        settings.length,
        settings.only_measured,
        settings.bounds.keep_schedule,
    )


def carried_trials(trials: tuple[Trial, ...], run_name: str) -> Iterator[Trial]:
    """Yield one trial for each training, with its scores so far and its latest checkpoint or divergence."""
    last: dict[object, Trial] = {}
    for trial in trials:
        measured = trial.measured
        is_useful = measured.checkpoint or measured.outcome is Outcome.DIVERGED
        if not (trial.length and trial.first_step is not None and is_useful):
            continue
        known = last.get(key := key_of(trial.candidate, trial.length))
        if trial.stage is Stage.CONFIRM and not (known and (trial.first_step or not measured.ok)):
            continue  # The new run must confirm again, so only the steps that it added matter.
        if known and not measured.scores:
            fields = "outcome", "reason", "steps", "checkpoint"
            ending = {name: getattr(measured, name) for name in fields}
            trial = replace(known, measured=replace(known.measured, **ending))
        last[key] = trial
    furthest_first = sorted(last.values(), key=lambda trial: -len(trial.measured.scores))
    for trial in furthest_first[:_MAX_CARRIED_TRAININGS]:
        yield replace(
            trial, from_run=trial.from_run or run_name, started_seconds=0, ended_seconds=0
        )


def publish(
    history: History, folder: RunFolder, summary: Summary, config: Document, view: View
) -> Result:
    """Make a confirmed config the history's stable config, and note that in the result."""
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
