"""Estimates how long trials take, and keeps back the time that the end of a search needs."""

from dataclasses import dataclass
from typing import Any

from autotune.core.candidate import Candidate, Shape
from autotune.core.trial import Stage, Suggestion, TrainingLength
from autotune.search.view import View
from autotune.space.lengths import keeping_images

_CLOSING_SECONDS, _CLOSING_SHARE = 8.0, 0.004  # for writing the model folder, files and plots
# A trial has hung once it has taken this multiple of its expected time, plus these seconds.
_HUNG_FACTOR, _GRACE_SECONDS = 3.0, 30.0
FIT_SECONDS, _FIT_STEPS = 5.0, 24  # A memory test stops after these seconds or these steps.
_FIRST_FIT_SECONDS = 80.0  # expected of the first memory test, as a large model starts slowly
CONFIRMING_STEPS = 4  # the length of the shortest confirmation
# Beyond those steps, a confirmation trains for this share of the budget, or 10 seconds if more.
_CONFIRMING_SHARE, _CONFIRMING_SECONDS = 0.02, 10.0
_TIGHT_LOAD = 0.85  # A candidate this near the memory limit may need a second confirmation.
# An evaluation that needs more than this share of the budget runs only if time is left over.
_EVALUATING_SHARE = 0.05


@dataclass(frozen=True)
class Budget:
    view: View

    @property
    def seconds_left(self) -> float:
        snapshot = self.view.snapshot
        usable = snapshot.budget_seconds * (1 - _CLOSING_SHARE) - _CLOSING_SECONDS
        return usable - snapshot.elapsed_seconds

    @property
    def _slowdown(self) -> float:
        return self.view.time.slowdown if self.view.parallel_probes > 1 else 1.0

    def step_seconds(self, shape: Shape) -> float:
        return self._slowdown * self.view.time.steps(shape, 1)

    def startup_seconds(self, candidate: Candidate) -> float:
        view = self.view
        is_warm = (view.space.model_key(candidate), view.parallel_probes == 1) in view.snapshot.warm
        return 1.0 if is_warm else view.time.cold_start(candidate.shape)

    def scoring_seconds(self, shape: Shape, slowest: bool = False) -> float:
        images = self.view.setup.validation_images
        return self._slowdown * self.view.time.scoring(shape, images, slowest)

    def shortest_confirmation(self, shape: Shape) -> float:
        time, overhead = self.view.time, self.view.problem.generation.overhead
        steps_seconds = time.steps(shape, CONFIRMING_STEPS) / time.loop_ratio
        return overhead.starts * time.cold_start(shape) + steps_seconds

    @property
    def confirming_seconds(self) -> float:
        """How long a confirmation trains after its first `CONFIRMING_STEPS` steps."""
        return max(_CONFIRMING_SECONDS, _CONFIRMING_SHARE * self.view.snapshot.budget_seconds)

    def evaluation_seconds(self, shape: Shape) -> float:
        starts = self.view.problem.generation.overhead.evaluation_starts
        return starts * self.view.time.cold_start(shape) if self.view.setup.evaluates else 0.0

    def can_evaluate_beside(self, candidate: Candidate) -> bool:
        """Return whether an evaluation has a core and enough memory during the confirmation."""
        view, load = self.view, self.view.memory.load(candidate.shape, candidate.buffers)
        return view.snapshot.slots > 1 and not view.setup.limits.gpu_bytes and 2 * load < 1

    def is_quick_to_evaluate(self, candidate: Candidate) -> bool:
        max_seconds = _EVALUATING_SHARE * self.view.snapshot.budget_seconds
        return (
            self.can_evaluate_beside(candidate)
            or self.evaluation_seconds(candidate.shape) <= max_seconds
        )

    def seconds_after_confirming(self, candidate: Candidate) -> float:
        """Return the time to reserve for a second confirmation, or else for an evaluation."""
        if self.view.memory.load(candidate.shape, candidate.buffers) > _TIGHT_LOAD:
            return self.shortest_confirmation(candidate.shape)
        follows = self.is_quick_to_evaluate(candidate) and not self.can_evaluate_beside(candidate)
        return self.evaluation_seconds(candidate.shape) if follows else 0.0

    def seconds_for_probes(self, winner: Candidate) -> float:
        """Return the time that is left for probes, if `winner` is to be confirmed after them."""
        shortest, time = self.shortest_confirmation(winner.shape), self.view.time
        if shortest + time.cold_start(winner.shape) > self.view.snapshot.budget_seconds:
            return self.seconds_left  # Even the whole budget could not hold a confirmation.
        return (
            self.seconds_left
            - shortest
            - self.confirming_seconds
            - self.seconds_after_confirming(winner)
        )

    def suggestion(
        self,
        candidate: Candidate,
        stage: Stage,
        length: TrainingLength,
        expected_seconds: float,
        max_seconds: float,
        **fields: Any,
    ) -> Suggestion:
        """Return a trial that is killed if it hangs, or at the latest after `max_seconds`."""
        view, replicas = self.view, self.view.problem.replicas
        # A probe beside other probes has one GPU for its whole batch. It takes all GPUs instead if
        # the batch would not fit on one, or if it is a memory test, which measures each GPU's part.
        gpu_load = view.setup.limits.gpu_load(
            (view.memory.gpu_bytes(candidate.shape) or 0) * replicas
        )
        needs_every_gpu = replicas > 1 and (stage is Stage.FIT or gpu_load > 1)
        return Suggestion(
            candidate,
            stage,
            view.setup.seed,
            length,
            max_seconds=min(_HUNG_FACTOR * expected_seconds + _GRACE_SECONDS, max_seconds),
            expected_end=view.snapshot.elapsed_seconds + expected_seconds,
            exclusive=needs_every_gpu or stage is Stage.CONFIRM or view.parallel_probes == 1,
            **fields,
        )

    def memory_test(self, candidate: Candidate, max_seconds: float) -> Suggestion | None:
        """Return the next test of a shape's memory use, or None if no test or no time is left."""
        view, shape = self.view, candidate.shape
        if running := view.running(candidate, Stage.FIT):
            return running
        if (buffers := view.memory.to_measure(shape)) is None or max_seconds < 1:
            return None
        expected = view.time.cold_start(shape) + FIT_SECONDS + view.time.steps(shape, 2)
        if view.time.images_per_second(shape) is None:
            expected = max(_FIRST_FIT_SECONDS, max_seconds / 12)
        # Using the candidate's real training length lets the same worker train it afterwards.
        length = keeping_images(view.problem, shape.batch_size)
        length = view.lengths.of(candidate) if view.state.start else length
        candidate = view.problem.with_low_rate(candidate.but(buffers=buffers))
        stop_at = {"until_step": _FIT_STEPS, "train_seconds": FIT_SECONDS}
        return self.suggestion(candidate, Stage.FIT, length, expected, max_seconds, **stop_at)
