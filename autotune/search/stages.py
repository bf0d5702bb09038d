"""The search, top to bottom."""

from autotune.search import challenges
from autotune.search.baseline import measure_baseline, repeat
from autotune.search.confirm import confirm
from autotune.search.contest import Contest
from autotune.search.evidence import LEAST_TELLING_AP
from autotune.search.fit import Fitter
from autotune.search.home import NothingRuns, find_home
from autotune.search.lab import Lab
from autotune.search.margin import keep_margin
from autotune.search.rates import tune_rate
from autotune.search.space import Space
from autotune.search.standing import Standing
from autotune.search.timetable import Timetable

_LEARNING = (
    ("Tuning the learning rate", tune_rate),
    ("Trying augmentations", challenges.try_augmentations),
    ("Trying batch sizes", challenges.try_batches),
    ("Trying resolutions", challenges.try_resolutions),
    ("Trying Optuna's proposals", challenges.try_proposals),
)


def run_stages(lab: Lab, space: Space, standing: Standing) -> None:
    """Leaves the outcome in `standing`, whose history is empty if nothing can be emitted."""
    fitter = Fitter(lab, space, lab.runner.pool.limits)
    timetable = Timetable(lab, fitter, standing)

    lab.progress.stage("Finding what fits")
    try:
        standing.history.append(find_home(lab, space, fitter))
    except NothingRuns as nothing:
        standing.infeasible = str(nothing)
        return

    timetable.plan_exam()
    lab.progress.stage("Measuring your config")
    measure_baseline(timetable, space)

    if timetable.exam:
        contest = Contest(timetable, space, timetable.exam)
        for description, learn in _LEARNING:
            lab.progress.stage(description)
            learn(contest)
        if all((trial.ap or 0) < LEAST_TELLING_AP for trial in lab.trials):
            standing.unresolved = f"no probe reached an AP of {LEAST_TELLING_AP} in {timetable.exam.rungs[-1]:,} images"
            timetable.exam = None

    lab.progress.stage("Checking the learning rate's margin")
    keep_margin(timetable, space)

    lab.progress.stage("Repeating on a fresh seed")
    repeat(timetable, space)

    lab.progress.stage("Confirming with the library's own loop")
    confirm(timetable, space)
