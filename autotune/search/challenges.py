"""Each knob challenges the leader on its own, so that every change has its own evidence."""

import itertools
from collections.abc import Iterable

import optuna

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Stage, Trial
from autotune.search import agenda, evidence
from autotune.search.contest import Contest, against
from autotune.search.exam import Entry
from autotune.search.home import buffers_reason

_FIRST_TRY_SHARE = 0.45  # of the spare time, so that on a slow machine too, each knob is tried once
_MOST_HIGHER_RESOLUTIONS = 2
_MOST_DECLINED_IN_A_ROW = 12


def try_augmentations(contest: Contest) -> None:
    kept = agenda.seconds_for_batches(contest) + agenda.seconds_for_resolution(contest)
    ends, untried = contest.ends(1, kept), True
    for names in contest.space.augmentation_sets:
        _offer(contest, [*agenda.augmentations(contest), *agenda.next_batches(contest)])
        # The first set brings back what a reigning winner has dropped, and nothing else.
        if (candidate := agenda.with_set(contest, names)) != contest.leader:
            until = max(ends, contest.ends(_FIRST_TRY_SHARE)) if untried else ends
            _try_set(contest, names, until)
            untried = untried and not contest.trial_of(Entry(candidate, Stage.CHALLENGE))


def try_skipped_augmentations(contest: Contest) -> None:
    """Those that their turn had no time for come before anything that the sampler proposes."""
    for names in contest.space.augmentation_sets:
        tried = {candidate.augmentations for candidate in contest.tried}
        if names not in tried and agenda.with_set(contest, names).augmentations not in tried:
            _try_set(contest, names, contest.ends())


def _try_set(contest: Contest, names: tuple[str, ...], ends: float) -> None:
    name = contest.space.set_names.get(names)
    _challenge(contest, agenda.with_set(contest, names), ends, change=name and f"your set `{name}`")


def try_batches(contest: Contest) -> None:
    """Larger for as long as that wins, or else smaller. The rate that was found moves with it."""
    ends, start = contest.ends(1, agenda.seconds_for_resolution(contest)), contest.leader.batch_size
    for sizes in agenda.batches(contest):
        for size in sizes:
            _offer(contest, agenda.next_batches(contest))
            untried = all(candidate.batch_size == start for candidate in contest.tried)
            until = max(ends, contest.ends(_FIRST_TRY_SHARE)) if untried else ends
            if not _challenge(contest, agenda.at_batch(contest, size), until):
                break
        if contest.leader.batch_size != start:
            return


def try_resolutions(contest: Contest) -> None:
    """The highest that there is time for comes first, as a long stride is clearest of the noise."""
    start, (above, below) = contest.leader, agenda.resolutions(contest)

    def entry(shape: Shape) -> Entry:
        return Entry(start.with_shape(shape), Stage.CHALLENGE)

    affordable = [
        shape
        for shape in above
        if contest.trial_of(entry(shape))
        or contest.has_time(entry(shape).candidate, contest.ends())
    ]
    _offer(contest, map(start.with_shape, [*affordable[:_MOST_HIGHER_RESOLUTIONS], *below[:1]]))
    before = contest.standing.choice.trial
    examined: list[Trial] = []
    for shape in affordable:
        if before is None or len(examined) == _MOST_HIGHER_RESOLUTIONS:
            break
        if contest.leader == start:
            _challenge(contest, start.with_shape(shape), contest.ends())
        else:
            _step_back(contest, start.with_shape(shape), before)
        examined += filter(None, [contest.trial_of(entry(shape))])
    if before and below and not any(evidence.ahead(trial, before) for trial in examined):
        _challenge(contest, start.with_shape(below[0]), contest.ends())


def _step_back(contest: Contest, between: Candidate, before: Trial) -> None:
    """A resolution on the way to the one that won is faster, so it need only be no worse."""
    holder, history = contest.standing.choice.trial, contest.standing.history
    trial = _sat(contest, between, contest.ends())
    if trial and holder and contest.judge.beats(trial, before) and evidence.ahead(trial, holder):
        history.pop()
        _take_the_lead(contest, between, trial, before)


def try_proposals(contest: Contest) -> None:
    """Optuna's, by turns for the rate and epsilon and for every knob, until the time is up."""
    contest.offer(())
    declined = 0
    for every_knob in itertools.cycle((False, True)):
        consider_the_others(contest)
        if declined >= _MOST_DECLINED_IN_A_ROW or not contest.has_time(
            contest.leader, contest.ends()
        ):
            return
        declined = 0 if sit_a_proposal(contest, every_knob) else declined + 1


def sit_a_proposal(contest: Contest, every_knob: bool) -> bool:
    """Whether it was run."""
    proposals, leader, space = contest.timetable.lab.proposals, contest.leader, contest.space
    candidate, ticket = proposals.propose(leader, every_knob)
    keeps_boxes = candidate.shape.pixels >= min(space.floor_pixels, leader.shape.pixels)
    competes = keeps_boxes and candidate.batch_size >= min(space.least_batch, leader.batch_size)
    new = not contest.trial_of(Entry(candidate, Stage.CHALLENGE))
    trial = _sat(contest, candidate, contest.ends(), ticket) if competes and new else None
    too_large = not contest.timetable.fitter.might_fit(candidate.shape)
    proposals.decline_if_unused(ticket, too_large)
    return trial is not None


def consider_the_others(contest: Contest) -> None:
    """Trials that no planned challenge has judged: the sampler's, on any driver."""
    contest.timetable.lab.catch_up()
    for trial in contest.tried.values():
        holder = contest.standing.choice.trial
        later = holder and trial.stage is Stage.CHALLENGE and trial.number > holder.number
        if holder and later and contest.judge.beats(trial, holder, evidence.PROPOSED):
            _take_the_lead(contest, trial.candidate, trial, holder)


def _offer(contest: Contest, candidates: Iterable[Candidate]) -> None:
    holder, fitter = contest.standing.choice.trial, contest.timetable.fitter
    contest.offer(
        Entry(c, Stage.CHALLENGE, holder) for c in candidates if fitter.might_fit(c.shape)
    )


def _sat(
    contest: Contest, wanted: Candidate, ends: float, ticket: optuna.Trial | None = None
) -> Trial | None:
    lab, holder = contest.timetable.lab, contest.standing.choice.trial
    entry = Entry(wanted, Stage.CHALLENGE, holder)
    lab.catch_up()
    if trial := contest.trial_of(entry):
        return trial
    worth_it = (
        holder
        and contest.timetable.fitter.might_fit(wanted.shape)
        and not contest.ruled_out(entry)
        and contest.has_time(wanted, ends)
    )
    return contest.sit(entry, ticket) if worth_it else None


def _challenge(contest: Contest, wanted: Candidate, ends: float, change: str | None = None) -> bool:
    """Whether the candidate took the lead."""
    holder, trial = contest.standing.choice.trial, _sat(contest, wanted, ends)
    if not (holder and trial and contest.judge.beats(trial, holder)):
        return False
    _take_the_lead(contest, wanted, trial, holder, change)
    return True


def _take_the_lead(
    contest: Contest, wanted: Candidate, trial: Trial, beaten: Trial, change: str | None = None
) -> None:
    timetable = contest.timetable
    reason = f"{against(trial, beaten)} without {change or 'this change'}"
    leaner = buffers_reason(timetable.fitter, contest.space, wanted.shape)
    choice = timetable.standing.choice.changed(wanted, reason)
    timetable.standing.history.append(choice.changed(trial.candidate, leaner, trial))
    timetable.lab.progress.best(trial)
