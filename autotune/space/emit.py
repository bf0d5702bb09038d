"""Write a candidate into the user's config, and list the changes with their reasons.

The number of steps and the learning-rate schedule follow the candidate's batch size.
"""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from autotune.check import contradictions
from autotune.core.candidate import Candidate, format_value
from autotune.core.result import Basis, Change
from autotune.core.trial import TrainingLength
from autotune.core.units import format_duration
from autotune.pipeline import fields, schedule
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.schedule import CHECKPOINT_EVERY_STEPS, NUM_STEPS
from autotune.space import knobs
from autotune.space.bounds import Length
from autotune.space.knobs.schedule import HELD_COSINE
from autotune.space.space import Space

LENGTH = "num_steps"  # the key for the training's length in `reasons` and `priors`

_SYNC_REPLICAS = ("train_config", "sync_replicas")


@functools.lru_cache(maxsize=32)  # each edit parses the text again, and the policy asks often
def _emit(
    space: Space, base: Document, candidate: Candidate, length: TrainingLength
) -> tuple[Document, dict[FieldPath, Change]]:
    """Return a candidate's config, and the changes that rules made to it."""
    problem, config = space.problem, knobs.with_candidate(base, candidate)
    if problem.generation.sync_replicas_divides_batch:
        config = config.set(_SYNC_REPLICAS, False)
    if length.as_written:
        return config.set(NUM_STEPS, length.steps), {}
    # The fields that the user named with --knob are neither scaled nor corrected.
    paths = (fields.find(config, name)[0] for name in filter(fields.is_path, candidate))
    named = {path: config.get(path) for path in paths}
    if (length.steps, length.stretch) != (config.get(NUM_STEPS), 1):
        rates = schedule.known_schedule(config)
        config = schedule.with_length(config, rates, length.steps, length.stretch)
        if schedule.AVERAGE_DECAY in named:
            config = config.set(schedule.AVERAGE_DECAY, named[schedule.AVERAGE_DECAY])
    if _replaces_schedule(space, candidate):
        config = schedule.with_cosine(config, held=candidate["schedule"] == HELD_COSINE)
    rules = () if problem.only_measured else contradictions.SCHEDULE_RULES
    return contradictions.fixed(config, problem.context, rules, keep=named)


def _replaces_schedule(space: Space, candidate: Candidate) -> bool:
    return bool(candidate["schedule"] != space.user["schedule"])


@dataclass(frozen=True)
class Emitter:
    """Turns the candidates of a search space into whole configs."""

    space: Space

    def config(self, base: Document, candidate: Candidate, length: TrainingLength) -> Document:
        """Return the config for a candidate. `base` is the user's config, whose paths may differ."""
        return _emit(self.space, base, candidate, length)[0]

    def warmup_steps(self, candidate: Candidate, length: TrainingLength) -> int:
        config = self.config(self.space.problem.config, candidate, length)
        return schedule.warmup_steps(config, schedule.known_schedule(config))

    def changes(
        self,
        candidate: Candidate,
        reasons: Mapping[str, str],
        length: TrainingLength,
        priors: Collection[str] = (),
    ) -> list[Change]:
        """List every difference from the user's config, with its reason and basis.

        `reasons` is keyed by setting. `priors` names the settings chosen by results on other data.
        """
        space = self.space
        before, start, after = (c.settings() for c in (space.user, space.start, candidate))
        # A value that no trial has moved from the search's starting point was set by a rule.
        basis = {n: Basis.RULE if after[n] == start[n] else Basis.MEASURED for n in before}
        basis |= {"pad_to_max_dimension": Basis.RULE, **dict.fromkeys(priors, Basis.PRIOR)}

        # A field that the new optimizer lacks, or leaves at its default, is not listed separately.
        source = knobs.with_candidate(space.problem.config, candidate)
        optimizer = schedule.optimizer_path(source)
        implied = {
            name
            for name in ("epsilon", "decay")
            if not (hasattr(source.get(optimizer), name) and source.has((*optimizer, name)))
        }
        changes = [
            Change(name, before[name], after[name], reasons[name], basis[name])
            for name in before
            if before[name] != after[name] and name not in implied
        ]
        emitted, by_rule = _emit(space, space.problem.config, candidate, length)
        steps_reason = self._steps_reason(length, candidate.batch_size, basis["batch_size"])
        if LENGTH in reasons and space.problem.length == Length():
            steps_reason = reasons[LENGTH], Basis.PRIOR if LENGTH in priors else Basis.MEASURED
        if _replaces_schedule(space, candidate):  # A new schedule's step counts are not listed.
            source = source.set(NUM_STEPS, length.steps)
            source = schedule.with_cosine(source, held=candidate["schedule"] == HELD_COSINE)
            source = source.set(NUM_STEPS, space.problem.config.get(NUM_STEPS))
        return changes + self._other_changes(source, emitted, by_rule, *steps_reason)

    def _steps_reason(
        self, length: TrainingLength, batch_size: int, batch_basis: Basis
    ) -> tuple[str, Basis]:
        problem, steps = self.space.problem, length.steps
        rates = "the schedule is " + (
            "left as you wrote it" if length.as_written else "adjusted to match"
        )
        rounded = f"in whole checkpoint intervals of {CHECKPOINT_EVERY_STEPS:,} steps; {rates}"
        if problem.length.seconds:
            reason = f"this many steps fit in your --train-time of {format_duration(problem.length.seconds)}; {rates}"
            if steps < CHECKPOINT_EVERY_STEPS and not problem.generation.saves_at_end:
                reason += f". {problem.generation.script} would save no checkpoint of so short a training, so use `autotune train`"
            return reason, Basis.RULE
        if problem.length.steps:
            return f"your --train-steps, {rounded}", Basis.RULE
        too_long = contradictions.too_many_epochs(problem.config, problem.context)
        if too_long and not problem.only_measured:
            epochs = steps * batch_size / (problem.context.records or 1)
            return (
                f"{too_long.problem}. The new length is {epochs:,.0f} epochs at batch {batch_size}",
                Basis.RULE,
            )
        return f"at least as many images as before at the new batch size, {rounded}", batch_basis

    def _other_changes(
        self,
        source: Document,
        emitted: Document,
        by_rule: dict[FieldPath, Change],
        steps_reason: str,
        basis: Basis,
    ) -> list[Change]:
        """List the changes from `source`, which already has the knobs' values, to `emitted`."""
        reasons = {
            NUM_STEPS: (steps_reason, basis),
            schedule.AVERAGE_DECAY: ("the moving average covers the same share of the run", basis),
            _SYNC_REPLICAS: (
                "on one machine, legacy/train.py would divide the batch by replicas_to_aggregate",
                Basis.RULE,
            ),
        }
        if warmup := schedule.known_schedule(source).warmup:
            grew = emitted.get(warmup) > source.get(warmup)
            why = "it keeps its share of the longer run" if grew else "it would outlast the run"
            reasons[warmup] = why, basis
        settings = {path: str(path[-1]) for path in reasons}

        # The rules ran on an already scaled schedule, but each reason must quote the user's own
        # figures. So run the rules again on the user's schedule, at the new and the old num_steps.
        as_given = source.set(BATCH_SIZE, self.space.user.batch_size)
        problems = {
            found.place: found.problem
            for config in (source.set(NUM_STEPS, emitted.get(NUM_STEPS)), as_given)
            for rule in contradictions.RULES
            if by_rule and (found := rule(config, self.space.problem.context))
        }
        for path, change in by_rule.items():
            settings[path] = change.setting
            reasons[path] = (
                problems.get(path, "it has to fit the new length of the run"),
                Basis.RULE,
            )
        if warmup:
            settings[warmup] = "warm-up steps"

        def before(path: FieldPath) -> str:
            return format_value(
                source.get(path) or "unset" if path == NUM_STEPS else source.get(path)
            )

        return [
            Change(settings[path], before(path), format_value(emitted.get(path)), *reason)
            for path, reason in reasons.items()
            if source.get(path) != emitted.get(path)
        ]
