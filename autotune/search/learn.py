"""Spend the middle of the budget on finding a better candidate than the user's.

First the rate and epsilon, which decide whether anything is learnt. Then each other knob
challenges the leader on its own, so that every change has its own evidence. What time remains
goes to Optuna's proposals.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import optuna

from autotune.core.candidate import Candidate, Optimizer, Shape
from autotune.core.trial import Outcome, Score, Stage, Trial
from autotune.search import evidence
from autotune.search.home import NEAR_BEST_THROUGHPUT, buffers_reason
from autotune.search.lab import Exam
from autotune.search.ridge import SMALL_EPSILON
from autotune.search.space import Space
from autotune.search.timetable import Timetable

# Each phase's share of the time that is spare when it begins. What it leaves goes to the next.
_RATE_SHARE = 0.36
_AUGMENTATION_SHARE = 0.2
_BATCH_SHARE = 0.2
_RATE_FACTOR = 3.0
_MOST_DECLINED = 12
_MOST_FAULTS_IN_A_ROW = 3


class Learner:
    def __init__(self, timetable: Timetable, space: Space, exam: Exam) -> None:
        self._timetable = timetable
        self._lab = timetable.lab
        self._fitter = timetable.fitter
        self._standing = timetable.standing
        self._space = space
        self._exam = exam
        self._budget = self._lab.costs.budget
        baseline = self._standing.baseline
        self._tried: dict[Candidate, Trial] = {}
        if baseline and (baseline.scored_in_full or baseline.measured.outcome is Outcome.DIVERGED):
            self._tried[baseline.candidate] = baseline

    def learn(self) -> None:
        stage = self._lab.progress.stage
        stage("Tuning the learning rate")
        self._tune_rate()
        if self._standing.choice.trial is None:
            return
        stage("Trying augmentations")
        self._try_augmentations(self._ends(_AUGMENTATION_SHARE))
        stage("Trying batch sizes")
        self._try_batches(self._ends(_BATCH_SHARE))
        stage("Trying resolutions")
        self._try_resolutions()
        stage("Trying Optuna's proposals")
        self._explore()

    @property
    def _leader(self) -> Candidate:
        return self._standing.choice.candidate

    def _ends(self, share: float = 1.0) -> float:
        return self._budget.elapsed + share * self._timetable.spare_seconds(self._leader)

    def _has_time(self, candidate: Candidate, ends: float) -> bool:
        recent = [trial.measured.outcome for trial in self._lab.trials[-_MOST_FAULTS_IN_A_ROW:]]
        if all(outcome.accidental for outcome in recent):
            return False
        spare = min(map(self._timetable.spare_seconds, (candidate, self._leader)))
        return self._lab.exam_seconds(candidate, self._exam) <= min(
            spare, ends - self._budget.elapsed
        )

    def _within(self) -> float:
        """A probe that runs late may eat into the repeats, but never into the confirmation."""
        return self._budget.left - self._timetable.kept_for_confirming(self._leader)

    def _tune_rate(self) -> None:
        def promoted(_scores: Sequence[Score], ticket: optuna.Trial) -> bool:
            return not ticket.should_prune()

        home, whole, share = self._leader, self._ends(), self._ends(_RATE_SHARE)
        for count, (candidate, ticket) in enumerate(self._rate_candidates(home)):
            # Until something learns, nothing else is worth the time.
            learning = count > 2 and any(
                (trial.ap or 0) >= evidence.LEAST_TELLING_AP for trial in self._at(home)
            )
            if not self._has_time(candidate, share if learning else whole):
                if ticket:
                    self._lab.proposals.decline(ticket, too_large=False)
                break
            if candidate not in self._tried:
                self._tried[candidate] = self._lab.examine(
                    candidate, Stage.RATE, self._exam, self._within(), promoted, ticket
                )
            elif ticket:
                self._lab.proposals.decline(ticket, too_large=False)
            self._choose_rate(home)
        self._choose_rate(home)

    def _at(self, home: Candidate) -> list[Trial]:
        """The trials that differ from `home` in rate and epsilon alone."""
        return [
            trial
            for candidate, trial in self._tried.items()
            if replace(candidate, learning_rate=home.learning_rate, epsilon=home.epsilon) == home
        ]

    def _rate_candidates(self, home: Candidate) -> Iterator[tuple[Candidate, optuna.Trial | None]]:
        """The user's values, the ridge, steps to either side of the best, and then the sampler's."""
        space, ridge = self._space, self._space.ridge
        yield home, None
        if home.optimizer is Optimizer.RMSPROP:
            for epsilon in map(
                space.bounds.epsilon.clamp, (SMALL_EPSILON, home.epsilon or SMALL_EPSILON)
            ):
                yield (
                    space.with_rate(home, ridge.good_rate(epsilon, home.batch_size), epsilon),
                    None,
                )
        while untried := [c for c in self._neighbours(home) if c not in self._tried]:
            yield untried[0], None
        if not (
            space.bounds.learning_rate.pinned
            and (home.epsilon is None or space.bounds.epsilon.pinned)
        ):
            for _ in range(len(self._exam.rungs) * 2):
                yield self._lab.proposals.propose(self._leader, every_knob=False)

    def _neighbours(self, home: Candidate) -> list[Candidate]:
        trials = self._at(home)
        scored = [trial for trial in trials if trial.scored_in_full]
        if scored:
            centre, factors = max(scored, key=_ap).candidate, [_RATE_FACTOR, 1 / _RATE_FACTOR]
        else:
            centre = min(
                (trial.candidate for trial in trials), key=lambda c: c.learning_rate, default=home
            )
            factors = [1 / _RATE_FACTOR**2]
        ridge = self._space.ridge
        step = ridge.step_size(centre.learning_rate, centre.epsilon)
        options = [
            self._space.with_rate(centre, ridge.rate(step * factor, centre.epsilon), centre.epsilon)
            for factor in factors
        ]
        return [
            option
            for option in options
            if not any(_about_the_same(option, trial.candidate) for trial in trials)
        ]

    def _choose_rate(self, home: Candidate) -> None:
        """The fewest changes that come within noise of the best: none, the rate alone, or both."""
        history = self._standing.history
        own = self._tried.get(home)
        history[:] = [replace(history[0], trial=own if own and own.scored_in_full else None)]
        finished = sorted((t for t in self._at(home) if t.scored_in_full), key=_ap, reverse=True)
        if not finished:
            return
        planned = self._lab.planned_images(home)
        close = [trial for trial in finished if not evidence.beats(finished[0], trial, planned)]
        chosen = min(
            close, key=lambda trial: (trial is not own, trial.candidate.epsilon != home.epsilon)
        )
        if chosen is not own:
            history.append(history[0].changed(chosen.candidate, _rate_reason(chosen, own), chosen))
        self._lab.progress.best(chosen)

    def _try_augmentations(self, ends: float) -> None:
        start, *variants = self._space.augmentation_sets
        for names in variants:
            kept = (
                name for name in self._leader.augmentations if name in names or name not in start
            )
            wanted = (*kept, *(name for name in names if name not in start))
            self._challenge(replace(self._leader, augmentations=wanted), ends)

    def _try_batches(self, ends: float) -> None:
        batches = [size for size in self._space.batches if size > 1]
        for larger in (True, False):
            while True:
                own = self._leader.batch_size
                sizes = (
                    [size for size in batches if size >= 1.5 * own]
                    if larger
                    else [size for size in reversed(batches) if size <= own / 1.5]
                )
                shape = replace(self._leader.shape, batch_size=sizes[0]) if sizes else None
                if not shape or not self._challenge(
                    self._space.reshaped(self._leader, shape), ends
                ):
                    break
            if self._leader.batch_size != self._standing.history[0].candidate.batch_size:
                return

    def _try_resolutions(self) -> None:
        """Upwards first, and by a stride that noise cannot hide."""
        start = self._leader.shape

        def shapes() -> list[Shape]:
            return [Shape(self._leader.batch_size, *size) for size in self._space.sizes]

        def challenge(shape: Shape) -> bool:
            return self._challenge(self._leader.with_shape(shape), self._ends())

        above = [shape for shape in shapes() if shape.pixels > start.pixels]
        near, far = above[:2], above[2:]
        for shape in reversed(near):
            if challenge(shape):
                break
            if self._leader.with_shape(shape) in self._tried:
                far = []
                break
        for shape in far:
            if self._leader.shape == start or not challenge(shape):
                break
        below = [
            shape for shape in shapes() if self._space.floor_pixels <= shape.pixels < start.pixels
        ]
        if self._leader.shape == start and below:
            challenge(below[-1])

    def _explore(self) -> None:
        declined = 0
        for every_knob in itertools.cycle((False, True)):
            if declined >= _MOST_DECLINED or not self._has_time(self._leader, self._ends()):
                return
            candidate, ticket = self._lab.proposals.propose(self._leader, every_knob)
            before = len(self._tried)
            sensible = candidate.shape.pixels >= min(
                self._space.floor_pixels, self._leader.shape.pixels
            ) and candidate.batch_size >= min(2, self._leader.batch_size)
            if sensible:
                self._challenge(candidate, self._ends(), ticket)
            if len(self._tried) == before:
                self._lab.proposals.decline(
                    ticket, too_large=not self._fitter.might_fit(candidate.shape)
                )
            declined = declined + 1 if len(self._tried) == before else 0

    def _challenge(
        self, wanted: Candidate, ends: float, ticket: optuna.Trial | None = None
    ) -> bool:
        """Whether the candidate took the lead."""
        leader, costs = self._standing.choice, self._lab.costs
        holder = leader.trial
        assert holder is not None
        if not self._fitter.might_fit(wanted.shape) or not self._has_time(wanted, ends):
            return False
        candidate = self._fitter.fit(wanted, self._within())
        # A start that has been paid for is not thrown away for the sake of a phase's share.
        if (
            candidate is None
            or candidate in self._tried
            or not self._has_time(candidate, self._ends())
        ):
            return False
        at_leaders_batch = replace(candidate.shape, batch_size=leader.candidate.batch_size)
        if costs.training(at_leaders_batch, 1) < NEAR_BEST_THROUGHPUT * costs.training(
            candidate.shape, 1
        ):
            return False

        def goes_on(scores: Sequence[Score], _ticket: optuna.Trial) -> bool:
            return evidence.still_in_the_race(scores, candidate, holder)

        trial = self._tried[candidate] = self._lab.examine(
            candidate, Stage.CHALLENGE, self._exam, self._within(), goes_on, ticket
        )
        deviations = evidence.PROPOSED if ticket else evidence.PLANNED
        if not evidence.beats(
            trial, holder, self._lab.planned_images(leader.candidate), deviations
        ):
            return False
        choice = leader.changed(wanted, f"{_against(trial, holder)} without this change")
        choice = choice.changed(
            candidate, buffers_reason(self._fitter, self._space, candidate.shape), trial
        )
        self._standing.history.append(choice)
        self._lab.progress.best(trial)
        return True


def _ap(trial: Trial) -> float:
    return trial.ap or 0.0


def _about_the_same(a: Candidate, b: Candidate) -> bool:
    return a.epsilon == b.epsilon and 1 / 1.5 < a.learning_rate / b.learning_rate < 1.5


def _against(ours: Trial, theirs: Trial) -> str:
    """At the last rung that both reached."""
    mine, other = list(zip(ours.measured.scores, theirs.measured.scores, strict=False))[-1]
    return f"AP {mine.ap:.3f} after {mine.images:,} images, against {other.ap:.3f}"


def _rate_reason(chosen: Trial, own: Trial | None) -> str:
    if own and own.score:
        return f"{_against(chosen, own)} starting from your values (rate {own.candidate.learning_rate:g})"
    yours = f"; with yours, {own.measured.reason}" if own else ""
    return f"the best of the rates tried, at AP {_ap(chosen):.3f}{yours}"
