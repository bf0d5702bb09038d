"""Build the report's table of the best candidates, with their accuracy and their costs."""

from collections.abc import Iterator

from autotune.core.candidate import Candidate
from autotune.core.result import Objective, Result
from autotune.core.trial import Stage
from autotune.core.units import format_duration
from autotune.report import cells, series, words
from autotune.report.candidates import CandidateSummary, length_of, median_of, summarize

_RUNNERS_UP = 4
_SHARED = "\N{DAGGER}"
_ON_FRONT = "best for its cost"
_TRAINING_TIME = "Full training (estimate)"
# These settings are taken to make no difference to the time of a training step.
_SAME_SPEED = {"optimizer", "learning_rate", "epsilon", "decay", "schedule", "anchor_scale"}


def rows(result: Result) -> list[dict[str, str]]:
    """Return rows for the winner, the runners-up, the Pareto fronts and the user's config."""
    summaries = summarize(result)
    rivals = [summary for summary in summaries if not (summary.is_winner or summary.is_baseline)]
    roles = {summary: _winners_role(result, summary) for summary in summaries if summary.is_winner}
    roles |= dict.fromkeys(_ranked(result, rivals)[:_RUNNERS_UP], "runner-up")
    for cost in series.Cost:
        front = series.pareto_front(series.ap_against(cost, result), cost)
        for point in reversed(front):
            for summary in (rival for rival in rivals if rival.trial == point.trial):
                roles.setdefault(summary, _ON_FRONT)
    roles |= {s: "your config" for s in summaries if s.is_baseline and not s.is_winner}
    return [{"Candidate": role, **_row(result, summary)} for summary, role in roles.items()]


def notes(result: Result, table: list[dict[str, str]]) -> Iterator[str]:
    """Yield the sentences that explain where the table's figures come from."""
    if result.winner and table[1:]:
        yield "In every row but the winner's, the Settings column shows only the settings that differ from the winner's."
    if any(row["AP"] for row in table):
        yield "AP is COCO average precision on the validation set, and AP50 is the AP at an IoU of 0.5. A candidate is trained in parts, called trials, and is scored after each. Step is the training step at which it was last scored. The search pauses weaker candidates early, so some rows trained for less time than others. The winner's AP was used to select it, and so reads slightly high."
    kind = "GPU" if result.machine.gpu_limit_bytes else "host"
    yield f"Training speed and peak {kind} memory are medians over the row's trials, and trials.csv lists each trial's values. The Object Detection API's own training loop uses more host memory than the search's probes do, and its steps can take twice as long."
    if result.latency_seconds:
        yield "Inference was timed on one CPU thread. Candidates with the same model and resolution show the same time."
    if any(row[_TRAINING_TIME] for row in table[1:]):
        yield "\"Full training\" is the time from step 0 to the candidate's num_steps, which can differ from row to row. The winner's time is based on the speed of its confirmation run, if it had one. The other times are scaled from the winner's by num_steps, batch size and speed."
    if any(row["Candidate"] == _ON_FRONT for row in table):
        yield f'"{_ON_FRONT}" marks a candidate on a Pareto front: no other candidate has both a higher AP and a lower cost. The cost is memory, training time per image or inference time.'
    if any(_SHARED in row["Training images/s"] for row in table):
        yield f"{_SHARED} marks a speed from trials that shared the machine with other trials, and so ran slower than they would alone. A speed without {_SHARED} comes only from trials that ran alone."


def _winners_role(result: Result, winner: CandidateSummary) -> str:
    if not (winner.is_baseline and result.baseline):
        return "winner"
    same_buffers = winner.candidate.buffers == result.baseline.candidate.buffers
    return f"winner (your config{'' if same_buffers else ', with smaller reader buffers'})"


def _ranked(result: Result, rivals: list[CandidateSummary]) -> list[CandidateSummary]:
    """Rank candidates by speed in a search for throughput, and otherwise by time trained, then AP."""
    if result.objective is Objective.THROUGHPUT:
        timed = {s.trial: s for s in rivals if s.trial and s.trial.stage is Stage.SPEED}
        listed = {trial.candidate.shape for trial in (result.winner, result.baseline) if trial}
        fastest = sorted(timed, key=lambda trial: -(trial.measured.images_per_second or 0))
        return [timed[trial] for trial in fastest if trial.candidate.shape not in listed]
    scored = (summary for summary in rivals if summary.scores)
    return sorted(scored, key=lambda s: (length_of(s.scores[-1]), s.scores[-1].ap), reverse=True)


def _row(result: Result, summary: CandidateSummary) -> dict[str, str]:
    """Return the text of each column. What was not measured is empty."""
    score = summary.score
    alone = [trial for trial in summary.trials if trial.alone]
    timed, shared = alone or list(summary.trials), "" if alone else _SHARED
    speed = median_of(trial.measured.images_per_second for trial in timed)
    latency = median_of(trial.measured.seconds_per_image for trial in timed)
    inference = f"{cells.speed(1000 * latency)}{shared}" if latency else ""
    if result.latency_seconds:  # One-thread timings do not depend on how many cores a probe had.
        inference = cells.speed(series.Cost.LATENCY.of(result, summary.trials))
    seconds = _estimate_training_seconds(result, summary)
    return {
        "Settings": _settings(result, summary),
        "Trials": ", ".join(str(trial.number) for trial in summary.trials),
        "Step": f"{score.images // summary.candidate.batch_size:,}" if score else "",
        "AP": f"{score.ap:.3f}" if score else "",
        "AP50": f"{score.ap50:.3f}" if score else "",
        "Training images/s": f"{cells.speed(speed)}{shared}" if speed else "",
        "Inference (ms/image)": inference,
        "Peak memory": cells.size(median_of(map(result.peak_bytes, summary.trials))),
        _TRAINING_TIME: format_duration(seconds) if seconds else "",
        "Why it was not chosen": "" if summary.is_winner else _why_not_chosen(result, summary),
    }


def _settings(result: Result, summary: CandidateSummary) -> str:
    """Describe the winner in full, and any other candidate by how it differs from the winner."""
    candidate = summary.candidate
    if summary.is_winner or result.winner is None:
        return str(candidate)
    values, winner_values = candidate.settings(), result.winner.candidate.settings()
    differing = [name for name, value in values.items() if value != winner_values.get(name)]
    if "optimizer" in differing:  # a learning rate means nothing without its optimizer
        differing = list(dict.fromkeys(["optimizer", "learning_rate", *differing]))
    # The reader's buffer sizes are not keys of `candidate`. List them only if nothing else differs.
    names = [name for name in differing if candidate.get(name) is not None] or differing
    differences = "; ".join(f"{name} {values[name]}" for name in names)
    return differences or "the same, except for rule-based corrections"


def _why_not_chosen(result: Result, summary: CandidateSummary) -> str:
    """Return the candidate's failure, or else the reason that the search recorded, if any."""
    if failure := summary.failure:
        return f"it {words.outcome(failure)} in trial {failure.number}"
    for entry in result.not_chosen:
        trial = result.trials[entry.trial]
        is_same_schedule = trial.as_written == any(own.as_written for own in summary.trials)
        if is_same_schedule and trial.candidate.learns_like(summary.candidate):
            return entry.reason
    return ""


def _estimate_training_seconds(result: Result, summary: CandidateSummary) -> float | None:
    """Scale the winner's planned time by this candidate's training length and speed.

    Sharing the machine slows a probe by an unknown factor. So a speed is compared with the
    winner's only if both probes shared the machine, or both ran alone.
    """
    plan, winner, candidate = result.plan, result.winner, summary.candidate
    if not (winner and plan and plan.steps and plan.hours):
        return None
    if summary.is_winner:
        return plan.hours * 3600
    planned_images = plan.steps * winner.candidate.batch_size
    steps = summary.trials[0].planned_steps
    relative_length = steps * candidate.batch_size / planned_images if steps else 1
    for alone in (False, True):
        speed, winner_speed = (
            _median_speed(result, c, alone) for c in (candidate, winner.candidate)
        )
        if speed and winner_speed:
            return plan.hours * 3600 * relative_length * winner_speed / speed
    return None


def _median_speed(result: Result, candidate: Candidate, alone: bool) -> float | None:
    return median_of(
        trial.measured.images_per_second
        for trial in result.trials
        if trial.alone == alone and trial.stage is not Stage.CONFIRM
        if _workload(trial.candidate) == _workload(candidate)
    )


def _workload(candidate: Candidate) -> dict[str, object]:
    """Return the settings that are turned on and can change how long a training step takes."""
    return {n: v for n, v in candidate.but(buffers=None).items() if v and n not in _SAME_SPEED}
