"""What the stages that compare candidates share: who has sat the exam, and the time for more.

Sitting it twice changes nothing, since a trial that some driver has already run is taken as it is.
So a stage can be run again after a crash, and other drivers can work ahead of it.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import optuna

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Outcome, Score, Stage, Trial
from autotune.search import evidence
from autotune.search.exam import Entry, Exam
from autotune.search.home import NEAR_BEST_THROUGHPUT
from autotune.search.space import Space
from autotune.search.standing import Standing
from autotune.search.timetable import Timetable

WAITING_SECONDS = 0.25

_MOST_ACCIDENTS_IN_A_ROW = 3
_FIRST_SITTINGS = (Stage.BASELINE, Stage.REIGNING, Stage.RATE, Stage.CHALLENGE)


@dataclass
class Contest:
    timetable: Timetable
    space: Space
    _handled: set[str] = field(default_factory=set)

    @property
    def standing(self) -> Standing:
        return self.timetable.standing

    @property
    def exam(self) -> Exam:
        assert self.standing.exam is not None
        return self.standing.exam

    @property
    def leader(self) -> Candidate:
        return self.standing.choice.candidate

    @property
    def judge(self) -> evidence.Judge:
        return evidence.Judge(self.space.ridge, self.timetable.lab.planned_images(self.leader))

    @property
    def tried(self) -> dict[Candidate, Trial]:
        return self._sittings(_FIRST_SITTINGS)

    def _sittings(self, stages: Sequence[Stage]) -> dict[Candidate, Trial]:
        """Not a baseline that was only tried briefly, nor another driver's accident."""
        lab = self.timetable.lab

        def counts(trial: Trial) -> bool:
            if trial.stage is Stage.BASELINE:
                return trial.scored_in_full or trial.measured.outcome is Outcome.DIVERGED
            return trial.driver == lab.ledger.driver or not trial.measured.outcome.accidental

        return {t.candidate: t for t in lab.trials if t.stage in stages and counts(t)}

    def trial_of(self, entry: Entry) -> Trial | None:
        sittings = self._sittings([entry.stage] if entry.stage is Stage.REPEAT else _FIRST_SITTINGS)
        fitted = self.timetable.fitter.fitted.get(entry.candidate.shape, entry.candidate.buffers)
        return sittings.get(entry.candidate) or sittings.get(
            replace(entry.candidate, buffers=fitted)
        )

    def ruled_out(self, entry: Entry) -> bool:
        """By an earlier run."""
        earlier = self.timetable.lab.earlier
        worth_asking = earlier.learnt and entry.stage is not Stage.REPEAT
        return bool(worth_asking) and earlier.rules_out(entry, self.judge)

    # Time

    def ends(self, share: float = 1.0, kept_seconds: float = 0.0) -> float:
        """When this share of the spare time, less what is kept, will be up on the budget's clock."""
        elapsed = self.timetable.lab.costs.budget.elapsed
        return elapsed + share * (self.timetable.spare_seconds(self.leader) - kept_seconds)

    def has_time(self, candidate: Candidate, ends: float) -> bool:
        """To examine it by `ends`, and then to finish the search with it or with the leader."""
        lab = self.timetable.lab
        if all(t.measured.outcome.accidental for t in lab.trials[-_MOST_ACCIDENTS_IN_A_ROW:]):
            return False
        spare = min(map(self.timetable.spare_seconds, (candidate, self.leader)))
        fitting = self.timetable.fitter.seconds_to_fit(candidate.shape)
        needed = fitting + lab.exam_seconds(candidate, self.exam)
        return needed <= min(spare, ends - lab.costs.budget.elapsed)

    def _most_seconds(self, entry: Entry) -> float:
        """A probe that runs late may eat into the repeats, but never into the confirmation."""
        if entry.stage is Stage.REPEAT:
            return self.timetable.seconds_before_confirming()
        left = self.timetable.lab.costs.budget.left
        return left - self.timetable.kept_for_confirming(self.leader)

    # Sitting

    def offer(self, entries: Iterable[Entry]) -> None:
        """Say what is likely to come next, in order, for other drivers to begin on."""
        self.standing.offers = [entry for entry in entries if not self.ruled_out(entry)]

    def sit(self, entry: Entry, ticket: optuna.Trial | None = None) -> Trial | None:
        """The entry's trial, whoever runs it. None if it does not fit or there is no time."""
        lab, trial = self.timetable.lab, None
        while self._most_seconds(entry) > 0:
            with lab.ledger.claim(_work(entry)) as ours:
                if ours:
                    trial = self._sit(entry, ticket)
                    break
            lab.checkpoint()
            if not self.take_an_offer():
                time.sleep(WAITING_SECONDS)
        if ticket:
            too_large = not self.timetable.fitter.might_fit(entry.candidate.shape)
            lab.proposals.decline_if_unused(ticket, too_large)
        return trial

    def take_an_offer(self) -> bool:
        """Sit the first that nobody has. False if there is none."""
        for entry in self.standing.offers:
            if _work(entry) in self._handled:
                continue
            if entry.stage is Stage.REPEAT or self.has_time(entry.candidate, self.ends()):
                with self.timetable.lab.ledger.claim(_work(entry)) as ours:
                    if ours:
                        self._sit(entry, None)
                        return True
        return False

    def _sit(self, entry: Entry, ticket: optuna.Trial | None) -> Trial | None:
        lab, fitter = self.timetable.lab, self.timetable.fitter
        self._handled.add(_work(entry))
        lab.catch_up()
        if trial := self.trial_of(entry):
            return trial
        candidate, exam = entry.candidate, self.exam
        if entry.stage is Stage.REPEAT:
            exam = replace(exam, seed=exam.seed + 1)
        elif entry.stage is Stage.CHALLENGE:
            fitted = fitter.fit(candidate, self._most_seconds(entry))
            # A start that has been paid for is not thrown away for the sake of a knob's share.
            if not fitted or self._slow(fitted.shape) or not self.has_time(fitted, self.ends()):
                return None
            candidate = fitted

        def goes_on(scores: Sequence[Score], own_ticket: optuna.Trial) -> bool:
            # The pruner is asked in any case, since that is how it learns of this rung.
            halved = entry.stage is Stage.RATE and own_ticket.should_prune()
            holder = entry.holder
            if (
                holder is None
                or holder.measured.scores[len(scores) - 1].ap < evidence.LEAST_TELLING_AP
            ):
                return True  # nothing has taken off yet, so to be behind is chance
            return not halved and evidence.still_in_the_race(scores, candidate, holder)

        return lab.examine(candidate, entry.stage, exam, self._most_seconds(entry), goes_on, ticket)

    def _slow(self, shape: Shape) -> bool:
        """Only batches near the best throughput compete."""
        costs = self.timetable.lab.costs
        at_leaders_batch = replace(shape, batch_size=self.leader.batch_size)
        return costs.training(at_leaders_batch, 1) < NEAR_BEST_THROUGHPUT * costs.training(shape, 1)

    def rematch(self, rivals: Sequence[Candidate]) -> list[Trial]:
        """The best of many is partly luck, so they run again on a fresh seed, if all can."""
        lab, entries = self.timetable.lab, [Entry(rival, Stage.REPEAT) for rival in rivals]
        to_run = [entry.candidate for entry in entries if not self.trial_of(entry)]
        needed = sum(lab.exam_seconds(rival, self.exam) for rival in to_run)
        if needed > self.timetable.seconds_before_confirming():
            return []
        self.offer(entries)
        trials = [trial for entry in entries if (trial := self.sit(entry))]
        return trials if len(trials) == len(entries) else []


def _work(entry: Entry) -> str:
    return f"{'repeat' if entry.stage is Stage.REPEAT else 'sit'} {entry.candidate}"


def against(ours: Trial, theirs: Trial) -> str:
    """Two trials' scores in words, at the last rung that both reached."""
    mine, other = list(zip(ours.measured.scores, theirs.measured.scores, strict=False))[-1]
    return f"AP {mine.ap:.3f} after {mine.images:,} images, against {other.ap:.3f}"
