"""Play learning curves back on a virtual clock, in place of training."""

from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass, replace

from autotune.backend.base import Ended, Scored
from autotune.core.limits import MemoryLimits
from autotune.core.trial import Measurement, Outcome, Score, Stage, Suggestion
from autotune.estimate import leaks
from autotune.space.space import Space

_WARM_START_SECONDS = 0.25
_IDLE_SECONDS = 0.25


@dataclass(frozen=True)
class Curve:
    """How one trial would go. For a confirmation, the start and the peak are the library loop's."""

    cold_start_seconds: float
    step_seconds: float
    scoring_seconds: float  # after a confirmation, of the library's evaluation
    peak_host_bytes: int
    runtime_host_bytes: int
    score: Callable[[int], Score]  # by the number of training images
    diverges_at_step: float = float("inf")
    evaluation_bytes: int | None = None


class ReplayBackend:
    """It has one slot. Its clock moves only while it is polled."""

    def __init__(
        self,
        curves: Callable[[Suggestion], Curve],
        space: Space,
        limits: MemoryLimits,
        seconds: float = 0.0,
    ) -> None:
        self._curves, self._space, self._limits, self._seconds = curves, space, limits, seconds
        self._running: dict[int, Generator[tuple[Score, ...], str | None, Measurement]] = {}
        self._stopped: dict[int, str] = {}
        self._warm: set[Hashable] = set()

    def now(self) -> float:
        return self._seconds

    def free_slots(self) -> int:
        return 1 - len(self._running)

    def warm(self) -> frozenset[Hashable]:
        return frozenset(self._warm)

    def start(self, trial_id: int, suggestion: Suggestion) -> None:
        self._running[trial_id] = self._play(suggestion, self._curves(suggestion))

    def stop(self, trial_id: int, reason: str) -> None:
        self._stopped[trial_id] = reason

    def poll(self) -> list[Scored | Ended]:
        for trial_id, trial in list(self._running.items()):
            try:
                return [Scored(trial_id, trial.send(self._stopped.pop(trial_id, None)))]
            except StopIteration as end:
                del self._running[trial_id]
                return [Ended(trial_id, end.value)]
        self._seconds += _IDLE_SECONDS
        return []

    def _play(
        self, suggestion: Suggestion, curve: Curve
    ) -> Generator[tuple[Score, ...], str | None, Measurement]:
        key, batch = self._space.model_key(suggestion.candidate), suggestion.candidate.batch_size
        deadline, confirms = (
            self._seconds + suggestion.max_seconds,
            suggestion.stage is Stage.CONFIRM,
        )
        if confirms:
            self._warm.clear()
        cold = key not in self._warm
        self._warm.discard(key)
        start = curve.cold_start_seconds if cold else _WARM_START_SECONDS
        self._seconds += start
        measured = Measurement(
            Outcome.OK,
            startup_seconds=start,
            cold_start_seconds=start if cold else None,
            peak_host_bytes=min(curve.peak_host_bytes, self._limits.host_bytes + 1),
            runtime_host_bytes=curve.runtime_host_bytes,
        )
        if curve.peak_host_bytes > self._limits.host_bytes and self._seconds <= deadline:
            return replace(measured, outcome=Outcome.HOST_OOM, reason="over the limit")

        seconds = min(suggestion.train_seconds, deadline - self._seconds)
        unscored = min(suggestion.steps, max(2, int(seconds / curve.step_seconds)))
        for images in suggestion.fidelity.rungs if suggestion.fidelity else (unscored * batch,):
            if measured.scores and (reason := (yield measured.scores)):
                measured = replace(measured, outcome=Outcome.PRUNED, reason=reason)
                break
            steps = int(min(max(1, round(images / batch)), curve.diverges_at_step))
            self._seconds += (steps - (measured.steps or 0)) * curve.step_seconds
            speed, training = batch / curve.step_seconds, steps * curve.step_seconds
            measured = replace(
                measured, steps=steps, train_seconds=training, images_per_second=speed
            )
            if steps >= curve.diverges_at_step:
                measured = replace(measured, outcome=Outcome.DIVERGED, reason="the loss exploded")
                break
            if suggestion.fidelity:
                self._seconds += curve.scoring_seconds
                measured = replace(measured, scores=(*measured.scores, curve.score(images)))
            if self._seconds > deadline:
                break
        if self._seconds > deadline:
            self._seconds = deadline
            return Measurement(Outcome.TIMEOUT, "stopped at its deadline")
        if not confirms:
            self._warm.add(key)
            return measured
        measured = leaks.projected(measured, self._limits, suggestion.planned_steps)
        if measured.ok and 0 < suggestion.evaluation_seconds <= deadline - self._seconds:
            self._seconds = min(deadline, self._seconds + curve.scoring_seconds)
            return replace(measured, evaluation_bytes=curve.evaluation_bytes)
        return measured
