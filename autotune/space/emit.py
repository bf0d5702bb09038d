"""Write a candidate into the user's config, with a schedule that follows its batch and its length."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from autotune.check import contradictions
from autotune.core.candidate import Candidate, in_words
from autotune.core.result import Basis, Change
from autotune.core.trial import TrainingLength
from autotune.pipeline import schedule
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import BATCH_SIZE
from autotune.pipeline.schedule import NUM_STEPS
from autotune.space import knobs
from autotune.space.bounds import Length
from autotune.space.recipes import Recipe
from autotune.space.space import Space

_UNPLANNED_STEPS = 100_000
_SYNC_REPLICAS = ("train_config", "sync_replicas")


@dataclass(frozen=True)
class Emitter:
    space: Space

    @property
    def _cuts_length(self) -> bool:
        """A length that the user asked for stands, and so does one that a smaller batch has made."""
        problem = self.space.problem
        free = not problem.only_measured and problem.length == Length()
        return free and bool(contradictions.absurd_length(problem.config, problem.context))

    def length(
        self, batch_size: int, images_per_second: float | None = None, users_batch_fits: bool = True
    ) -> TrainingLength:
        """If the user's batch did not fit, it was never their plan, and their step counts stand."""
        config, asked = self.space.problem.config, self.space.problem.length
        users = config.get(NUM_STEPS)
        stretch = config.get(BATCH_SIZE) / batch_size if users_batch_fits else 1.0
        if asked.steps:
            wanted = float(asked.steps)
        elif asked.seconds and images_per_second:
            wanted = asked.seconds * images_per_second / batch_size
        else:
            wanted = users * stretch
        if wanted == users:
            return TrainingLength(users, 1.0 if users else stretch)
        steps, end = schedule.at_a_checkpoint(wanted), schedule.known_schedule(config).end
        planned = users or (config.get(end) if end else 0)
        return TrainingLength(steps, steps / planned if planned else stretch)

    def steps(self, length: TrainingLength, batch_size: int) -> int:
        """What num_steps will be."""
        records = self.space.problem.context.records if self._cuts_length else None
        return contradictions.sensible_steps(length.steps, batch_size, records)

    def planned_images(self, length: TrainingLength, batch_size: int) -> int:
        return (self.steps(length, batch_size) or _UNPLANNED_STEPS) * batch_size

    def config(self, base: Document, candidate: Candidate, length: TrainingLength) -> Document:
        """`base` is the problem's config, with whichever paths are wanted."""
        return self._emit(base, candidate, length)[0]

    def _emit(
        self, base: Document, candidate: Candidate, length: TrainingLength
    ) -> tuple[Document, dict[FieldPath, Change]]:
        problem, config = self.space.problem, knobs.with_candidate(base, candidate)
        if problem.generation.sync_replicas_divides_batch:
            config = config.set(_SYNC_REPLICAS, False)
        if length != TrainingLength(config.get(NUM_STEPS)):
            rates = schedule.known_schedule(config)
            config = schedule.with_length(config, rates, length.steps, length.stretch)
        rules = (
            *[contradictions.absurd_length] * self._cuts_length,
            *(() if problem.only_measured else contradictions.SCHEDULE_RULES),
        )
        return contradictions.mended(config, problem.context, rules)

    def changes(
        self,
        candidate: Candidate,
        reasons: Mapping[str, str],
        length: TrainingLength,
        priors: Collection[str] = (),
        longer: Recipe | None = None,
    ) -> list[Change]:
        """A value that no trial has moved from the start is there by rule."""
        space = self.space
        before, start, after = (c.settings() for c in (space.user, space.start, candidate))
        by_rule = {"pad_to_max_dimension", *(n for n in after if after[n] == start[n])}

        def basis(name: str) -> Basis:
            return (
                Basis.PRIOR if name in priors else Basis.RULE if name in by_rule else Basis.MEASURED
            )

        # What another optimizer lacks, or has by default, is part of the change of optimizer.
        written = knobs.with_candidate(space.problem.config, candidate)
        own = schedule.optimizer_path(written)
        implied = {
            n
            for n in ("epsilon", "decay")
            if not (hasattr(written.get(own), n) and written.has((*own, n)))
        }
        of_knobs = [
            Change(name, before[name], after[name], reasons[name], basis(name))
            for name in before
            if before[name] != after[name] and name not in implied
        ]
        return of_knobs + self._following(candidate, length, basis("batch_size"), longer)

    def _following(
        self, candidate: Candidate, length: TrainingLength, basis: Basis, longer: Recipe | None
    ) -> list[Change]:
        """The changes beyond the knobs. Those that follow from the batch have its `basis`."""
        problem = self.space.problem
        source = knobs.with_candidate(problem.config, candidate)
        emitted, mended = self._emit(problem.config, candidate, length)
        rounded = (
            "rounded up to a step at which the library saves; the schedule is stretched to match"
        )
        why = f"the same number of images at the new batch, {rounded}"
        if problem.length != Length():
            why, basis = f"as you asked, {rounded}", Basis.RULE
        elif longer:
            why, basis = f"{longer.evidence}. --train-steps sets the length yourself", Basis.PRIOR
        followers: dict[FieldPath, tuple[str, Basis]] = {
            NUM_STEPS: (why, basis),
            schedule.AVERAGE_DECAY: (
                "the average of the weights spans the same share of the run",
                basis,
            ),
            _SYNC_REPLICAS: (
                "on one machine, legacy/train.py would divide the batch by replicas_to_aggregate",
                Basis.RULE,
            ),
        }
        changes = {path: Change(str(path[-1]), "", "", *why) for path, why in followers.items()}
        if warmup := schedule.known_schedule(source).warmup:
            grew = emitted.get(warmup) > source.get(warmup)
            why = "stretched with the schedule" if grew else "the run would have ended inside it"
            changes[warmup] = replace(
                mended.pop(warmup, Change("", "", "", why, basis)), setting="warm-up steps"
            )
        return [
            replace(
                change,
                before=in_words(
                    source.get(path) or "unset" if path == NUM_STEPS else source.get(path)
                ),
                after=in_words(emitted.get(path)),
            )
            for path, change in (changes | mended).items()
            if source.get(path) != emitted.get(path)
        ]
