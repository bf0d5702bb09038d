"""Write a candidate into the user's config, with a schedule that follows its batch."""

import math
from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.result import Change
from autotune.pipeline import knobs, schedule
from autotune.pipeline.document import Document
from autotune.pipeline.schedule import CHECKPOINT_EVERY_STEPS, NUM_STEPS
from autotune.search.options import Length
from autotune.search.standing import Choice, settings

_UNPLANNED_STEPS = 100_000
_SYNC_REPLICAS = ("train_config", "sync_replicas")


@dataclass
class Emitter:
    """If the user's batch did not fit, it was never their plan, and their step counts stand."""

    length: Length
    tf1: bool = False
    users_batch_fits: bool = True

    def config(
        self, base: Document, candidate: Candidate, images_per_second: float | None
    ) -> Document:
        steps, stretch = self._steps(base, candidate.batch_size, images_per_second)
        config = knobs.with_candidate(base, candidate)
        if self.tf1:
            config = config.set(_SYNC_REPLICAS, False)
        rates = schedule.schedule_of(config)
        assert rates is not None
        return schedule.with_length(config, rates, steps, stretch)

    def planned_images(
        self, base: Document, batch_size: int, images_per_second: float | None
    ) -> int:
        return (
            self._steps(base, batch_size, images_per_second)[0] or _UNPLANNED_STEPS
        ) * batch_size

    def _steps(
        self, base: Document, batch_size: int, images_per_second: float | None
    ) -> tuple[int, float]:
        """The new num_steps, and how far the schedule stretches to match."""
        users = base.get(NUM_STEPS)
        stretch = base.get(knobs.BATCH_SIZE) / batch_size if self.users_batch_fits else 1.0
        if self.length.steps:
            wanted = float(self.length.steps)
        elif self.length.seconds and images_per_second:
            wanted = self.length.seconds * images_per_second / batch_size
        else:
            wanted = users * stretch
        if wanted == users:
            return users, (1.0 if users else stretch)
        steps = math.ceil(round(wanted, 6) / CHECKPOINT_EVERY_STEPS) * CHECKPOINT_EVERY_STEPS
        rates = schedule.schedule_of(base)
        planned = users or (base.get(rates.end) if rates and rates.end else 0)
        return steps, steps / planned if planned else stretch

    def changes(self, base: Document, emitted: Document, choice: Choice) -> list[Change]:
        before, after = settings(knobs.candidate_of(base, self.tf1)), settings(choice.candidate)
        changes = [
            Change(name, before[name], after[name], choice.reasons[name])
            for name in before
            if before[name] != after[name]
        ]
        if (old := base.get(NUM_STEPS)) != (new := emitted.get(NUM_STEPS)):
            why = (
                "as you asked"
                if self.length != Length()
                else "the same number of images at the new batch"
            )
            reason = f"{why}, rounded up to a step at which the library saves; the schedule is stretched to match"
            changes.append(Change("num_steps", str(old or "unset"), str(new), reason))
        old, new = (_warmup(config) for config in (base, emitted))
        if old != new:
            reason = (
                "the run would have ended inside it" if new < old else "stretched with the schedule"
            )
            changes.append(Change("warm-up steps", str(old), str(new), reason))
        followers = {
            schedule.AVERAGE_DECAY: "the average of the weights spans the same share of the run",
            _SYNC_REPLICAS: "on one machine, legacy/train.py would divide the batch by replicas_to_aggregate",
        }
        for path, reason in followers.items():
            if (old := base.get(path)) != (new := emitted.get(path)):
                changes.append(Change(str(path[-1]), str(old).lower(), str(new).lower(), reason))
        return changes


def _warmup(config: Document) -> int:
    rates = schedule.schedule_of(config)
    return schedule.warmup_steps(config, rates) if rates else 0
