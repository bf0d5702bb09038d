"""The search, top to bottom."""

from collections.abc import Callable
from dataclasses import dataclass

from autotune.core.result import Objective
from autotune.core.trial import Stage
from autotune.search import challenges, rates, reign
from autotune.search.baseline import measure_baseline, repeat
from autotune.search.confirm import confirm
from autotune.search.contest import Contest
from autotune.search.evidence import LEAST_TELLING_AP
from autotune.search.exam import Entry
from autotune.search.fit import Fitter
from autotune.search.helping import help_the_leader
from autotune.search.home import NothingRuns, find_home
from autotune.search.lab import Lab
from autotune.search.margin import keep_margin
from autotune.search.space import Space
from autotune.search.speed import find_fastest
from autotune.search.standing import Standing
from autotune.search.timetable import Timetable


@dataclass(frozen=True)
class _Step:
    """`name` is stored, to resume by."""

    name: str
    description: str
    run: Callable[[Contest], None]
    wanted: Callable[[Contest], object] = lambda contest: True
    takes_proposals: bool = False


def _steps() -> tuple[_Step, ...]:
    def learning(name: str, description: str, run: Callable[[Contest], None]) -> _Step:
        return _Step(name, description, run, _scores, takes_proposals=True)

    return (
        _Step("fit", "Finding what fits", _fit),
        _Step("baseline", "Measuring your config", _baseline),
        _Step("champion", "Measuring the reigning winner", reign.seat_champion, _has_champion),
        _Step("speed", "Timing batch sizes", find_fastest, _seeks_throughput),
        learning("rate", "Tuning the learning rate", rates.tune_rate),
        learning("augmentations", "Trying augmentations", challenges.try_augmentations),
        learning("batch", "Trying batch sizes", challenges.try_batches),
        learning("resolution", "Trying resolutions", challenges.try_resolutions),
        learning("proposals", "Trying Optuna's proposals", _proposals),
        _Step("margin", "Checking the learning rate's margin", _margin, _margin_is_unknown),
        _Step("repeat", "Repeating on a fresh seed", _repeat, _scores),
        _Step("confirm", "Confirming with the library's own loop", _confirm),
    )


def run_stages(lab: Lab, space: Space, standing: Standing) -> bool:
    """Leaves the outcome in `standing`, whose history is empty if nothing can be emitted.

    Returns False if another driver led the search to its end.
    """
    fitter = Fitter(lab, space, lab.runner.pool.limits)
    contest = Contest(Timetable(lab, fitter, standing), space)
    if not help_the_leader(contest):
        return False
    with lab.ledger.keeping_time(lambda: lab.costs.budget.elapsed):
        for step in _steps():
            if standing.infeasible or step.name in standing.stages_done:
                continue
            if step.wanted(contest):
                standing.takes_proposals = step.takes_proposals
                lab.progress.stage(step.description)
                step.run(contest)
                standing.offers = []
            standing.stages_done.append(step.name)
    return True


def _scores(contest: Contest) -> bool:
    return contest.standing.exam is not None


def _has_champion(contest: Contest) -> bool:
    return contest.standing.champion is not None


def _seeks_throughput(contest: Contest) -> bool:
    return contest.space.objective is Objective.THROUGHPUT


def _margin_is_unknown(contest: Contest) -> bool:
    """A reigning winner's was shown on this data and model, and a second look could only be luck."""
    return not (contest.standing.champion_leads and contest.timetable.lab.earlier.learnt)


def _fit(contest: Contest) -> None:
    timetable, standing = contest.timetable, contest.standing
    try:
        standing.history[:] = [find_home(timetable.lab, contest.space, timetable.fitter)]
    except NothingRuns as nothing:
        standing.infeasible = str(nothing)
        return
    timetable.fitter.recall(timetable.lab.earlier.sized)
    if not _seeks_throughput(contest):
        timetable.plan_exam()
    if standing.exam:
        timetable.lab.proposals.recall(timetable.lab.earlier.learnt, standing.exam)


def _baseline(contest: Contest) -> None:
    if _scores(contest) and not _has_champion(contest):
        guesses = rates.first_guesses(contest, contest.leader)
        contest.offer(Entry(guess, Stage.RATE) for guess in guesses if guess != contest.space.user)
    measure_baseline(contest.timetable, contest.space)


def _proposals(contest: Contest) -> None:
    challenges.try_skipped_augmentations(contest)
    challenges.try_proposals(contest)
    standing = contest.standing
    if all((trial.ap or 0) < LEAST_TELLING_AP for trial in contest.timetable.lab.trials):
        standing.unresolved = (
            f"no probe reached an AP of {LEAST_TELLING_AP} in {contest.exam.rungs[-1]:,} images"
        )
        standing.exam = None


def _margin(contest: Contest) -> None:
    standing = contest.standing
    champion_led = standing.champion_leads
    keep_margin(contest.timetable, contest.space)
    if champion_led and not standing.champion_leads:
        standing.dethroned = "has too little margin in its learning rate"


def _repeat(contest: Contest) -> None:
    if contest.standing.reigning is None:
        repeat(contest)
        return
    reign.defend(contest)
    if contest.standing.champion_leads and _margin_is_unknown(contest):
        _margin(contest)  # it was another's that was checked


def _confirm(contest: Contest) -> None:
    confirm(contest.timetable, contest.space)
