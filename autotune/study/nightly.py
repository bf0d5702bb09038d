"""A run's part in its study's history: what it takes from earlier runs, and what it leaves."""

from dataclasses import replace

from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.core.result import Champion, Decision, Fingerprint, Result, Status
from autotune.core.trial import Outcome, Stage, Trial
from autotune.core.units import counted
from autotune.search.earlier import Earlier
from autotune.search.standing import Standing
from autotune.store.history import History
from autotune.store.run_folder import RunFolder

# So a candidate that was unlucky once is tried again within about a week.
_RUNS_THAT_COUNT = 7


def recall(history: History, own: RunFolder, now: Fingerprint, progress: Progress) -> Earlier:
    learnt: list[Trial] = []
    sized: list[Trial] = []
    changed: list[str] = []
    for run in history.runs:
        if run.path != own.path and run.is_running and not run.shares_a_study_with(own):
            message = "another run of this study is under way, so both will measure slower speeds"
            progress.finding(Finding(Severity.WARNING, message, str(run.path)))
    others = history.results(_RUNS_THAT_COUNT)
    for _, result in others:
        changed = now.differences(result.fingerprint) if result.fingerprint else ["model"]
        if set(changed) <= {"machine"}:
            learnt += filter(tells_accuracy, result.trials)
        if not changed:
            sized += (trial for trial in result.trials if trial.stage is Stage.FIT)
    if others:
        since = f" Since the last run, this has changed: {', '.join(changed)}." * bool(changed)
        progress.say(
            f"From {counted(len(others), 'earlier run')}, {counted(len(learnt), 'score')} and {counted(len(sized), 'peak')} still count.{since}"
        )
    return Earlier(tuple(learnt), tuple(sized))


def tells_accuracy(trial: Trial) -> bool:
    examined = trial.stage in (Stage.REIGNING, Stage.RATE, Stage.CHALLENGE)
    return examined and (bool(trial.score) or trial.measured.outcome is Outcome.DIVERGED)


def publish(
    history: History, folder: RunFolder, result: Result, config: str | None, standing: Standing
) -> Result:
    """Only a confirmed config reaches the stable path."""
    if result.status is not Status.CONFIRMED or config is None:
        return result
    faced, choice = standing.champion, standing.choice
    kept = result.succession and result.succession.decision is Decision.KEPT
    since = faced.since if faced and kept else (result.started_at or "")[:10]
    champion = Champion(choice.candidate, choice.reasons, result.objective, since)
    if history.publish(folder, champion, config, faced.candidate if faced else None):
        return replace(result, stable_config=str(history.config))
    message = (
        "an overlapping run has replaced this config since this run began, so it is left alone"
    )
    return replace(
        result, findings=(*result.findings, Finding(Severity.NOTE, message, str(history.config)))
    )
