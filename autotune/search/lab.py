"""Run candidates as trials: write the config, send the job, score it, store it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import optuna

from autotune.core import interrupts
from autotune.core.candidate import Candidate
from autotune.core.files import write_text
from autotune.core.progress import Progress
from autotune.core.trial import Measurement, Outcome, Score, Stage, Trial
from autotune.pipeline import knobs
from autotune.pipeline.document import Document
from autotune.pipeline.schedule import NUM_STEPS
from autotune.probe import scoring
from autotune.probe.outcomes import explosion_factor
from autotune.probe.runner import Recording, Runner
from autotune.search.buffers import ReaderModel
from autotune.search.costs import Costs
from autotune.search.earlier import Earlier
from autotune.search.emit import Emitter
from autotune.search.exam import Exam
from autotune.search.proposals import Proposals
from autotune.store.ledger import Ledger
from autotune.worker import messages

WARMUP_STEPS = 30
_SAVING_SECONDS = 4.0
_CALL_SECONDS = 0.5
_EVALUATING_SECONDS = 5.0
_MOST_EVALUATED_IMAGES = 32
# A probe that takes this many times its estimate, and this much more, has hung.
_PATIENCE = 3.0
_GRACE_SECONDS = 30.0
_FIRST_PROBE_SECONDS = 240.0


@dataclass(frozen=True)
class Materials:
    """Three forms of the user's config, and the data that trials need."""

    to_emit: Document  # with the paths that the user will get
    to_confirm: Document  # with paths that work here
    to_probe: Document  # the same, on the held-out split if there is one
    reader: ReaderModel
    worst_records: Path
    held_out_records: int
    evaluates: bool  # whether the config has an evaluation input of its own
    scratch: Path


@dataclass
class Lab:
    """`on_checkpoint` stores where the search stands. It is called before every trial."""

    runner: Runner
    ledger: Ledger
    proposals: Proposals
    materials: Materials
    emitter: Emitter
    costs: Costs
    progress: Progress
    seed: int
    earlier: Earlier = field(default_factory=Earlier)
    on_checkpoint: Callable[[], None] = lambda: None
    trials: list[Trial] = field(default_factory=list)  # every driver's
    _listeners: list[Callable[[Trial], None]] = field(default_factory=list)

    def listen(self, listener: Callable[[Trial], None]) -> None:
        """It is told of every trial that ends from now on, or is caught up with."""
        self._listeners.append(listener)

    def catch_up(self) -> None:
        """With the trials of other drivers, living or dead."""
        with interrupts.deferred():
            if self.ledger.leads:
                self.ledger.reclaim()
            self.ledger.sync()
            for trial in self.ledger.trials[len(self.trials) :]:
                self.trials.append(trial)
                for listener in (self.costs.learn_from, *self._listeners, self.progress.trial):
                    listener(trial)

    def checkpoint(self) -> None:
        if self.ledger.leads:
            with interrupts.deferred():
                self.on_checkpoint()

    def planned_images(self, candidate: Candidate) -> int:
        speed = self.costs.images_per_second(candidate.shape)
        return self.emitter.planned_images(self.materials.to_emit, candidate.batch_size, speed)

    def config(self, base: Document, candidate: Candidate) -> Document:
        """The same for every call from a candidate's confirmation on, which costs do not count."""
        return self.emitter.config(base, candidate, self.costs.images_per_second(candidate.shape))

    def startup_seconds(self, candidate: Candidate) -> float:
        return (
            1.0
            if self.runner.pool.is_warm(_worker_key(candidate))
            else self.costs.cold_start(candidate.shape)
        )

    def exam_seconds(self, candidate: Candidate, exam: Exam) -> float:
        costs, shape = self.costs, candidate.shape
        scoring_seconds = len(exam.rungs) * costs.scoring(shape, exam.held_out_images)
        return (
            self.startup_seconds(candidate)
            + costs.training(shape, exam.rungs[-1])
            + scoring_seconds
        )

    def try_out(
        self, candidate: Candidate, stage: Stage, steps: int, train_seconds: float, within: float
    ) -> Trial:
        """A short probe that is not scored. It ends early after `train_seconds`."""
        worst = self._worst_case(candidate) if stage is Stage.FIT else None
        job = replace(
            self._probe_job(candidate, self.seed, steps),
            max_train_seconds=train_seconds,
            worst_case=worst,
        )
        run = self._begin(candidate, stage, self.seed)
        step_seconds = self.costs.training(candidate.shape, 2 * candidate.batch_size)
        expected = self.startup_seconds(candidate) + train_seconds + step_seconds
        if not step_seconds:  # nothing is known yet, and a large model starts slowly
            expected = max(_FIRST_PROBE_SECONDS, within / 4) / _PATIENCE
        self.runner.run(
            _worker_key(candidate), job, run.recording, self._deadline(expected, within)
        )
        return self._finish(run, run.recording.measurement())

    def examine(
        self,
        candidate: Candidate,
        stage: Stage,
        exam: Exam,
        within: float,
        goes_on: Callable[[Sequence[Score], optuna.Trial], bool] = lambda scores, ticket: True,
        ticket: optuna.Trial | None = None,
    ) -> Trial:
        """Train rung by rung, each from the weights of the last, for as long as `goes_on` says."""
        ticket = ticket or self.proposals.ticket(candidate, informative=True)
        run = self._begin(candidate, stage, exam.seed, ticket)
        deadline = self._deadline(self.exam_seconds(candidate, exam), within)
        weights, detections = (
            self.materials.scratch / name for name in ("weights.npz", "detections.npz")
        )
        first_job = self._probe_job(candidate, exam.seed, exam.rungs[0] // candidate.batch_size)
        scores: list[Score] = []
        for images in exam.rungs:
            last = images == exam.rungs[-1]
            job = replace(
                first_job,
                until_step=max(len(scores) + 1, round(images / candidate.batch_size)),
                resume_from=str(weights) if scores else None,
                save_to=None if last else str(weights),
                detections_path=str(detections),
                max_held_out_images=exam.held_out_images,
            )
            self.runner.run(
                _worker_key(candidate), job, run.recording, deadline, self._on_step(job.until_step)
            )
            if run.recording.ending[0] is not Outcome.OK:
                break
            matches = scoring.match(detections)
            scores.append(Score(images, *matches.average_precision(), matches.resampled_aps()))
            with interrupts.deferred():
                ticket.report(scores[-1].ap, images // exam.rungs[0])
                if not last and not goes_on(scores, ticket):
                    run.recording.ending = Outcome.PRUNED, f"behind after {images:,} images"
                    break
        return self._finish(run, replace(run.recording.measurement(), scores=tuple(scores)))

    def confirm(
        self, candidate: Candidate, patience: int, judge: Callable[[Measurement], Measurement]
    ) -> Trial:
        """Run the emitted file cold through the library's own loop, `patience` times as long."""
        self.runner.pool.close()
        within = self.costs.budget.left
        train_seconds = patience * self.costs.affordable_confirming_steps(candidate.shape)
        config, shape = self.config(self.materials.to_confirm, candidate), candidate.shape
        per_call = min(
            100,
            max(2, int(_CALL_SECONDS / (self.costs.training(shape, shape.batch_size) or math.inf))),
        )
        job = messages.Train(
            config_path=self._write(config),
            model_dir=str(self.materials.scratch / f"model-{len(self.trials)}"),
            steps=math.ceil((config.get(NUM_STEPS) or 1e6) / per_call) * per_call,
            max_steps_per_call=per_call,
            explosion_factor=explosion_factor(self.materials.to_probe),
            max_train_seconds=train_seconds,
            # The worker's clock starts once it has imported TensorFlow, about half of a cold start.
            max_seconds=within - self.costs.cold_start(shape) / 2 - _SAVING_SECONDS,
            worst_case=self._worst_case(candidate),
        )
        run = self._begin(candidate, Stage.CONFIRM, self.seed)
        self.runner.run(
            Stage.CONFIRM,
            job,
            run.recording,
            self._deadline(self.costs.least_confirmation(shape) + train_seconds, within),
        )
        self.runner.pool.close()
        return self._finish(run, judge(run.recording.measurement()))

    def evaluation_peak(self, confirmation: Trial, within: float) -> Measurement:
        """The library's own evaluation of a confirmation's checkpoint, on a sample of the images."""
        config = self.config(self.materials.to_confirm, confirmation.candidate)
        model_dir = self.materials.scratch / f"model-{confirmation.number}"
        speed = self.costs.images_per_second(confirmation.candidate.shape) or 0
        images = min(max(int(speed * _EVALUATING_SECONDS), 2), _MOST_EVALUATED_IMAGES)
        every = max(1, self.materials.held_out_records // images)
        job = messages.Evaluate(self._write(config), str(model_dir), every)
        recording = Recording(batch_size=1)
        self.runner.run(
            "evaluation",
            job,
            recording,
            self._deadline(self.costs.evaluation(confirmation.candidate.shape), within),
        )
        self.runner.pool.close()
        return recording.measurement()

    def _probe_job(self, candidate: Candidate, seed: int, steps: int) -> messages.Probe:
        return messages.Probe(
            config_path=self._write(knobs.with_candidate(self.materials.to_probe, candidate)),
            seed=seed,
            learning_rate=candidate.learning_rate,
            epsilon=candidate.epsilon,
            decay=0.0 if self.costs.loop.tf1 else candidate.decay,
            warmup_steps=min(WARMUP_STEPS, steps // 2),
            until_step=steps,
            max_train_seconds=math.inf,
            explosion_factor=explosion_factor(self.materials.to_probe),
        )

    def _worst_case(self, candidate: Candidate) -> messages.WorstCase:
        reader = self.materials.reader
        spacing = reader.worst_spacing(candidate.buffers, candidate.shape)
        return messages.WorstCase(
            str(self.materials.worst_records), len(reader.worst_records()), spacing
        )

    def _deadline(self, expected_seconds: float, within: float) -> float:
        return self.costs.budget.clock() + min(
            _PATIENCE * expected_seconds + _GRACE_SECONDS, within
        )

    def _write(self, config: Document) -> str:
        path = self.materials.scratch / "candidate.config"
        write_text(path, config.text)
        return str(path)

    def _on_step(self, until_step: int) -> Callable[[messages.Event], None]:
        def show(event: messages.Event) -> None:
            if isinstance(event, messages.Step):
                self.progress.advance(event.step, until_step, f"loss {event.loss:.2f}")

        return show

    def _begin(
        self, candidate: Candidate, stage: Stage, seed: int, ticket: optuna.Trial | None = None
    ) -> "_Run":
        self.checkpoint()
        self.progress.advance(0, 1, str(candidate.shape))
        abandoned = Measurement(Outcome.CRASHED, "its driver was stopped before it ended")
        started = round(self.costs.budget.elapsed, 2)
        trial = Trial(0, stage, candidate, seed, started, abandoned, driver=self.ledger.driver)
        if ticket:
            with interrupts.deferred():
                self.ledger.begin(
                    ticket, trial, self.config(self.materials.to_emit, candidate).text
                )
        return _Run(trial, ticket, Recording(candidate.batch_size))

    def _finish(self, run: "_Run", measured: Measurement) -> Trial:
        if measured.outcome is Outcome.CRASHED:
            measured = replace(measured, reason=f"{measured.reason} (see {self.runner.last_log})")
        candidate = run.trial.candidate
        config = self.config(self.materials.to_emit, candidate)
        trial = replace(
            run.trial,
            measured=measured,
            ended_seconds=round(self.costs.budget.elapsed, 2),
            planned_steps=config.get(NUM_STEPS) or None,
        )
        with interrupts.deferred():
            informative = measured.outcome.out_of_memory or measured.outcome is Outcome.DIVERGED
            ticket = run.ticket or self.proposals.ticket(candidate, informative)
            trial = self.ledger.record(ticket, trial, config.text)
            self.proposals.tell(ticket, trial, self.runner.pool.limits.load(measured))
            self.catch_up()
        return trial


@dataclass(frozen=True)
class _Run:
    trial: Trial  # as it is stored should its driver die
    ticket: optuna.Trial | None
    recording: Recording


def _worker_key(candidate: Candidate) -> object:
    return candidate.shape, candidate.padded, candidate.optimizer, candidate.buffers
