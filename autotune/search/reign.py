"""A study's reigning winner is measured again, and stays unless it is beaten or no longer fits."""

from dataclasses import replace

from autotune.core.candidate import Candidate
from autotune.core.result import Decision, Objective, Succession
from autotune.core.trial import Outcome, Stage
from autotune.search import evidence
from autotune.search.contest import Contest, against
from autotune.search.exam import Entry
from autotune.search.home import buffers_reason
from autotune.search.space import Space
from autotune.search.standing import Standing


def seat_champion(contest: Contest) -> None:
    """It leads without having to beat anything."""
    standing, timetable, space = contest.standing, contest.timetable, contest.space
    champion, home = standing.champion, standing.history[0]
    assert champion is not None
    if champion.objective is not space.objective or not _allowed(champion.candidate, space):
        standing.dethroned = "is no longer within what the study asks for"
        return
    wanted = replace(champion.candidate, buffers=space.user.buffers)
    candidate = timetable.fitter.fit(wanted, timetable.seconds_before_confirming())
    if candidate is None:
        refusal = timetable.fitter.refused[wanted.shape]
        if refusal.for_memory:
            standing.dethroned = f"no longer fits: {wanted.shape} {refusal.reason}"
            return
        candidate = champion.candidate  # an accident is no reason, and the confirmation will tell

    entry = Entry(candidate, Stage.REIGNING)
    affordable = standing.exam and (
        contest.trial_of(entry)
        or timetable.lab.exam_seconds(candidate, standing.exam)
        <= timetable.lab.costs.budget.left - timetable.kept_for_confirming(candidate)
    )
    trial = contest.sit(entry) if affordable else None
    if trial and (
        trial.measured.outcome is Outcome.DIVERGED or trial.measured.outcome.out_of_memory
    ):
        standing.dethroned = f"failed when it was measured again: {trial.measured.reason}"
        return
    scored = trial if trial and trial.scored_in_full else None
    inherited = home.changed(wanted, "as in the reigning winner")
    choice = replace(inherited, reasons={**inherited.reasons, **champion.reasons})
    leaner = buffers_reason(timetable.fitter, space, candidate.shape)
    standing.reigning = choice.changed(candidate, leaner, scored)
    standing.history[1:] = [standing.reigning]
    if standing.exam and not scored:
        standing.exam, standing.unresolved = None, "the reigning winner could not be scored again"
    baseline = standing.baseline
    if (
        scored
        and baseline
        and home.candidate == space.user
        and contest.judge.beats(baseline, scored)
    ):
        standing.history.append(replace(home, trial=baseline))
    standing.settled = len(standing.history)


def _allowed(candidate: Candidate, space: Space) -> bool:
    sets, bounds = [set(names) for names in space.augmentation_sets], space.bounds
    names = set(candidate.augmentations)
    mixable = not space.set_names and set.intersection(*sets) <= names <= set.union(*sets)
    return (
        candidate.batch_size in space.batches
        and (candidate.height, candidate.width) in space.sizes
        and candidate.optimizer is space.start.optimizer
        and type(candidate.buffers) is type(space.user.buffers)
        and candidate.learning_rate in bounds.learning_rate
        and (candidate.epsilon is None or candidate.epsilon in bounds.epsilon)
        and (names in sets or mixable)
    )


def defend(contest: Contest) -> None:
    """A leader that is not the reigning winner has to beat it again, on a fresh seed."""
    standing = contest.standing
    reigning, leader = standing.reigning, standing.choice
    assert reigning is not None
    if not standing.champion_leads:
        pair = contest.rematch([leader.candidate, reigning.candidate])
        scored = len(pair) == 2 and all(trial.scored_in_full for trial in pair)
        gain = evidence.gain(pair[0], pair[1]) if scored else None
        if gain and gain.low > 0:
            standing.history[-1] = replace(leader, trial=pair[0])
            standing.dethroned = f"was beaten on a fresh seed: {against(pair[0], pair[1])} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
        elif not standing.dethroned:
            standing.history.append(reigning)
    winner, baseline = standing.choice.trial, standing.baseline
    if winner and baseline and baseline.scored_in_full and winner.candidate != baseline.candidate:
        standing.gain = evidence.gain(winner, baseline)


def succession(standing: Standing, earlier_trials: int, objective: Objective) -> Succession:
    champion = standing.champion
    if champion is None:
        return Succession(Decision.FIRST, "This study had no reigning winner.", earlier_trials)
    whose = f"The reigning winner of {champion.since}"
    if standing.champion_leads:
        measured = standing.choice.trial or objective is Objective.THROUGHPUT
        why = "nothing beat it by more than noise" if measured else "accuracy is unresolved"
        return Succession(Decision.KEPT, f"{whose} stays, as {why}.", earlier_trials)
    why = standing.dethroned or "did not hold in this run's checks of its memory and its margin"
    return Succession(Decision.REPLACED, f"{whose} {why}.", earlier_trials)
