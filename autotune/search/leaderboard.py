"""Builds the contenders of a search from its trials, and says which of them may be emitted."""

import itertools
from collections.abc import Iterator
from functools import cached_property

from autotune.check import contradictions
from autotune.core.candidate import Candidate
from autotune.core.result import Obstacle
from autotune.core.trial import Outcome, Stage, Suggestion, TrainingLength, Trial
from autotune.search import previous_best, selection
from autotune.search.budget import FIT_SECONDS, Budget
from autotune.search.contender import Contender, Role
from autotune.search.state import ExplainedCandidate
from autotune.search.view import View
from autotune.space import portfolio

_Key = tuple[Candidate, bool]


def key_of(candidate: Candidate, length: TrainingLength) -> _Key:
    """Return what identifies a training. Input buffers do not change what it learns."""
    return candidate.but(buffers=None), length.as_written


class Leaderboard:
    """All contenders. The default candidate and the user's config are listed even if untrained."""

    def __init__(self, view: View) -> None:
        self.view, self.budget = view, Budget(view)
        self._trials: dict[_Key, list[Trial]] = {}
        self._begun: dict[_Key, tuple[Candidate, TrainingLength, Stage]] = {}
        records: tuple[Trial | Suggestion, ...] = (*view.snapshot.trials, *view.snapshot.running)
        for record in records:
            if record.length and record.first_step is not None:
                key = key_of(record.candidate, record.length)
                self._begun.setdefault(key, (record.candidate, record.length, record.stage))
                if isinstance(record, Trial):
                    self._trials.setdefault(key, []).append(record)

    @cached_property
    def previous_best(self) -> ExplainedCandidate | None:
        return previous_best.for_this_search(self.view)

    @cached_property
    def uses_priors(self) -> bool:
        return self.view.problem.allows_priors and portfolio.applies_to(self.view.problem)

    @cached_property
    def starts_as_written(self) -> bool:
        """Whether the search starts from the user's config, as no rule or limit changes it."""
        view, users_config = self.view, self.view.space.user
        lengths = view.lengths.as_written(users_config), view.lengths.of(users_config)
        texts = {view.emitter.config(view.problem.config, users_config, n).text for n in lengths}
        return view.start.candidate == users_config and len(texts) == 1

    @cached_property
    def default(self) -> tuple[Candidate, Role]:
        """The candidate that wins unless another outscores it, and that candidate's role.

        A portfolio config is the default only if the user's config breaks a rule.
        """
        view, start, space = self.view, self.view.start.candidate, self.view.space
        if self.previous_best and not view.state.is_fastest:
            return self.previous_best.candidate, Role.INCUMBENT
        faults = contradictions.findings(view.problem.config, view.problem.context)
        is_faulty = faults or space.corrected != space.within_bounds
        if self.uses_priors and is_faulty and not self.starts_as_written:
            members = view.portfolio_candidates()
            return next(filter(None, map(self.made_to_fit, members)), start), Role.CHALLENGER
        return start, Role.INCUMBENT

    @cached_property
    def contenders(self) -> list[Contender]:
        """The default candidate, the user's config, and then the others in their starting order."""
        default, users_config = self.default[0], self.view.space.user
        is_baseline = self.starts_as_written and default.learns_like(users_config)
        stage = Stage.PREVIOUS_BEST if self.previous_best else Stage.CHALLENGE
        known: list[Contender] = [] if is_baseline else [self.contender(default, stage)]
        as_written = self.view.lengths.as_written(users_config)
        known.append(self.contender(users_config, Stage.BASELINE, as_written))
        for candidate, length, first_stage in self._begun.values():
            known.append(self.contender(candidate, first_stage, length))
        by_key = {key_of(contender.candidate, contender.length): contender for contender in known}
        known = list(by_key.values())
        if all(contender.role is Role.FOR_COMPARISON or contender.obstacle for contender in known):
            options = (self.contender(retry, Stage.RATE) for retry in self._replacements(known))
            known += itertools.islice((option for option in options if not option.obstacle), 1)
        return known

    def _replacements(self, failed: list[Contender]) -> Iterator[Candidate]:
        """Yield smaller shapes and lower learning rates, for when every contender has failed."""
        trained = [contender.candidate for contender in failed if contender.trials]
        for contender in sorted(failed, key=lambda c: (c.role is Role.FOR_COMPARISON, -c.step)):
            candidate = contender.candidate
            if any(trial.measured.outcome is Outcome.DIVERGED for trial in contender.trials):
                candidate = self.view.problem.after_divergence(candidate)
            fitting = self.made_to_fit(candidate)
            if fitting and not any(other.learns_like(fitting) for other in trained):
                yield fitting
        if fitting := self.made_to_fit(self.view.start.candidate):
            yield fitting

    @property
    def baseline(self) -> Contender:
        return next(contender for contender in self.contenders if contender.length.as_written)

    @cached_property
    def winner(self) -> Contender | None:
        eligible = [contender for contender in self.contenders if not contender.obstacle]
        return selection.winner(eligible)

    def is_new(self, candidate: Candidate) -> bool:
        known = (c for c in self.contenders if self.starts_as_written or not c.length.as_written)
        return not any(contender.candidate.learns_like(candidate) for contender in known)

    def made_to_fit(self, candidate: Candidate) -> Candidate | None:
        """Return the candidate, shrunk as little as it takes to meet every limit, or None."""
        shapes = self.view.space.shrinking(candidate.shape)
        options = (self.view.problem.reshaped(candidate, shape) for shape in shapes)
        return next(filter(self.is_worth_trying, options), None)

    def is_worth_trying(self, candidate: Candidate) -> bool:
        """Return whether the candidate meets the bounds and the memory, latency and time limits.

        The time limit is on its whole training, and exempts a shape that the user asked for.
        """
        view, start = self.view, self.view.start.candidate
        knobs = (view.space.knobs[name] for name in ("batch_size", "resolution"))
        is_named = any(knob.named and candidate[knob.name] != start[knob.name] for knob in knobs)
        # Measured speeds drift, so a shape that has begun training is not checked again.
        begun = {other.shape for other, length, _ in self._begun.values() if not length.as_written}
        is_exempt = is_named or candidate.shape in {start.shape, *begun}
        in_time = is_exempt or view.lengths.is_affordable(candidate)
        return in_time and not any(self._obstacles(candidate, []))

    def contender(
        self, candidate: Candidate, stage: Stage, length: TrainingLength | None = None
    ) -> Contender:
        """Return a candidate's contender, with any training that it has had."""
        view, budget, shape = self.view, self.budget, candidate.shape
        key = key_of(candidate, length := length or self._length_of(candidate))
        trials = self._trials.get(key, [])
        trained = [trial for trial in trials if trial.measured.checkpoint]
        scores = [trial.measured.scores for trial in trials if trial.measured.scores]
        saved = [t.measured for t in trained if t.measured.checkpoint in view.snapshot.checkpoints]
        latest = max(saved, key=lambda measured: measured.steps or 0, default=None)
        if self.starts_as_written or not length.as_written:
            buffers = view.memory.buffers_for(candidate) or candidate.buffers
            candidate = candidate.but(buffers=buffers)
        if stage in (Stage.STRESS_TEST, Stage.CONFIRM):
            stage = Stage.BASELINE if length.as_written else Stage.CHALLENGE
        fit_seconds = 0 if shape in view.memory.fitted else FIT_SECONDS
        return Contender(
            candidate,
            self._begun[key][1] if key in self._begun else length,
            stage,
            self._role(candidate, length),
            scores[-1] if scores else (),
            step=max((trial.measured.steps or 0 for trial in trained), default=0),
            saved_step=(latest and latest.steps) or 0,
            checkpoint=latest.checkpoint if latest else None,
            step_seconds=budget.step_seconds(shape),
            overhead_seconds=budget.startup_seconds(candidate)
            + fit_seconds
            + budget.scoring_seconds(shape),
            obstacle=next(self._obstacles(candidate, trials, length.as_written), None),
            trials=tuple(trials),
        )

    def _length_of(self, candidate: Candidate) -> TrainingLength:
        """Reuse the length of this shape's first challenger, if any, as measured speeds drift."""
        start = self.view.start.candidate
        for other, length, _ in () if candidate.learns_like(start) else self._begun.values():
            is_challenger = not (length.as_written or other.learns_like(start))
            if is_challenger and other.shape == candidate.shape:
                return length
        return self.view.lengths.of(candidate)

    def _role(self, candidate: Candidate, length: TrainingLength) -> Role:
        if length.as_written and not self.starts_as_written:
            return Role.FOR_COMPARISON
        default, role = self.default
        return role if candidate.learns_like(default) else Role.CHALLENGER

    def _obstacles(
        self, candidate: Candidate, trials: list[Trial], as_written: bool = False
    ) -> Iterator[tuple[Obstacle, str]]:
        view, space, shape = self.view, self.view.space, candidate.shape
        for trial in filter(self.is_failure, trials):
            yield Obstacle.FAILED, f"it failed in trial {trial.number}: {trial.measured.reason}"
        if not space.allows(candidate) or (as_written and space.within_bounds != space.user):
            yield Obstacle.NOT_ALLOWED, "it is outside your bounds"
        if view.latency.is_too_slow(candidate):
            yield Obstacle.TOO_SLOW, "its inference is slower than your --max-latency"
        buffers = view.memory.buffers_for(candidate)
        if not buffers or (as_written and buffers != candidate.buffers):
            yield Obstacle.NOT_ALLOWED, f"{shape} leaves too little memory free"

    def is_failure(self, trial: Trial) -> bool:
        """Return whether a trial rules its candidate out.

        Running out of memory in a confirmation does not, as smaller buffers are tried next.
        """
        outcome, rate = trial.measured.outcome, trial.candidate.learning_rate
        allowed_rates = self.view.problem.bounds.range("learning_rate")
        if trial.stage is Stage.STRESS_TEST and allowed_rates.low >= rate:
            return False  # The stress test is harsh, and the user allows no lower learning rate.
        is_probe = trial.stage is not Stage.CONFIRM
        is_unfit = is_probe and (outcome.out_of_memory or outcome is Outcome.INVALID)
        return outcome is Outcome.DIVERGED or is_unfit
