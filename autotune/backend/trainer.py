"""Run trials on the real trainer: write the config, send the jobs, and score what comes back."""

import math
import time
from collections.abc import Generator, Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.backend.base import Ended, Scored
from autotune.core.candidate import Candidate
from autotune.core.files import write_text
from autotune.core.progress import Progress
from autotune.core.trial import Measurement, Outcome, Score, Stage, Suggestion
from autotune.estimate import leaks
from autotune.estimate.reader import ReaderModel
from autotune.pipeline.document import Document
from autotune.probe import scoring
from autotune.probe.outcomes import explosion_factor
from autotune.probe.runner import Recording, Runner
from autotune.space import knobs
from autotune.space.emit import Emitter
from autotune.space.space import Space
from autotune.worker import messages

WARMUP_STEPS = 30

_IDLE_SECONDS = 0.25
_SAVING_SECONDS = 4.0
_CALL_SECONDS = 0.5
_EVALUATING_SECONDS = 5.0
_MOST_EVALUATED_IMAGES = 32

# A trial yields None while it waits, and its scores at each rung, for the reason to stop or None.
_Trial = Generator[tuple[Score, ...] | None, str | None, Measurement]


@dataclass(frozen=True)
class TrialInputs:
    """Two forms of the user's config, and the data that trials need."""

    to_confirm: Document  # with paths that work here
    to_probe: Document  # the same, on the held-out split if there is one
    reader: ReaderModel
    worst_records: Path
    held_out_records: int
    scratch: Path

    def detections(self, candidate: Candidate, seed: int) -> Path:
        """Where a probe leaves what it found at its last rung."""
        return self.scratch / f"detections-{hash((candidate, seed)):x}.npz"


class TrainerBackend:
    """It has one slot."""

    def __init__(
        self, runner: Runner, space: Space, inputs: TrialInputs, progress: Progress
    ) -> None:
        self._runner, self._space, self._inputs, self._progress = runner, space, inputs, progress
        self._running: dict[int, _Trial] = {}
        self._stopped: dict[int, str] = {}
        self._keys: set[Hashable] = set()
        self._import_seconds = 0.0

    def now(self) -> float:
        return time.monotonic()

    def free_slots(self) -> int:
        return 1 - len(self._running)

    def warm(self) -> frozenset[Hashable]:
        return frozenset(filter(self._runner.pool.is_warm, self._keys))

    def start(self, trial_id: int, suggestion: Suggestion) -> None:
        self._progress.advance(0, 1, str(suggestion.candidate.shape))
        run = self._confirm if suggestion.stage is Stage.CONFIRM else self._probe
        self._running[trial_id] = run(trial_id, suggestion, self.now() + suggestion.max_seconds)

    def stop(self, trial_id: int, reason: str) -> None:
        self._stopped[trial_id] = reason

    def poll(self) -> list[Scored | Ended]:
        if not self._running:
            time.sleep(_IDLE_SECONDS)
        events: list[Scored | Ended] = []
        for trial_id, trial in list(self._running.items()):
            try:
                if scores := trial.send(self._stopped.pop(trial_id, None)):
                    events.append(Scored(trial_id, scores))
            except StopIteration as end:
                del self._running[trial_id]
                events.append(Ended(trial_id, self._with_log(end.value)))
        return events

    def _with_log(self, measured: Measurement) -> Measurement:
        if measured.outcome is not Outcome.CRASHED:
            return measured
        return replace(measured, reason=f"{measured.reason} (see {self._runner.last_log})")

    def _run(
        self,
        key: Hashable,
        job: messages.Job,
        recording: Recording,
        deadline: float,
        steps: int = 0,
    ) -> Generator[None, str | None, None]:
        running = self._runner.start(key, job, recording, deadline)
        while not running.ended:
            if isinstance(event := running.poll(), messages.Step) and steps:
                self._progress.advance(event.step, steps, f"loss {event.loss:.2f}")
            yield None

    def _probe(self, trial_id: int, suggestion: Suggestion, deadline: float) -> _Trial:
        """A scored one trains rung by rung, each from the weights of the last."""
        candidate, fidelity, inputs = suggestion.candidate, suggestion.fidelity, self._inputs
        key, recording = self._space.model_key(candidate), Recording(candidate.batch_size)
        self._keys.add(key)
        steps = fidelity.rungs[0] // candidate.batch_size if fidelity else suggestion.steps
        first = messages.Probe(
            config_path=self._write(knobs.with_candidate(inputs.to_probe, candidate)),
            seed=suggestion.seed,
            learning_rate=candidate.learning_rate,
            epsilon=candidate.epsilon,
            decay=candidate.decay * self._space.problem.generation.decay_lowers_rate,
            warmup_steps=min(WARMUP_STEPS, steps // 2),
            until_step=steps,
            max_train_seconds=suggestion.train_seconds or math.inf,
            explosion_factor=explosion_factor(inputs.to_probe),
            worst_case=self._worst_case(suggestion) if suggestion.stage is Stage.FIT else None,
        )
        if fidelity is None:
            yield from self._run(key, first, recording, deadline)
            self._import_seconds = (
                recording.measurement().cold_start_seconds or 0
            ) / 2 or self._import_seconds
            return recording.measurement()
        weights = inputs.scratch / "weights.npz"
        detections = inputs.detections(candidate, suggestion.seed)
        scores: tuple[Score, ...] = ()
        for images in fidelity.rungs:
            last = images == fidelity.rungs[-1]
            job = replace(
                first,
                until_step=max(len(scores) + 1, round(images / candidate.batch_size)),
                resume_from=str(weights) if scores else None,
                save_to=None if last else str(weights),
                detections_path=str(detections),
                max_held_out_images=fidelity.held_out_images,
            )
            yield from self._run(key, job, recording, deadline, job.until_step)
            if recording.ending[0] is not Outcome.OK:
                break
            matches = scoring.match(detections)
            scores += (Score(images, *matches.average_precision(), matches.resampled_aps()),)
            if not last and (reason := (yield scores)):
                recording.ending = Outcome.PRUNED, reason
                break
        return replace(recording.measurement(), scores=scores)

    def _confirm(self, trial_id: int, suggestion: Suggestion, deadline: float) -> _Trial:
        """The emitted file runs cold through the library's own loop, and then its evaluation."""
        pool, inputs, candidate = self._runner.pool, self._inputs, suggestion.candidate
        pool.close()
        config = Emitter(self._space).config(inputs.to_confirm, candidate, suggestion.length)
        steps_per_second = suggestion.steps / suggestion.train_seconds
        per_call = min(100, max(2, int(_CALL_SECONDS * steps_per_second)))
        job = messages.Train(
            config_path=self._write(config),
            model_dir=str(inputs.scratch / f"model-{trial_id}"),
            steps=math.ceil((suggestion.planned_steps or 1e6) / per_call) * per_call,
            max_steps_per_call=per_call,
            explosion_factor=explosion_factor(inputs.to_probe),
            max_train_seconds=suggestion.train_seconds,
            # The worker's clock starts once it has imported TensorFlow, about half of a cold start.
            max_seconds=suggestion.max_seconds - self._import_seconds - _SAVING_SECONDS,
            worst_case=self._worst_case(suggestion),
        )
        recording = Recording(candidate.batch_size)
        yield from self._run(Stage.CONFIRM, job, recording, deadline)
        pool.close()
        measured = leaks.projected(recording.measurement(), pool.limits, suggestion.planned_steps)
        if not measured.ok or not 0 < suggestion.evaluation_seconds <= deadline - self.now():
            return measured

        self._progress.stage("Measuring the evaluation's memory")
        affordable = int(steps_per_second * candidate.batch_size * _EVALUATING_SECONDS)
        every = inputs.held_out_records // min(max(affordable, 2), _MOST_EVALUATED_IMAGES)
        evaluate = messages.Evaluate(job.config_path, job.model_dir, max(1, every))
        recording = Recording(batch_size=1)
        yield from self._run(Stage.CONFIRM, evaluate, recording, deadline)
        pool.close()
        outcome, reason = recording.ending
        if outcome is Outcome.OK:
            return replace(measured, evaluation_bytes=recording.peak_host_bytes)
        failure = None if outcome is Outcome.TIMEOUT else f"{outcome}: {reason}"
        return replace(measured, evaluation_failure=failure)

    def _worst_case(self, suggestion: Suggestion) -> messages.WorstCase:
        reader, candidate = self._inputs.reader, suggestion.candidate
        spacing = reader.worst_spacing(candidate.buffers, candidate.shape)
        path = str(self._inputs.worst_records)
        return messages.WorstCase(path, len(reader.worst_records()), spacing)

    def _write(self, config: Document) -> str:
        path = self._inputs.scratch / "candidate.config"
        write_text(path, config.text)
        return str(path)
