"""A whole search on a made-up machine with a made-up clock, in about a second."""

import json
import math
import random
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import optuna

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.core.result import Champion, Machine, Objective
from autotune.core.trial import Outcome
from autotune.core.units import GIB, MIB
from autotune.pipeline import knobs
from autotune.pipeline.document import Document
from autotune.probe import scoring
from autotune.probe.limits import Limits
from autotune.search import loops
from autotune.search.buffers import ReaderModel
from autotune.search.conclusion import conclude
from autotune.search.costs import Budget, Costs
from autotune.search.earlier import Earlier
from autotune.search.emit import Emitter
from autotune.search.lab import Lab, Materials
from autotune.search.options import Bounds, Length
from autotune.search.proposals import Proposals
from autotune.search.reign import succession
from autotune.search.ridge import Ridge
from autotune.search.space import Space, space_of
from autotune.search.stages import run_stages
from autotune.search.standing import Standing
from autotune.store.database import Database
from autotune.store.ledger import Key, Ledger, Stored
from autotune.store.locks import Locks
from autotune.study.nightly import tells_accuracy
from autotune.worker import messages


class Killed(Exception):
    pass


@dataclass
class World:
    """The truth that the search has to find."""

    best_step: float = 0.7
    diverges_above: float = 60.0
    resolution_gain: float = 0.3
    head_start_without: str = ""  # an augmentation whose lack looks good early on
    noise: float = 0.003
    start_seconds: float = 14.0
    seconds_per_image: float = 0.009
    bytes_per_pixel: float = 900.0
    library_mib: int = 500
    hangs_at_job: int | None = None
    killed_at_job: int | None = None
    seconds_per_step: float = 0.0  # beyond its images', so that a larger batch is faster
    helped_by: str = ""  # an augmentation that raises the AP throughout
    ruined_by: str = ""  # one that lowers it throughout
    takes_off_after: int = 0  # images
    most_pace_lost: float = 1.0  # to a wrong rate
    rate_caps_accuracy: bool = False  # so that a wrong rate is not made up for by a long training

    def step_seconds(self, shape):
        per_image = self.seconds_per_image * (0.6 + 0.4 * shape.pixels / 128**2)
        return self.seconds_per_step + shape.batch_size * per_image

    def ap(self, candidate, images, rate, decay):
        ridge = Ridge(candidate.optimizer, 0.9)
        step = ridge.step_size(rate, candidate.epsilon) * math.sqrt(8 / candidate.batch_size)
        rightness = math.exp(-(math.log(step / self.best_step) ** 2) / 4)
        pace = max(rightness, 1 - self.most_pace_lost) / (1 + 20 * decay)
        if self.head_start_without and self.head_start_without not in candidate.augmentations:
            pace *= 2.5
        best = 0.4 * (candidate.shape.pixels / 128**2) ** self.resolution_gain
        best *= 1.4 if self.helped_by in candidate.augmentations else 1
        best *= 0.3 if self.ruined_by in candidate.augmentations else 1
        best *= images > self.takes_off_after
        best *= rightness**0.25 if self.rate_caps_accuracy else 1
        return best * (1 - math.exp(-pace * images / 4000))


@dataclass
class Scored:
    ap: float

    def average_precision(self):
        return self.ap, 2 * self.ap

    def resampled_aps(self):
        return (self.ap,)


@dataclass
class FakeRunner:
    world: World
    limits: Limits
    reader: ReaderModel
    message_class: type
    generator: random.Random
    tf1: bool
    now: float = 0.0
    jobs: int = 0
    warm: set = field(default_factory=set)
    scored: Scored | None = None
    last_log = "worker.log"

    @property
    def pool(self):
        return self

    def is_warm(self, key):
        return key in self.warm

    def close(self):
        self.warm.clear()

    def run(self, key, job, recording, deadline, on_event=None):
        self.jobs += 1
        if self.jobs == self.world.killed_at_job:
            raise Killed
        recording.ending = self._ending(key, job, recording)
        if self.now > deadline:
            self.now, recording.ending = deadline, (Outcome.TIMEOUT, "stopped")
        (
            self.warm.add
            if recording.ending[0] in (Outcome.OK, Outcome.DIVERGED)
            else self.warm.discard
        )(key)

    def _ending(self, key, job, recording):
        world, probing = self.world, isinstance(job, messages.Probe)
        if isinstance(job, messages.Evaluate):
            self.now += 2.2 * world.start_seconds
            recording.peak_host_bytes = GIB
            return Outcome.OK, None
        if self.jobs == world.hangs_at_job:
            self.now = math.inf
            return Outcome.TIMEOUT, "hung"
        candidate = knobs.candidate_of(
            Document(Path(job.config_path).read_text(), self.message_class, ""), self.tf1
        )
        shape, started = candidate.shape, self.now
        start = (
            world.start_seconds
            * (0.75 + shape.batch_size / 32)
            * (1 if probing else 2 if self.tf1 else 4.6)
        )
        self.now += 0.2 if key in self.warm else start
        own = 1000 * MIB + shape.batch_size * (12 * MIB + shape.pixels * world.bytes_per_pixel)
        peak = int(own + (not probing) * world.library_mib * MIB) + self.reader.bytes(
            candidate.buffers, shape
        )
        recording.peak_host_bytes, recording.runtime_host_bytes = (
            min(peak, self.limits.host_bytes + MIB),
            700 * MIB,
        )
        if peak > self.limits.host_bytes:
            return Outcome.HOST_OOM, "over the limit"
        if key not in self.warm and recording.startup_seconds is None:
            recording.head_start_seconds = 0.0
        recording.startup_seconds = recording.startup_seconds or self.now - started
        if (
            Ridge(candidate.optimizer, 0.9).step_size(candidate.learning_rate, candidate.epsilon)
            > world.diverges_above
        ):
            return Outcome.DIVERGED, "the loss exploded"
        step_seconds = world.step_seconds(shape)
        done = recording.steps[-1].step if recording.steps else 0
        seconds = (
            job.max_train_seconds
            if probing
            else min(job.max_train_seconds, job.max_seconds - start)
        )
        count = int(
            min((job.until_step if probing else job.steps) - done, max(2, seconds / step_seconds))
        )
        step = messages.Step(done + count, 1.0, count * step_seconds)
        recording.steps.append(step)
        recording.steady.append((count, step))
        self.now += step.seconds
        if probing and job.detections_path:
            self.now += 1.5
            ap = world.ap(candidate, step.step * shape.batch_size, job.learning_rate, job.decay)
            self.scored = Scored(max(0.0, ap + self.generator.gauss(0, world.noise)))
        return Outcome.OK, None


@dataclass
class Simulated:
    result: object
    config: Document | None
    study: optuna.Study
    space: Space
    standing: Standing
    source_config: str

    @property
    def notes(self):
        return self.space.notes

    @property
    def champion(self):
        choice = self.standing.choice
        return Champion(choice.candidate, choice.reasons, self.result.objective, "2026-01-01")

    @property
    def stored(self):
        return Stored(self.result, self.source_config, self.config and self.config.text, {})

    @property
    def winner(self):
        return self.result.winner.candidate

    @property
    def changes(self):
        return {change.setting: change for change in self.result.changes}

    def outcomes(self):
        return [trial.measured.outcome for trial in self.result.trials]


def simulate(
    project,
    library,
    world=None,
    budget=1200,
    gib=16,
    seed=0,
    held_out=100,
    length=None,
    objective=Objective.ACCURACY,
    nights=(),
    ledger=None,
    **bounds,
):
    """`nights` are the study's earlier runs. A `ledger` that holds a run is resumed."""
    inspection = inspect(project.config, library, Overrides(), Progress())
    config, summary = inspection.config, inspection.train.scanned.summary
    loop = loops.TF1 if inspection.tf1 else loops.TF2
    space = space_of(config, summary, Bounds(**bounds), 1, loop.tf1, objective)
    limits, reader = Limits(int(gib * GIB)), ReaderModel(summary, 2, 24_000, space.framing)
    runner = FakeRunner(
        world or World(), limits, reader, library.schema.pipeline, random.Random(seed), loop.tf1
    )
    ledger = ledger or new_ledger()
    materials = Materials(
        config, config, config, reader, project.train, held_out, True, project.folder
    )
    costs = Costs(Budget(budget, 0.0, lambda: runner.now), loop)
    earlier = [trial for night in nights for trial in night.result.trials]
    lab = Lab(
        *(runner, ledger, Proposals(ledger, space, seed), materials),
        *(Emitter(length or Length(), loop.tf1), costs, Progress(), seed),
        Earlier(tuple(filter(tells_accuracy, earlier)), tuple(earlier)),
    )
    standing = Standing(champion=nights[-1].champion if nights else None)
    runner.now = ledger.get(Key.SPENT_SECONDS) or 0.0

    def store():
        ledger.put(Key.STANDING, json.loads(json.dumps(standing.as_json())))
        ledger.put(Key.SPENT_SECONDS, runner.now)

    lab.on_checkpoint = store
    with mock.patch.object(scoring, "match", lambda path: runner.scored):
        run_stages(lab, space, standing)
    machine = Machine("a made-up machine", "a made-up trainer", limits.host_bytes, None)
    result, emitted = conclude(lab, space, standing, machine, interrupted=False)
    if emitted:
        result = replace(result, succession=succession(standing, len(earlier), objective))
    return Simulated(result, emitted, ledger.study, space, standing, config.text)


def new_ledger(database=None):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    database = database or Database(optuna.storages.InMemoryStorage(), Locks())
    if not optuna.get_all_study_names(database.storage):
        Ledger.create(database, "autotune", {})
    ledger = Ledger(database, "autotune")
    ledger.join()
    return ledger
